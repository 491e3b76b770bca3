// The arguments of kernels and operations. Include EMCompute.hpp, not this file.

#ifndef EMCOMPUTE_ARGUMENTS_HPP
#define EMCOMPUTE_ARGUMENTS_HPP

#include <initializer_list>
#include <iterator>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "texture.hpp"

namespace emc {

class Sparse;

/// What a binding or an operation gets: an Array, a Texture, a Sampler, a number, text, a struct, or
/// contiguous row-major host memory, which is updated if its elements are not const and a kernel writes it.
/// It keeps numbers, text and temporaries, and refers to anything else.
class Argument {
 public:
  template <class T>
  Argument(const char *name, T &&value) : raw_(take(std::forward<T>(value))) {
    raw_.name = name;
  }
  template <class T>
  Argument(std::string_view name, T &&value)
      : name_(std::make_shared<std::string>(name)), raw_(take(std::forward<T>(value))) {
    raw_.name = name_->c_str();
  }
  /// The 0 of `{0, 1}` would be taken for a null name. Write `emc::Integers{0, 1}`.
  template <class N, class T,
            class = std::enable_if_t<std::is_integral_v<N> && std::is_arithmetic_v<std::decay_t<T>>>>
  Argument(N first, T &&second) = delete;
  /// A positional argument.
  template <class T, class = std::enable_if_t<!std::is_same_v<std::decay_t<T>, Argument>>>
  Argument(T &&value) : raw_(take(std::forward<T>(value))) {}
  const emc_argument &raw() const noexcept { return raw_; }

 private:
  template <class T>
  emc_argument take(T &&value) {
    using Plain = std::decay_t<T>;
    constexpr bool is_text = std::is_same_v<Plain, const char *> || std::is_same_v<Plain, char *>;
    if constexpr (std::is_base_of_v<std::string, Plain> || std::is_same_v<Plain, std::string_view>) {
      return emc_argument_text(nullptr, keep<std::string>(value).c_str());
    } else if constexpr (is_text || std::is_convertible_v<T &, const char *>) {
      const char *text = value;
      return emc_argument_text(nullptr, text ? keep<std::string>(text).c_str() : nullptr);
    } else if constexpr (std::is_enum_v<Plain>) {
      return number(static_cast<std::underlying_type_t<Plain>>(value));
    } else if constexpr (detail::is_number<Plain> || std::is_same_v<Plain, half>) {
      return number(value);
    } else if constexpr (!std::is_reference_v<T> && std::is_constructible_v<Plain, T>) {
      return refer(keep<T>(std::move(value)));
    } else {
      return refer(value);
    }
  }
  template <class Kept, class T>
  Kept &keep(T &&value) {
    const auto kept = std::make_shared<Kept>(std::forward<T>(value));
    value_ = kept;
    return *kept;
  }
  template <class T>
  emc_argument number(T value) {
    if constexpr (std::is_integral_v<T>) {
      emc_argument argument = emc_argument_integer(nullptr, static_cast<std::int64_t>(value));
      if constexpr (std::is_same_v<T, bool>) argument.dtype = EMC_BOOL;
      return std::is_signed_v<T> || argument.integer >= 0 ? argument : refer(keep<T>(value));
    } else if constexpr (detail::is_complex<T>) {
      return emc_argument_complex(nullptr, value.real(), value.imag());
    } else {
      return emc_argument_number(nullptr, static_cast<double>(value));
    }
  }
  template <class T>
  static emc_argument refer(T &value) {
    using Plain = std::remove_const_t<T>;
    if constexpr (std::is_same_v<Plain, Array>) {
      return emc_argument_array(nullptr, value.handle());
    } else if constexpr (std::is_same_v<Plain, Texture>) {
      return emc_argument_texture(nullptr, value.handle());
    } else if constexpr (std::is_same_v<Plain, Sampler>) {
      return emc_argument_sampler(nullptr, value.handle());
    } else if constexpr (std::is_same_v<Plain, Sparse>) {
      return emc_argument_sparse(nullptr, value.handle());
    } else if constexpr (std::is_same_v<Plain, Integers>) {
      return emc_argument_integers(nullptr, value.list.data(), value.list.size());
    } else if constexpr (detail::is_container<T>) {
      using Item = detail::item_of<T>;
      constexpr bool is_const = std::is_const_v<detail::element_of<T>>;
      const auto elements = detail::elements_of(value);
      const void *data = elements.in_place("an argument's container");
      emc_argument argument = emc_argument_value(nullptr, data, elements.size() * sizeof(Item));
      argument.dtype = dtype_of<Item>();
      argument.kind = is_const ? EMC_ARGUMENT_VALUE : EMC_ARGUMENT_MEMORY;
      if constexpr (dtype_of<Item>() == EMC_RAW || std::is_array_v<T>) {
        argument.kind = is_const ? EMC_ARGUMENT_VALUE_ITEMS : EMC_ARGUMENT_MEMORY_ITEMS;
        using Inner = std::remove_all_extents_t<Item>;  // In a grid of structs, each struct is an item.
        argument.dtype = dtype_of<Inner>();
        argument.integer = dtype_of<Inner>() == EMC_RAW ? sizeof(Inner) : sizeof(Item);
      }
      return argument;
    } else {
      emc_argument argument = emc_argument_value(nullptr, static_cast<const void *>(&value), sizeof value);
      argument.dtype = dtype_of<Plain>();
      return argument;
    }
  }

  std::shared_ptr<const std::string> name_;
  std::shared_ptr<const void> value_;
  emc_argument raw_;
};

using Arguments = std::initializer_list<Argument>;

/// What a call takes: arguments in braces, or a std::vector or std::array of them.
class ArgumentList {
 public:
  ArgumentList(Arguments arguments = {}) { add(arguments); }
  template <class List, class = std::enable_if_t<std::is_same_v<detail::item_of<const List>, Argument>>>
  ArgumentList(const List &arguments) {
    add(arguments);
  }
  const emc_argument *data() const noexcept { return raw_.data(); }
  std::size_t size() const noexcept { return raw_.size(); }

 private:
  template <class List>
  void add(const List &arguments) {
    kept_.assign(std::begin(arguments), std::end(arguments));
    raw_.reserve(kept_.size());
    for (const Argument &argument : kept_) raw_.push_back(argument.raw());
  }
  std::vector<Argument> kept_;
  std::vector<emc_argument> raw_;
};

}  // namespace emc

#endif
