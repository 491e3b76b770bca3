#include "EMCompute.hpp"
#include "EMCompute.h"

float first_of(const emc::Array &array) { return array[0].item<float>(); }
