// Containers whose elements do not simply follow each other.

#include "EMCompute.hpp"
#include "check.h"

#ifdef WITH_EIGEN
#include <Eigen/Core>
#include <unsupported/Eigen/CXX11/Tensor>
#endif

using Floats = std::vector<float>;

#define REFUSED(text, ...) CHECK(throws(EMC_ERROR_ARGUMENT, text, [&] { __VA_ARGS__; }))

static emc::Kernel doubling(const emc::Device &device) {
  return emc::Kernel(device, "@group(0) @binding(0) var<storage, read_write> y: array<f32>;"
                             "@compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3u) { y[id.x] *= 2; }");
}

/// The members that std::mdspan has, which came with C++23.
template <class T, std::size_t N>
struct Mdspan {
  static constexpr std::size_t rank() { return N; }
  T *const &data_handle() const { return first; }
  int extent(std::size_t axis) const { return extents[axis]; }
  int stride(std::size_t axis) const { return strides[axis]; }
  T *first;
  std::array<int, N> extents, strides;
};

/// Only its subscript tells where its elements are.
struct Slice {
  float *data() const { return first; }
  std::size_t size() const { return count; }
  float &operator[](std::size_t index) const { return first[index * step % 6]; }
  float *first;
  std::size_t count, step;
};

struct Opaque {
  const float *data() const { return first; }
  std::size_t size() const { return 2; }
  std::size_t stride() const { return step; }
  const float *first;
  std::size_t step;
};

CASE(views) {
  const emc::Device device;
  Floats memory{0, 1, 2, 3, 4, 5};
  const Mdspan<float, 2> by_rows{memory.data(), {2, 3}, {3, 1}}, by_columns{memory.data(), {2, 3}, {1, 2}};
  const emc::Array a(device, by_columns);
  CHECK(a.shape() == (emc::Shape{2, 3}) && a.to_vector<float>() == (Floats{0, 2, 4, 1, 3, 5}));
  CHECK(emc::Array(device, by_rows, {3, 2}).to_vector<float>() == memory);
  CHECK(emc::Array(device, Mdspan<const float, 3>{&memory[4], {2, 1, 2}, {-3, 0, 1}}).to_vector<float>() == (Floats{4, 5, 1, 2}));
  CHECK(emc::Array(device, Mdspan<float, 2>{nullptr, {0, 3}, {1, 0}}).shape() == (emc::Shape{0, 3}));
  CHECK(emc::Array(device, Slice{&memory[1], 3, 2}).to_vector<float>() == (Floats{1, 3, 5}));
  CHECK(emc::Array(device, Opaque{memory.data(), 1}).to_vector<float>() == (Floats{0, 1}));
  REFUSED("not evenly spaced", emc::Array(device, Slice{memory.data(), 4, 2}));
  REFUSED("strides of an unknown kind", emc::Array(device, Opaque{memory.data(), 2}));
  REFUSED("column-major", emc::Array(device, by_columns, {3, 2}));
  REFUSED("column-major", a.reshape(6).read(by_columns));
  REFUSED("repeats", a.read(Mdspan<float, 2>{memory.data(), {2, 3}, {0, 1}}));
  REFUSED("column-major", (void)a.read_async(by_columns));
  REFUSED("column-major", doubling(device).run(6, {by_columns}));
  REFUSED("has gaps", doubling(device).run(3, {Slice{memory.data(), 3, 2}}));
  REFUSED("has gaps", emc::call("add", {a, Slice{memory.data(), 3, 2}}));

  doubling(device).run(6, {by_rows});
  a[1].read(Slice{memory.data(), 3, 2});
  CHECK(memory == (Floats{1, 2, 3, 6, 5, 10}));
  a[0] = Slice{&memory[1], 3, 2};
  a.read(by_columns);
  CHECK(memory == (Floats{2, 1, 6, 3, 10, 5}));

  const emc::Texture texture(device, {2, 3}, "r32float");
  texture.write(by_columns);
  texture.read(by_rows);
  CHECK(memory == (Floats{2, 6, 10, 1, 3, 5}));
  REFUSED("column-major", emc::Texture(device, {3, 2}, "r32float").write(by_columns));

  const emc::Kernel points(device, "@group(0) @binding(0) var<storage, read_write> y: array<vec3f>;"
                                   "@compute @workgroup_size(1) fn main() { y[0].x = 1; }");
  float unpadded[12] = {};
  REFUSED("without their padding", points.run(4, {unpadded}));
}

#ifdef WITH_EIGEN
template <int Order>
static void try_matrix(const emc::Device &device) {
  Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Order> m(3, 3);
  m << 1, 2, 3, 4, 5, 6, 7, 8, 9;
  const auto uploaded = [&](const auto &part) { return emc::Array(device, part).template to_vector<float>(); };
  CHECK(uploaded(m) == (Floats{1, 2, 3, 4, 5, 6, 7, 8, 9}) && emc::Array(device, m).shape() == (emc::Shape{3, 3}));
  CHECK(uploaded(m.row(1)) == (Floats{4, 5, 6}) && uploaded(m.col(1)) == (Floats{2, 5, 8}));
  CHECK(uploaded(m.diagonal()) == (Floats{1, 5, 9}) && emc::Array(device, m.row(0)).shape() == emc::Shape{3});
  CHECK(uploaded(m.block(1, 0, 2, 2)) == (Floats{4, 5, 7, 8}) && uploaded(m.block(0, 1, 1, 2)) == (Floats{2, 3}));
  CHECK(uploaded(m.transpose()) == (Floats{1, 4, 7, 2, 5, 8, 3, 6, 9}));

  const emc::Array a(device, m, {3, 3});
  const Eigen::MatrixXf square = m * m;
  emc::matmul(a, a).read(m);
  CHECK(m == square);
  a[2].read(m.row(0));
  a.slice(0, 0, 2).slice(1, 0, 2).read(m.block(1, 1, 2, 2));
  CHECK(uploaded(m) == (Floats{7, 8, 9, 66, 1, 2, 102, 4, 5}));
  const auto launch = [&](auto &&part) { doubling(device).run(3, {part}); };
  REFUSED("has gaps", Order == Eigen::RowMajor ? launch(m.col(0)) : launch(m.row(0)));
  Order == Eigen::RowMajor ? launch(m.row(0)) : launch(m.col(0));
  CHECK(m(0, 0) == 14 && m(0, 1) + m(1, 0) == (Order == Eigen::RowMajor ? 16 + 66 : 8 + 132));

  Eigen::Tensor<float, 3, Order> t(2, 1, 3);
  t.setValues({{{1, 2, 3}}, {{4, 5, 6}}});
  CHECK(uploaded(t) == (Floats{1, 2, 3, 4, 5, 6}) && emc::Array(device, t).shape() == (emc::Shape{2, 1, 3}));
}

CASE(eigen) {
  const emc::Device device;
  try_matrix<Eigen::ColMajor>(device);
  try_matrix<Eigen::RowMajor>(device);
}
#endif
