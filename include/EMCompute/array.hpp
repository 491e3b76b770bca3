// Arrays and their views. Include EMCompute.hpp, not this file.

#ifndef EMCOMPUTE_ARRAY_HPP
#define EMCOMPUTE_ARRAY_HPP

#include <array>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <limits>
#include <type_traits>
#include <utility>
#include <vector>

#include "containers.hpp"
#include "device.hpp"
#include "dtypes.hpp"

namespace emc {

/// Lengths or axes: a Shape, one integer, or integers of any types in braces.
struct Integers {
  struct Item {
    template <class N, class = std::enable_if_t<std::is_integral_v<N> || std::is_enum_v<N>>>
    Item(N number) : value(static_cast<std::int64_t>(number)) {}
    std::int64_t value;
  };
  Integers(Shape values) : list(std::move(values)) {}
  template <class N, class = std::enable_if_t<std::is_integral_v<N>>>
  Integers(N number) : list{static_cast<std::int64_t>(number)} {}
  Integers(std::initializer_list<Item> items) {
    for (const Item item : items) list.push_back(item.value);
  }
  Shape list;
};

namespace detail {

template <class T>
std::size_t bytes_of(std::size_t count) {
  if (count > (std::numeric_limits<std::size_t>::max)() / 2 / sizeof(T))
    throw Error(EMC_ERROR_ARGUMENT, "the count of elements is negative");
  return count * sizeof(T);
}

/// A float may be rounded on the way. An overflow or a lost fraction is an error.
template <class To, class From>
To converted(From value) {
  const auto wide = static_cast<double>(value);
  if constexpr (!std::is_integral_v<To>) {
    const double most = sizeof(To) == 2 ? 65520 : sizeof(To) == 4 ? 0x1.ffffffp127 : HUGE_VAL;
    if (!std::isfinite(wide) || std::fabs(wide) < most) return static_cast<To>(wide);
  } else if constexpr (std::is_integral_v<From>) {
    const auto result = static_cast<To>(value);
    if (static_cast<From>(result) == value && static_cast<double>(result) == wide) return result;
  } else {
    const double end = std::ldexp(1.0, std::numeric_limits<To>::digits);
    if (wide == std::trunc(wide) && wide >= (std::is_signed_v<To> ? -end : 0) && wide < end)
      return static_cast<To>(value);
  }
  throw Error(EMC_ERROR_ARGUMENT, std::to_string(+value) + " does not fit " + name_of(dtype_of<To>()));
}

}  // namespace detail

/// Data on a device. Structs are held as EMC_RAW, with one more axis for their bytes.
class Array : public detail::Owner<emc_array, emc_array_free> {
 public:
  using Owner::Owner;
  Array() = default;
  /// The `volatile` makes a plain array prefer the next constructor, which knows its length.
  template <class T>
  Array(const Device &device, const volatile T *data, const Integers &shape)
      : Owner(create(device, const_cast<const T *>(data), shape.list)) {}
  template <class T, std::size_t length>
  Array(const Device &device, const T (&data)[length], const Integers &shape)
      : Owner(create(device, data, shape.list, sizeof data)) {}
  /// From a std::vector, a plain array, an Eigen matrix, a std::mdspan or a similar container, in its shape.
  template <class Values, class = detail::item_of<const Values>>
  Array(const Device &device, const Values &values) : Owner(create(device, detail::elements_of(values))) {}
  template <class Values, class = std::enable_if_t<std::is_class_v<Values>>, class = detail::item_of<const Values>>
  Array(const Device &device, const Values &values, const Integers &shape)
      : Array(Array(device, values).reshape(with_bytes<detail::item_of<const Values>>(shape.list))) {
    elements_of(values);
  }

  Array(Array &&) = default;
  /// Assigning to a variable makes it another array.
  Array &operator=(Array &&) & = default;
  /// Assigning to a view in place, as in `a[0] = b`, writes its elements.
  void operator=(const Array &source) && { copy_from(source); }
  /// So does a number that the dtype can hold, a container, or for an array of structs, a struct.
  template <class T, class = std::enable_if_t<!std::is_base_of_v<Array, T>>>
  void operator=(const T &value) && {
    if constexpr (std::is_enum_v<T>) {
      std::move(*this) = static_cast<std::underlying_type_t<T>>(value);
    } else if constexpr (std::is_same_v<T, half>) {
      std::move(*this) = static_cast<float>(value);
    } else if constexpr (detail::is_complex<T>) {
      if (!assign_complex(value.real(), value.imag())) assign_struct(value);
    } else if constexpr (std::is_arithmetic_v<T>) {
      if (!assign_complex(static_cast<double>(value), 0) &&
          !assign_any<bool, std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t,
                      std::uint32_t, std::int64_t, std::uint64_t, half, float, double>(dtype(), value))
        throw Error(EMC_ERROR_ARGUMENT, dtype() == EMC_RAW
                                            ? "the array holds structs, so assign one, and not a number"
                                            : "C++ has no bfloat16, so assign an Array of floats");
    } else if constexpr (detail::is_container<const T>) {
      write(value);
    } else {
      assign_struct(value);
    }
  }

  template <class T = float>
  static Array zeros(const Device &device, const Integers &shape) {
    const Shape full = with_bytes<T>(shape.list);
    return make(emc_array_create, device.handle(), dtype_of<T>(), full.data(), full.size(), nullptr,
                std::size_t{0});
  }

  emc_layout layout() const { return detail::get<emc_layout>(emc_array_layout, handle()); }
  emc_dtype dtype() const { return layout().dtype; }
  Shape shape() const {
    const emc_layout found = layout();
    return Shape(found.shape, found.shape + found.rank);
  }
  /// How many elements it has. Of an array of structs, how many structs.
  std::size_t size() const {
    const emc_layout found = layout();
    std::size_t count = 1;
    for (std::size_t axis = found.dtype == EMC_RAW ? 1 : 0; axis < found.rank; axis++)
      count *= static_cast<std::size_t>(found.shape[found.rank - 1 - axis]);
    return count;
  }
  std::size_t ndim() const { return layout().rank; }
  std::size_t nbytes() const { return static_cast<std::size_t>(layout().bytes); }
  Device device() const { return Device(detail::get<emc_device>(emc_array_device, handle())); }

  /// These take all of the elements: a pointer and their count, or a container.
  template <class T>
  void write(const T *values, std::size_t count) const {
    check(emc_array_write(handle(), values, bytes_of<T>(count)));
  }
  template <class Values>
  void write(const Values &values) const {
    elements_of(values).with_contiguous([this](auto *data, std::size_t count) { this->write(data, count); });
  }
  template <class T>
  void write(std::initializer_list<T> values) const {
    write(values.begin(), values.size());
  }
  template <class T>
  void read(T *values, std::size_t count) const {
    check(emc_array_read(handle(), values, bytes_of<T>(count)));
  }
  template <class Values>
  void read(Values &&values) const {
    elements_of(values).fill([this](auto *data, std::size_t count) { this->read(data, count); });
  }
  /// `values` is filled when the event is waited for. Dropping the event first cancels the read.
  template <class T>
  [[nodiscard]] Event read_async(T *values, std::size_t count) const {
    return Event(detail::get<emc_event>(emc_array_read_async, handle(), values, bytes_of<T>(count)));
  }
  template <class Values>
  [[nodiscard]] Event read_async(Values &&values) const {
    using Viewed = detail::element_of<const std::remove_reference_t<Values>>;
    static_assert(std::is_reference_v<Values> || !std::is_const_v<Viewed>, "it would outlive a temporary");
    const auto elements = detail::elements_of(values);
    return read_async(elements.in_place("read_async: the container"), elements.size());
  }
  template <class T>
  std::vector<T> to_vector() const {
    const auto count = static_cast<std::size_t>(layout().bytes / sizeof(T));
    if constexpr (std::is_same_v<T, bool>) {  // std::vector<bool> holds bits.
      require<bool>();
      const auto bytes = view<std::uint8_t>().template to_vector<std::uint8_t>();
      return std::vector<bool>(bytes.begin(), bytes.end());
    } else {
      std::vector<T> values(count);
      read(values);
      return values;
    }
  }
  /// The only element.
  template <class T>
  T item() const {
    require<T>();
    if (layout().bytes != sizeof(T))
      throw Error(EMC_ERROR_ARGUMENT, "item: the array is not a single value; use to_vector");
    std::array<T, 1> value{};
    read(value);
    return value[0];
  }
  template <class T>
  void fill(T value) const {
    require<T>();
    check(emc_array_fill(handle(), &value, sizeof value));
  }
  void copy_from(const Array &source) const { check(emc_array_copy(handle(), source.handle())); }
  Array clone() const { return clone(device()); }
  Array clone(const Device &device) const { return make(emc_array_clone, handle(), device.handle()); }

  Array slice(int axis, std::int64_t start, std::int64_t stop, std::int64_t step = 1) const {
    return make(emc_array_slice, handle(), axis, start, stop, step);
  }
  Array select(int axis, std::int64_t index) const {
    return make(emc_array_select, handle(), axis, index);
  }
  Array operator[](std::int64_t index) const { return select(0, index); }
  Array reshape(const Integers &shape) const {
    return make(emc_array_reshape, handle(), shape.list.data(), shape.list.size());
  }
  Array permute(const std::vector<std::int32_t> &axes) const {
    return make(emc_array_permute, handle(), axes.data(), axes.size());
  }
  Array broadcast_to(const Integers &shape) const {
    return make(emc_array_broadcast, handle(), shape.list.data(), shape.list.size());
  }
  template <class T>
  Array view() const {
    Array viewed = make(emc_array_view, handle(), dtype_of<T>());
    if constexpr (dtype_of<T>() == EMC_RAW) {  // The last axis must hold the bytes of one struct.
      constexpr std::int64_t bytes = sizeof(T);
      if (Shape lengths = viewed.shape(); !lengths.empty() && lengths.back() != bytes) {
        lengths.back() /= bytes;
        return viewed.reshape(with_bytes<T>(lengths));
      }
    }
    return viewed;
  }

 private:
  template <class Function, class... Arguments>
  static Array make(Function function, Arguments... arguments) {
    return Array(detail::get<emc_array>(function, arguments...));
  }
  template <class T>
  static Shape with_bytes(Shape shape) {
    if (dtype_of<T>() == EMC_RAW) shape.push_back(sizeof(T));
    return shape;
  }
  template <class T>
  static emc_array create(const Device &device, const T *data, const Shape &shape,
                          std::size_t available = SIZE_MAX) {
    const Shape full = with_bytes<T>(shape);
    std::size_t size = sizeof(T);
    for (const std::int64_t length : shape) size *= static_cast<std::size_t>(length);
    if (size > available)
      throw Error(EMC_ERROR_ARGUMENT, "the plain array has too few elements for the shape" +
                                          std::string(std::is_array_v<T> ? "; each row counts as one, so give &a[0][0]" : ""));
    return detail::get<emc_array>(emc_array_create, device.handle(), dtype_of<T>(), full.data(),
                                  full.size(), data, size);
  }
  template <class T>
  static emc_array create(const Device &device, const detail::Elements<T> &elements) {
    return elements.with_contiguous([&](auto *data, std::size_t) { return create(device, data, elements.shape()); });
  }
  /// Raises unless the container can pair with this array.
  template <class Values>
  detail::Elements<detail::element_of<Values>> elements_of(Values &values) const {
    return detail::elements_of(values).paired_with([this] {
      Shape lengths = shape();
      if (dtype() == EMC_RAW && !lengths.empty()) lengths.pop_back();
      return lengths;
    });
  }
  /// Structs may stand for any bytes, and complex numbers for pairs of real ones of the same
  /// precision. No other kind of number stands for another.
  template <class T>
  void require() const {
    const emc_dtype own = dtype();
    constexpr emc_dtype given = dtype_of<T>();
    const bool is_pair = (given == EMC_COMPLEX64 && own == EMC_FLOAT32) || (given == EMC_COMPLEX128 && own == EMC_FLOAT64);
    if (own != given && own != EMC_RAW && given != EMC_RAW && !is_pair)
      throw Error(EMC_ERROR_ARGUMENT, "the array holds " + detail::name_of(own) +
                                          ", but the C++ type is " + detail::name_of(given));
  }
  template <class T>
  std::size_t bytes_of(std::size_t count) const {
    require<T>();
    return detail::bytes_of<T>(count);
  }
  template <class T>
  void assign_struct(const T &value) const {
    if (dtype() != EMC_RAW)
      throw Error(EMC_ERROR_ARGUMENT, "the array holds " + detail::name_of(dtype()) + ", and not " +
                                          (detail::is_complex<T> ? "complex numbers" : "structs"));
    fill(value);
  }
  bool assign_complex(double real, double imag) const {
    const emc_dtype own = dtype();
    if (own == EMC_COMPLEX64) fill(std::complex<float>(detail::converted<float>(real), detail::converted<float>(imag)));
    if (own == EMC_COMPLEX128) fill(std::complex<double>(real, imag));
    return own == EMC_COMPLEX64 || own == EMC_COMPLEX128;
  }
  template <class... Types, class T>
  bool assign_any(emc_dtype own, T value) const {
    return ((own == dtype_of<Types>() && (fill(detail::converted<Types>(value)), true)) || ...);
  }
};

}  // namespace emc

#endif
