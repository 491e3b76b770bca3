// The C++ types of elements. Include EMCompute.hpp, not this file.

#ifndef EMCOMPUTE_DTYPES_HPP
#define EMCOMPUTE_DTYPES_HPP

#include <cmath>
#include <complex>
#include <cstdint>
#include <string>
#include <type_traits>

#include "../EMCompute.h"

namespace emc {

/// An IEEE 754 half-precision number, for storage. Arithmetic goes through float.
struct half {
  std::uint16_t bits = 0;

  half() = default;
  explicit half(double value) {
    const double size = std::fabs(value);
    int magnitude = std::isnan(value) ? 0x7e00 : 0x7c00;
    if (size < 65520.0) {
      // Count steps of the value's own precision; a count that rounds up carries into the exponent.
      const int exponent = size < 0x1p-14 ? -14 : std::ilogb(size);
      const double steps = std::ldexp(size, 10 - exponent);
      magnitude = (exponent + 14) * 1024 + static_cast<int>(steps - std::remainder(steps, 1.0));
    }
    bits = static_cast<std::uint16_t>(magnitude | (std::signbit(value) ? 0x8000 : 0));
  }
  operator float() const {
    const int exponent = (bits >> 10) & 31, fraction = bits & 1023;
    float size = fraction ? NAN : INFINITY;
    if (exponent == 0) size = std::ldexp(static_cast<float>(fraction), -24);
    else if (exponent < 31) size = std::ldexp(static_cast<float>(fraction + 1024), exponent - 25);
    return bits & 0x8000 ? -size : size;
  }
};

/// The dtype of a C++ type. A struct is EMC_RAW.
template <class T>
constexpr emc_dtype dtype_of() {
  static_assert(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>, "not plain data");
  if constexpr (std::is_same_v<T, bool>) return EMC_BOOL;
  else if constexpr (std::is_same_v<T, half>) return EMC_FLOAT16;
  else if constexpr (std::is_same_v<T, float>) return EMC_FLOAT32;
  else if constexpr (std::is_same_v<T, double>) return EMC_FLOAT64;
  else if constexpr (std::is_same_v<T, std::complex<float>>) return EMC_COMPLEX64;
  else if constexpr (std::is_same_v<T, std::complex<double>>) return EMC_COMPLEX128;
  else if constexpr (!std::is_integral_v<T>) return EMC_RAW;
  else if constexpr (sizeof(T) == 1) return std::is_signed_v<T> ? EMC_INT8 : EMC_UINT8;
  else if constexpr (sizeof(T) == 2) return std::is_signed_v<T> ? EMC_INT16 : EMC_UINT16;
  else if constexpr (sizeof(T) == 4) return std::is_signed_v<T> ? EMC_INT32 : EMC_UINT32;
  else return std::is_signed_v<T> ? EMC_INT64 : EMC_UINT64;
}

namespace detail {

template <class T>
constexpr bool is_complex = std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>;
template <class T>
constexpr bool is_number = std::is_arithmetic_v<T> || is_complex<T>;

inline std::string name_of(emc_dtype dtype) {
  static const char *const names[] = {"raw bytes", "bool",  "int8",   "uint8",   "int16",
                                      "uint16",    "int32", "uint32", "int64",   "uint64",
                                      "float16",   "float32", "float64", "complex64", "complex128",
                                      "bfloat16"};
  return dtype >= EMC_RAW && dtype <= EMC_BFLOAT16 ? names[dtype - EMC_RAW] : "an unknown dtype";
}

}  // namespace detail

}  // namespace emc

#endif
