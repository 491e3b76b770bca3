// Operations by name, expressions and operators. Include EMCompute.hpp, not this file.

#ifndef EMCOMPUTE_OPERATIONS_HPP
#define EMCOMPUTE_OPERATIONS_HPP

#include <type_traits>
#include <utility>
#include <vector>

#include "arguments.hpp"

namespace emc {

namespace detail {

template <class Function>
std::vector<Array> results(Function function, const Text &text, const ArgumentList &arguments, std::size_t count) {
  std::vector<emc_array> handles(count);
  std::vector<Array> arrays;
  arrays.reserve(count);
  check(function(text.c_str(), arguments.data(), arguments.size(), handles.data(), count));
  for (const emc_array handle : handles) arrays.emplace_back(handle);
  return arrays;
}

/// Enables an operator when one side is an Array and the other an Array or a number.
template <class A, class B>
using Operands = std::enable_if_t<(std::is_same_v<A, Array> && (std::is_same_v<B, Array> || is_number<B>)) ||
                                      (is_number<A> && std::is_same_v<B, Array>),
                                  Array>;

}  // namespace detail

/// An operation by its name: `emc::call("sum", {x, {"axis", 0}})`.
inline Array call(const Text &name, const ArgumentList &arguments) {
  return std::move(detail::results(emc_array_apply, name, arguments, 1)[0]);
}
/// Like `call`, for an operation with several results.
inline std::vector<Array> call(const Text &name, const ArgumentList &arguments, std::size_t results) {
  return detail::results(emc_array_apply, name, arguments, results);
}
/// Queues the work that some arrays are waiting for, and does not wait for it.
template <class... Arrays>
void eval(const Array &first, const Arrays &...others) {
  const emc_array handles[] = {first.handle(), others.handle()...};
  check(emc_array_eval(handles, 1 + sizeof...(others)));
}

/// The array of a .npy file, or one of a .npz or .safetensors file by its name.
template <class = void>
Array load(const Device &device, const Text &path) {
  return Array(detail::get<emc_array>(emc_array_load, device.handle(), path.c_str(), nullptr));
}
template <class = void>
Array load(const Device &device, const Text &path, const Text &name) {
  return Array(detail::get<emc_array>(emc_array_load, device.handle(), path.c_str(), name.c_str()));
}
/// `emc::save("a.npy", {a})`, or `emc::save("both.safetensors", {{"a", a}, {"b", b}})`.
template <class = void>
void save(const Text &path, const ArgumentList &arrays) {
  check(emc_array_save(path.c_str(), arrays.data(), arrays.size()));
}

/// An expression as few kernels, and often one: `emc::evaluate("relu(a * b + 1)", {{"a", a}, {"b", b}})`.
inline Array evaluate(const Text &expression, const ArgumentList &arguments) {
  return std::move(detail::results(emc_array_evaluate, expression, arguments, 1)[0]);
}
inline std::vector<Array> evaluate(const Text &expression, const ArgumentList &arguments, std::size_t results) {
  return detail::results(emc_array_evaluate, expression, arguments, results);
}

// Operators follow NumPy: `/` gives floats, and `%` takes the divisor's sign.
#define EMC_OPERATOR(symbol, name)                                    \
  template <class A, class B>                                         \
  detail::Operands<A, B> operator symbol(const A &a, const B &b) {    \
    return call(name, {Argument(nullptr, a), Argument(nullptr, b)});  \
  }
#define EMC_OPERATORS(symbol, assignment, name)                                  \
  EMC_OPERATOR(symbol, name)                                                     \
  template <class B, class = detail::Operands<Array, B>>                         \
  const Array &operator assignment(const Array &a, const B &b) {                 \
    call(name, {Argument(nullptr, a), Argument(nullptr, b), {"out", a}}, 0);     \
    return a;                                                                    \
  }
EMC_OPERATORS(+, +=, "add")
EMC_OPERATORS(-, -=, "subtract")
EMC_OPERATORS(*, *=, "multiply")
EMC_OPERATORS(/, /=, "divide")
EMC_OPERATORS(%, %=, "remainder")
EMC_OPERATORS(&, &=, "bitwise_and")
EMC_OPERATORS(|, |=, "bitwise_or")
EMC_OPERATORS(^, ^=, "bitwise_xor")
EMC_OPERATORS(<<, <<=, "bitwise_left_shift")
EMC_OPERATORS(>>, >>=, "bitwise_right_shift")
EMC_OPERATOR(==, "equal")
EMC_OPERATOR(!=, "not_equal")
EMC_OPERATOR(<, "less")
EMC_OPERATOR(<=, "less_equal")
EMC_OPERATOR(>, "greater")
EMC_OPERATOR(>=, "greater_equal")
#undef EMC_OPERATORS
#undef EMC_OPERATOR
inline Array matmul(const Array &a, const Array &b) { return call("matmul", {a, b}); }
inline Array operator-(const Array &a) { return call("negative", {a}); }
inline Array operator~(const Array &a) { return call("bitwise_invert", {a}); }

}  // namespace emc

#endif
