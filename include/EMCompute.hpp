// EMCompute for C++: the functions of EMCompute.h, with the EMCompute 6 enums as `enum class`,
// and from C++17 on, classes in namespace emc that own their handles and throw emc::Error.

#ifndef EMCOMPUTE_HPP
#define EMCOMPUTE_HPP

// Programs written for EMCompute 6 got these from this header.
#include <cstdarg>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <ostream>

#define EMC_SCOPED_ENUMS
#include "EMCompute.h"

// MSVC gives the true standard only in a macro of its own.
#if __cplusplus >= 201703L || (defined(_MSVC_LANG) && _MSVC_LANG >= 201703L)
#include "EMCompute/functions.hpp"
#include "EMCompute/gradients.hpp"
#include "EMCompute/kernel.hpp"
#include "EMCompute/model.hpp"
#include "EMCompute/sparse.hpp"
#endif

#endif
