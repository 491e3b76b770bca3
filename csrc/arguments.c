/* Exports the header's inline functions as symbols, so that other languages can call them. */

#define EMC_INLINE
#include "EMCompute.h"
