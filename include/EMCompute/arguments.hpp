// The arguments of kernels and operations. Include EMCompute.hpp, not this file.

#ifndef EMCOMPUTE_ARGUMENTS_HPP
#define EMCOMPUTE_ARGUMENTS_HPP

#include <initializer_list>
#include <string>
#include <type_traits>
#include <vector>

#include "texture.hpp"

namespace emc {

/// What a binding or an operation gets: an Array, a Texture, a Sampler, a number, text, a struct, or
/// a std::vector or std::array, which is updated if it is not const and a kernel writes it. It
/// refers to its value, so make it in the call.
class Argument {
 public:
  template <class T>
  Argument(const char *name, T &&value) : raw_(convert(name, value)) {}
  /// A positional one.
  template <class T, class = std::enable_if_t<!std::is_same_v<std::decay_t<T>, Argument>>>
  Argument(T &&value) : raw_(convert(nullptr, value)) {}
  const emc_argument &raw() const noexcept { return raw_; }

 private:
  template <class T, class = void>
  struct is_container : std::false_type {};
  template <class T>
  struct is_container<T, std::void_t<decltype(std::declval<T &>().data())>> : std::true_type {};

  template <class T>
  static emc_argument convert(const char *name, T &value) {
    using Plain = std::remove_const_t<T>;
    if constexpr (std::is_same_v<Plain, Array>) {
      return emc_argument_array(name, value.handle());
    } else if constexpr (std::is_same_v<Plain, Texture>) {
      return emc_argument_texture(name, value.handle());
    } else if constexpr (std::is_same_v<Plain, Sampler>) {
      return emc_argument_sampler(name, value.handle());
    } else if constexpr (std::is_same_v<Plain, Integers>) {
      return emc_argument_integers(name, value.list.data(), value.list.size());
    } else if constexpr (std::is_same_v<Plain, std::string>) {
      return emc_argument_text(name, value.c_str());
    } else if constexpr (std::is_convertible_v<T &, const char *>) {
      return emc_argument_text(name, value);
    } else if constexpr (is_container<T>::value) {
      using Item = typename T::value_type;
      emc_argument argument = emc_argument_value(name, value.data(), value.size() * sizeof(Item));
      argument.dtype = dtype_of<Item>();
      if (!std::is_const_v<T>) argument.kind = EMC_ARGUMENT_MEMORY;
      return argument;
    } else {
      if constexpr (std::is_integral_v<T>) {
        const auto integer = static_cast<std::int64_t>(value);
        if (std::is_signed_v<T> || integer >= 0) return emc_argument_integer(name, integer);
      } else if constexpr (dtype_of<Plain>() != EMC_RAW) {
        return emc_argument_number(name, static_cast<double>(value));
      }
      emc_argument argument = emc_argument_value(name, &value, sizeof value);
      argument.dtype = dtype_of<Plain>();
      return argument;
    }
  }
  emc_argument raw_;
};

using Arguments = std::initializer_list<Argument>;

namespace detail {

inline std::vector<emc_argument> raw(Arguments arguments) {
  std::vector<emc_argument> list;
  for (const Argument &argument : arguments) list.push_back(argument.raw());
  return list;
}

}  // namespace detail

}  // namespace emc

#endif
