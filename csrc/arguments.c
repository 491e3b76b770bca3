/* The header's inline functions once more, as symbols that other languages can call. */

#define EMC_INLINE
#include "EMCompute.h"
