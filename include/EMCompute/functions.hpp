// The common operations as functions. Include EMCompute.hpp, not this file.

#ifndef EMCOMPUTE_FUNCTIONS_HPP
#define EMCOMPUTE_FUNCTIONS_HPP

#include "operations.hpp"

namespace emc {

// The names are in brackets, since windows.h has macros called min and max. All are templates, so
// that a program's own function of the same name is preferred.
#define EMC_UNARY(name) \
  template <class = void> Array(name)(const Array &x) { return call(#name, {x}); }
#define EMC_BINARY(name)                                               \
  template <class A, class B>                                          \
  detail::Operands<A, B>(name)(const A &a, const B &b) {               \
    return call(#name, {Argument(nullptr, a), Argument(nullptr, b)});  \
  }
#define EMC_REDUCTION(name)                                                        \
  EMC_UNARY(name)                                                                  \
  template <class = void>                                                          \
  Array(name)(const Array &x, const Integers &axes, bool keepdims = false) {       \
    return call(#name, {x, {"axis", axes}, {"keepdims", keepdims}});               \
  }
#define EMC_ALONG(name) \
  EMC_UNARY(name)       \
  template <class = void> Array(name)(const Array &x, int axis) { return call(#name, {x, {"axis", axis}}); }

EMC_UNARY(negative) EMC_UNARY(reciprocal) EMC_UNARY(abs) EMC_UNARY(sign)
EMC_UNARY(square) EMC_UNARY(sqrt) EMC_UNARY(exp) EMC_UNARY(exp2)
EMC_UNARY(log) EMC_UNARY(log2) EMC_UNARY(log10)
EMC_UNARY(sin) EMC_UNARY(cos) EMC_UNARY(tan) EMC_UNARY(tanh)
EMC_UNARY(asin) EMC_UNARY(acos) EMC_UNARY(atan) EMC_UNARY(sinh) EMC_UNARY(cosh)
EMC_UNARY(asinh) EMC_UNARY(acosh) EMC_UNARY(atanh)
EMC_UNARY(expm1) EMC_UNARY(log1p) EMC_UNARY(cbrt) EMC_UNARY(erf) EMC_UNARY(erfc)
EMC_UNARY(floor) EMC_UNARY(ceil) EMC_UNARY(round) EMC_UNARY(trunc)
EMC_UNARY(isnan) EMC_UNARY(isinf) EMC_UNARY(isfinite) EMC_UNARY(logical_not) EMC_UNARY(bitwise_invert)
EMC_UNARY(real) EMC_UNARY(imag) EMC_UNARY(conj) EMC_UNARY(angle)
EMC_UNARY(relu) EMC_UNARY(sigmoid) EMC_UNARY(gelu)

EMC_BINARY(add) EMC_BINARY(subtract) EMC_BINARY(multiply) EMC_BINARY(divide)
EMC_BINARY(floor_divide) EMC_BINARY(remainder) EMC_BINARY(pow) EMC_BINARY(maximum) EMC_BINARY(minimum)
EMC_BINARY(atan2) EMC_BINARY(hypot) EMC_BINARY(copysign) EMC_BINARY(logaddexp)
EMC_BINARY(logical_and) EMC_BINARY(logical_or) EMC_BINARY(logical_xor)

EMC_REDUCTION(sum) EMC_REDUCTION(prod) EMC_REDUCTION(mean) EMC_REDUCTION(max) EMC_REDUCTION(min)
EMC_REDUCTION(argmax) EMC_REDUCTION(argmin) EMC_REDUCTION(any) EMC_REDUCTION(all)
EMC_REDUCTION(var) EMC_REDUCTION(median) EMC_REDUCTION(count_nonzero)

EMC_ALONG(sort) EMC_ALONG(argsort) EMC_ALONG(cumsum) EMC_ALONG(cumprod)

#undef EMC_ALONG
#undef EMC_REDUCTION
#undef EMC_BINARY
#undef EMC_UNARY

/// These two take Arrays or numbers after the first Array.
template <class A, class B>
Array where(const Array &condition, const A &a, const B &b) {
  return call("where", {condition, Argument(nullptr, a), Argument(nullptr, b)});
}
template <class A, class B>
Array clip(const Array &x, const A &low, const B &high) {
  return call("clip", {x, Argument(nullptr, low), Argument(nullptr, high)});
}

template <class T>
Array astype(const Array &x) {
  return call("astype", {x, detail::name_of(dtype_of<T>())});
}
template <class = void>
Array softmax(const Array &x, int axis = -1) { return call("softmax", {x, {"axis", axis}}); }
template <class = void>
Array log_softmax(const Array &x, int axis = -1) { return call("log_softmax", {x, {"axis", axis}}); }
template <class = void>
Array take(const Array &x, const Array &indices) { return call("take", {x, indices}); }
template <class = void>
Array take(const Array &x, const Array &indices, int axis) {
  return call("take", {x, indices, {"axis", axis}});
}
/// These take Arrays in braces, or in a container.
template <class = void>
Array concat(const ArgumentList &arrays, int axis = 0) {
  std::vector<emc_argument> raw(arrays.data(), arrays.data() + arrays.size());
  raw.push_back(emc_argument_integer("axis", axis));
  emc_array result = nullptr;
  check(emc_array_apply("concat", raw.data(), raw.size(), &result, 1));
  return Array(result);
}

template <class List, class = std::enable_if_t<std::is_same_v<detail::item_of<const List>, Array>>>
Array concat(const List &arrays, int axis = 0) {
  return concat(std::vector<Argument>(std::begin(arrays), std::end(arrays)), axis);
}

}  // namespace emc

#endif
