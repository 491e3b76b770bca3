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

#if __cplusplus >= 201703L

#include <array>
#include <cmath>
#include <cstring>
#include <initializer_list>
#include <map>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace emc {

class Error : public std::runtime_error {
 public:
  Error(emc_status status, const std::string &message) : runtime_error(message), status_(status) {}
  emc_status status() const noexcept { return status_; }

 private:
  emc_status status_;
};

/// Throws the thread's last error unless `status` is success.
inline void check(emc_status status) {
  if (status != EMC_SUCCESS) throw Error(status, emc_last_error());
}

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
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = fraction ? NAN : INFINITY;
    if (exponent == 0) size = std::ldexp(static_cast<float>(fraction), -24);
    else if (exponent < 31) size = std::ldexp(static_cast<float>(fraction + 1024), exponent - 25);
    return bits & 0x8000 ? -size : size;
  }
};

using Shape = std::vector<std::int64_t>;

/// The dtype of a C++ type. A struct is EMC_RAW.
template <class T>
constexpr emc_dtype dtype_of() {
  static_assert(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>, "not plain data");
  if constexpr (std::is_same_v<T, bool>) return EMC_BOOL;
  else if constexpr (std::is_same_v<T, half>) return EMC_FLOAT16;
  else if constexpr (std::is_same_v<T, float>) return EMC_FLOAT32;
  else if constexpr (std::is_same_v<T, double>) return EMC_FLOAT64;
  else if constexpr (!std::is_integral_v<T>) return EMC_RAW;
  else if constexpr (sizeof(T) == 1) return std::is_signed_v<T> ? EMC_INT8 : EMC_UINT8;
  else if constexpr (sizeof(T) == 2) return std::is_signed_v<T> ? EMC_INT16 : EMC_UINT16;
  else if constexpr (sizeof(T) == 4) return std::is_signed_v<T> ? EMC_INT32 : EMC_UINT32;
  else return std::is_signed_v<T> ? EMC_INT64 : EMC_UINT64;
}

namespace detail {

template <class Handle, emc_status (*Free)(Handle)>
class Owner {
 public:
  /// Takes over a handle of the C interface.
  explicit Owner(Handle handle) noexcept : handle_(handle) {}
  Owner(Owner &&other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Owner &operator=(Owner &&other) noexcept {
    Owner taken(std::move(other));
    std::swap(handle_, taken.handle_);
    return *this;
  }
  ~Owner() {
    [[maybe_unused]] const emc_status ignored = handle_ ? Free(handle_) : EMC_SUCCESS;
  }
  Handle handle() const noexcept { return handle_; }

 private:
  Handle handle_;
};

/// Calls a function of the C interface whose last parameter takes the result.
template <class Result, class Function, class... Arguments>
Result get(Function function, Arguments... arguments) {
  Result result{};
  check(function(arguments..., &result));
  return result;
}

}  // namespace detail

class Event : public detail::Owner<emc_event, emc_event_free> {
 public:
  using Owner::Owner;
  bool done() const { return detail::get<bool>(emc_event_done, handle()); }
  /// Throws with EMC_ERROR_TIMEOUT after `timeout` seconds, unless that is negative.
  void wait(double timeout = -1) const { check(emc_event_wait(handle(), timeout)); }
};

class Device : public detail::Owner<emc_device, emc_device_free> {
 public:
  using Owner::Owner;
  /// The device that the whole process shares.
  Device() : Owner(detail::get<emc_device>(emc_device_default)) {}
  /// A new device. `options.size` need not be set.
  explicit Device(emc_device_options options)
      : Owner((options.size = sizeof options, detail::get<emc_device>(emc_device_create, &options))) {}

  GPUDeviceInfo info() const { return detail::get<GPUDeviceInfo>(emc_device_info, handle()); }
  std::uint64_t limit(const char *name) const {
    return detail::get<std::uint64_t>(emc_device_limit, handle(), name);
  }
  bool has_feature(const char *name) const {
    return detail::get<bool>(emc_device_has_feature, handle(), name);
  }
  emc_memory memory() const { return detail::get<emc_memory>(emc_device_memory, handle()); }
  void flush() const { check(emc_device_flush(handle())); }
  void synchronize() const { check(emc_device_synchronize(handle())); }
  void trim() const { check(emc_device_trim(handle())); }
  void close() const { check(emc_device_close(handle())); }
};

/// Data on a device. Structs are held as EMC_RAW, with one more axis for their bytes.
class Array : public detail::Owner<emc_array, emc_array_free> {
 public:
  using Owner::Owner;
  template <class T>
  Array(const Device &device, const T *data, const Shape &shape) : Owner(create(device, data, shape)) {}
  /// From a std::vector or std::array.
  template <class Values, class = decltype(std::declval<Values>().data())>
  Array(const Device &device, const Values &values)
      : Array(device, values.data(), {static_cast<std::int64_t>(values.size())}) {}
  template <class Values, class = decltype(std::declval<Values>().data())>
  Array(const Device &device, const Values &values, const Shape &shape)
      : Array(Array(device, values).reshape(with_bytes<typename Values::value_type>(shape))) {}

  template <class T = float>
  static Array zeros(const Device &device, const Shape &shape) {
    const Shape full = with_bytes<T>(shape);
    return make(emc_array_create, device.handle(), dtype_of<T>(), full.data(), full.size(), nullptr,
                std::size_t{0});
  }

  emc_layout layout() const { return detail::get<emc_layout>(emc_array_layout, handle()); }
  emc_dtype dtype() const { return layout().dtype; }
  Shape shape() const {
    const emc_layout found = layout();
    return Shape(found.shape, found.shape + found.rank);
  }
  Device device() const { return Device(detail::get<emc_device>(emc_array_device, handle())); }

  template <class Values>
  void write(const Values &values) const {
    check(emc_array_write(handle(), values.data(), bytes_of(values)));
  }
  /// Into a std::vector or std::array of the right size.
  template <class Values>
  void read(Values &values) const {
    check(emc_array_read(handle(), values.data(), bytes_of(values)));
  }
  /// `values` is filled when the event is waited for. Dropping the event first cancels the read.
  template <class Values>
  [[nodiscard]] Event read_async(Values &values) const {
    return Event(detail::get<emc_event>(emc_array_read_async, handle(), values.data(), bytes_of(values)));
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
  Array reshape(const Shape &shape) const {
    return make(emc_array_reshape, handle(), shape.data(), shape.size());
  }
  Array permute(const std::vector<std::int32_t> &axes) const {
    return make(emc_array_permute, handle(), axes.data(), axes.size());
  }
  Array broadcast_to(const Shape &shape) const {
    return make(emc_array_broadcast, handle(), shape.data(), shape.size());
  }
  template <class T>
  Array view() const {
    return make(emc_array_view, handle(), dtype_of<T>());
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
  static emc_array create(const Device &device, const T *data, const Shape &shape) {
    const Shape full = with_bytes<T>(shape);
    std::size_t size = sizeof(T);
    for (const std::int64_t length : shape) size *= static_cast<std::size_t>(length);
    return detail::get<emc_array>(emc_array_create, device.handle(), dtype_of<T>(), full.data(),
                                  full.size(), data, size);
  }
  /// Structs may stand for any bytes, but one kind of number never for another.
  template <class T>
  void require() const {
    const emc_dtype own = dtype();
    if (own != dtype_of<T>() && own != EMC_RAW && dtype_of<T>() != EMC_RAW)
      throw Error(EMC_ERROR_ARGUMENT, "the array's emc_dtype is " + std::to_string(own) +
                                          ", but the C++ type's is " + std::to_string(dtype_of<T>()));
  }
  template <class Values>
  std::size_t bytes_of(const Values &values) const {
    require<typename Values::value_type>();
    return values.size() * sizeof(typename Values::value_type);
  }
};

/// A list of integers for an operation, such as axes.
struct Integers {
  Integers(std::initializer_list<std::int64_t> values) : list(values) {}
  Shape list;
};

/// What a binding or an operation gets: an Array, a number, text, a struct, or a std::vector or
/// std::array, which is updated if it is not const and a kernel writes it. It refers to its value,
/// so make it in the call.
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

template <class Function>
std::vector<Array> results(Function function, const char *text, Arguments arguments, std::size_t count) {
  std::vector<emc_array> handles(count);
  std::vector<Array> arrays;
  arrays.reserve(count);
  check(function(text, raw(arguments).data(), arguments.size(), handles.data(), count));
  for (const emc_array handle : handles) arrays.emplace_back(handle);
  return arrays;
}

/// Enables an operator when one side is an Array and the other an Array or a number.
template <class A, class B>
using Operands = std::enable_if_t<(std::is_same_v<A, Array> && (std::is_same_v<B, Array> || std::is_arithmetic_v<B>)) ||
                                      (std::is_arithmetic_v<A> && std::is_same_v<B, Array>),
                                  Array>;

}  // namespace detail

/// An operation by its name: `emc::call("sum", {x, {"axis", 0}})`.
inline Array call(const char *name, Arguments arguments) {
  return std::move(detail::results(emc_array_apply, name, arguments, 1)[0]);
}
/// The same, for one with several results.
inline std::vector<Array> call(const char *name, Arguments arguments, std::size_t results) {
  return detail::results(emc_array_apply, name, arguments, results);
}
/// An expression as one kernel: `emc::evaluate("relu(a * b + 1)", {{"a", a}, {"b", b}})`.
inline Array evaluate(const char *expression, Arguments arguments) {
  return std::move(detail::results(emc_array_evaluate, expression, arguments, 1)[0]);
}
inline std::vector<Array> evaluate(const char *expression, Arguments arguments, std::size_t results) {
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

/// A count of threads or workgroups along up to three axes.
struct Grid {
  template <class X, class Y = int, class Z = int>
  Grid(X x_, Y y_ = 1, Z z_ = 1)
      : x(static_cast<std::uint64_t>(x_)), y(static_cast<std::uint64_t>(y_)), z(static_cast<std::uint64_t>(z_)) {
    static_assert(std::is_integral_v<X> && std::is_integral_v<Y> && std::is_integral_v<Z>);
  }
  std::uint64_t x, y, z;
};

struct KernelOptions {
  std::string entry_point;
  std::string name;
  /// The WGSL text that replaces each {{name}}.
  std::map<std::string, std::string> templates;
  /// The values of overrides.
  std::map<std::string, double> constants;
};

class Kernel : public detail::Owner<emc_kernel, emc_kernel_free> {
 public:
  using Owner::Owner;
  Kernel(const Device &device, const std::string &source, const KernelOptions &options = {})
      : Owner(create(device, source, options)) {}

  std::array<std::uint32_t, 3> workgroup_size() const {
    std::array<std::uint32_t, 3> size{};
    check(emc_kernel_workgroup_size(handle(), size.data()));
    return size;
  }
  /// Launches so many threads, rounded up to whole workgroups.
  Event run(Grid threads, Arguments arguments = {}) const {
    return launch(emc_kernel_run, threads, arguments);
  }
  Event dispatch(Grid workgroups, Arguments arguments = {}) const {
    return launch(emc_kernel_dispatch, workgroups, arguments);
  }

 private:
  static emc_kernel create(const Device &device, const std::string &source, const KernelOptions &o) {
    if (source.find('\0') != std::string::npos)  // It would end the source without a word.
      throw Error(EMC_ERROR_COMPILE, "the character '\\0' cannot be in WGSL");
    std::vector<emc_template> templates;
    std::vector<emc_constant> constants;
    for (const auto &[name, text] : o.templates) templates.push_back({name.c_str(), text.c_str()});
    for (const auto &[name, value] : o.constants) constants.push_back({name.c_str(), value});
    const emc_kernel_options options{sizeof options,
                                     o.entry_point.empty() ? nullptr : o.entry_point.c_str(),
                                     o.name.empty() ? nullptr : o.name.c_str(),
                                     templates.data(), templates.size(),
                                     constants.data(), constants.size()};
    return detail::get<emc_kernel>(emc_kernel_create, device.handle(), source.c_str(), &options);
  }
  template <class Function>
  Event launch(Function function, Grid grid, Arguments arguments) const {
    const std::vector<emc_argument> raw = detail::raw(arguments);
    return Event(detail::get<emc_event>(function, handle(), grid.x, grid.y, grid.z, raw.data(), raw.size()));
  }
};

class Recording : public detail::Owner<emc_recording, emc_recording_free> {
 public:
  using Owner::Owner;
  Event replay(std::uint64_t times = 1) const {
    return Event(detail::get<emc_event>(emc_recording_replay, handle(), times));
  }
};

/// Captures the launches, fills and device copies of `work()` without running them.
template <class Work>
Recording record(Work &&work) {
  Recording recording(detail::get<emc_recording>(emc_recording_begin));
  work();
  check(emc_recording_end(recording.handle()));
  return recording;
}

class Profile : public detail::Owner<emc_profile, emc_profile_free> {
 public:
  using Owner::Owner;
  /// The names last as long as the profile.
  std::vector<emc_timing> timings() const {
    const emc_timing *first = nullptr;
    const auto count = detail::get<std::size_t>(emc_profile_timings, handle(), &first);
    return std::vector<emc_timing>(first, first + count);
  }
  std::string table() const { return detail::get<const char *>(emc_profile_table, handle()); }
  void save(const std::string &path) const { check(emc_profile_save(handle(), path.c_str())); }
};

/// Times the launches of `work()` by the GPU's clock.
template <class Work>
Profile profile(Work &&work) {
  Profile result(detail::get<emc_profile>(emc_profile_begin));
  work();
  check(emc_profile_end(result.handle()));
  return result;
}

}  // namespace emc

#endif  // C++17

#endif
