// Where a container keeps its elements. Include EMCompute.hpp, not this file.
//
// Having data() and size() does not make a container contiguous: a row of an Eigen matrix has both.

#ifndef EMCOMPUTE_CONTAINERS_HPP
#define EMCOMPUTE_CONTAINERS_HPP

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "handles.hpp"

namespace emc {

using Shape = std::vector<std::int64_t>;

namespace detail {

template <template <class> class Expression, class T, class = void>
struct detected : std::false_type {};
template <template <class> class Expression, class T>
struct detected<Expression, T, std::void_t<Expression<T>>> : std::true_type {};
template <template <class> class Expression, class T>
constexpr bool has = detected<Expression, T>::value;

template <class T> using data_handle = decltype(std::declval<T &>().data_handle());
template <class T> using mdspan_extent = decltype(T::rank(), std::declval<T &>().extent(0u));
template <class T> using eigen_strides = decltype(std::declval<T &>().rowStride(), T::IsVectorAtCompileTime);
template <class T> using eigen_tensor = decltype(std::declval<T &>().dimension(0), T::NumIndices + int(T::Layout));
template <class T> using one_stride = decltype(std::declval<T &>().stride() == 1);
template <class T> using axis_stride = decltype(std::declval<T &>().stride(0u));
template <class T> using all_strides = decltype(std::declval<T &>().strides());
template <class T> using row_spacing = decltype(std::declval<T &>().spacing());
template <class T> using iterated = decltype(*(std::begin(std::declval<T &>()) + 1));
template <class T> using subscripted = decltype(std::declval<T &>()[0u]);

template <class Values, std::enable_if_t<has<data_handle, Values>, int> = 0>
auto first_element(Values &values) -> std::decay_t<decltype(values.data_handle())> {
  return values.data_handle();
}
template <class Values, std::enable_if_t<!has<data_handle, Values>, int> = 0>
auto first_element(Values &values) -> decltype(std::data(values)) {
  return std::data(values);
}

/// The element type of a container: as its elements can be used, and without const.
template <class Values>
using element_of = std::remove_pointer_t<decltype(detail::first_element(std::declval<Values &>()))>;
template <class Values>
using item_of = std::remove_cv_t<element_of<Values>>;
template <class Values>
constexpr bool is_container = has<item_of, Values>;

/// Whether an expression refers to one of a container's own elements.
template <template <class> class Expression, class Values>
constexpr bool gives_element() {
  if constexpr (has<Expression, Values>) {
    using Found = Expression<Values>;
    return std::is_lvalue_reference_v<Found> &&
           std::is_same_v<std::remove_cv_t<std::remove_reference_t<Found>>, item_of<Values>>;
  } else {
    return false;
  }
}

/// A container's elements. Strides count elements.
template <class T>
class Elements {
 public:
  explicit Elements(T *first) : first_(first) {}

  template <class Length, class Stride>
  void add_axis(Length length, Stride stride) {
    if (rank_ == EMC_MAX_RANK) throw Error(EMC_ERROR_ARGUMENT, "the container has more than 8 axes");
    lengths_[rank_] = static_cast<std::int64_t>(length);
    strides_[rank_++] = static_cast<std::int64_t>(stride);
    size_ *= static_cast<std::size_t>(length);
  }
  std::size_t size() const { return size_; }
  Shape shape() const { return Shape(lengths_.data(), lengths_.data() + rank_); }

  /// For a caller that needs the memory itself, and so cannot go through a copy.
  T *in_place(const char *what) const {
    if (is_dense()) return first_;
    throw Error(EMC_ERROR_ARGUMENT,
                std::string(what) + (is_transposed() ? " is column-major" : " has gaps between its elements") +
                    "; give a contiguous row-major one, or go through an emc::Array");
  }

  /// A column-major matrix has two natural orders, so it only pairs with an array of its own shape.
  /// `other()` gives that array's shape.
  template <class ShapeOfOther>
  const Elements &paired_with(ShapeOfOther other) const {
    if (is_transposed() && long_axes(other()) != long_axes(shape()))
      throw Error(EMC_ERROR_ARGUMENT, "the container is column-major, so the array must have its shape; "
                                      "give its transpose to take the elements as they lie in memory");
    return *this;
  }

  /// Calls `take(pointer, count)` on the elements in C order.
  template <class Take>
  auto with_contiguous(Take take) const {
    if (is_dense()) return take(static_cast<const T *>(first_), size_);
    const auto packed = buffer();
    visit([&](T *element, std::size_t at) { std::memcpy(packed.get() + at * sizeof(T), element, sizeof(T)); });
    return take(reinterpret_cast<const T *>(packed.get()), size_);
  }

  /// Has `give(pointer, count)` set the elements, in C order.
  template <class Give>
  void fill(Give give) const {
    if (is_dense()) return give(first_, size_);
    for (std::size_t axis = 0; axis < rank_; axis++)
      if (lengths_[axis] > 1 && !strides_[axis])
        throw Error(EMC_ERROR_ARGUMENT, "the container repeats its elements, so it cannot take results");
    const auto packed = buffer();
    give(reinterpret_cast<T *>(packed.get()), size_);
    visit([&](void *element, std::size_t at) { std::memcpy(element, packed.get() + at * sizeof(T), sizeof(T)); });
  }

 private:
  bool is_dense() const {
    std::int64_t next = 1;
    for (std::size_t axis = rank_; size_ && axis--; next *= lengths_[axis])
      if (lengths_[axis] > 1 && strides_[axis] != next) return false;
    return true;
  }
  bool is_transposed() const {
    std::int64_t inner = 0;
    for (std::size_t axis = rank_; size_ && axis--;) {
      if (lengths_[axis] == 1 || !strides_[axis]) continue;
      if (std::abs(strides_[axis]) < inner) return true;
      inner = std::abs(strides_[axis]);
    }
    return false;
  }
  static Shape long_axes(Shape lengths) {
    lengths.erase(std::remove(lengths.begin(), lengths.end(), 1), lengths.end());
    return lengths;
  }
  auto buffer() const { return std::make_unique<unsigned char[]>(size_ * sizeof(T)); }
  template <class Visit>
  void visit(Visit each) const {
    std::array<std::int64_t, EMC_MAX_RANK> index{};
    std::int64_t offset = 0;
    for (std::size_t at = 0; at < size_; at++) {
      each(first_ + offset, at);
      for (std::size_t axis = rank_; axis--; index[axis] = 0) {
        offset += strides_[axis];
        if (++index[axis] < lengths_[axis]) break;
        offset -= strides_[axis] * lengths_[axis];
      }
    }
  }

  T *first_;
  std::array<std::int64_t, EMC_MAX_RANK> lengths_{}, strides_{};
  std::size_t rank_ = 0, size_ = 1;
};

/// The addresses that a sequence gives for its own elements tell its stride, whatever it calls that.
template <class T, class At>
Elements<T> evenly_spaced(T *data, std::size_t count, At at) {
  const auto address = [&](std::size_t index) { return const_cast<T *>(std::addressof(at(index))); };
  T *const first = count ? address(0) : data;
  const std::ptrdiff_t stride = count > 1 ? address(1) - first : 1;
  const bool is_contiguous = !count || (stride == 1 && address(count - 1) == first + (count - 1));
  for (std::size_t index = 2; !is_contiguous && index < count; index++)
    if (address(index) - address(index - 1) != stride)
      throw Error(EMC_ERROR_ARGUMENT, "the container's elements are not evenly spaced; copy them to a std::vector");
  Elements<T> found(first);
  found.add_axis(count, stride);
  return found;
}

template <class Values>
Elements<element_of<Values>> elements_of(Values &values) {
  const auto data = detail::first_element(values);
  Elements<element_of<Values>> found(data);
  if constexpr (has<eigen_strides, Values>) {
    if constexpr (Values::IsVectorAtCompileTime != 0) {
      found.add_axis(values.size(), values.innerStride());
    } else {
      found.add_axis(values.rows(), values.rowStride());
      found.add_axis(values.cols(), values.colStride());
    }
  } else if constexpr (has<eigen_tensor, Values>) {
    const bool is_row_major = int(Values::Layout) != 0;
    for (int axis = 0; axis < Values::NumIndices; axis++) {
      std::int64_t stride = 1;
      for (int other = 0; other < Values::NumIndices; other++)
        if (is_row_major ? other > axis : other < axis) stride *= values.dimension(static_cast<unsigned>(other));
      found.add_axis(values.dimension(static_cast<unsigned>(axis)), stride);
    }
  } else if constexpr (has<mdspan_extent, Values> && has<axis_stride, Values>) {
    for (unsigned axis = 0; axis != Values::rank(); axis++) found.add_axis(values.extent(axis), values.stride(axis));
  } else if constexpr (gives_element<iterated, Values>()) {
    return evenly_spaced(data, static_cast<std::size_t>(std::size(values)), [&](std::size_t index) -> auto & {
      return *(std::begin(values) + static_cast<std::ptrdiff_t>(index));
    });
  } else if constexpr (gives_element<subscripted, Values>()) {
    using Index = decltype(std::size(values));
    return evenly_spaced(data, static_cast<std::size_t>(std::size(values)),
                         [&](std::size_t index) -> auto & { return values[static_cast<Index>(index)]; });
  } else {
    bool is_plain = !(has<axis_stride, Values> || has<all_strides, Values> || has<row_spacing, Values>);
    if constexpr (has<one_stride, Values>) is_plain = values.stride() == 1;
    if (!is_plain)
      throw Error(EMC_ERROR_ARGUMENT, "the container has strides of an unknown kind; copy it to a std::vector, "
                                      "or give a pointer if it is contiguous");
    found.add_axis(std::size(values), 1);
  }
  return found;
}

}  // namespace detail

}  // namespace emc

#endif
