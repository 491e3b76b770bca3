// The C++ layer. It is linked with second_file.cpp, which includes the headers too.

#include "EMCompute.hpp"
#include "check.h"

float first_of(const emc::Array &array);

template <class Work>
static bool throws(emc_status status, const char *text, Work work) {
  try {
    work();
  } catch (const emc::Error &error) {
    return error.status() == status && strstr(error.what(), text);
  }
  return false;
}

using Floats = std::vector<float>;

static_assert(!std::is_copy_constructible_v<emc::Array> && !std::is_copy_assignable_v<emc::Device>);
static_assert(std::is_nothrow_move_constructible_v<emc::Kernel> && sizeof(emc::half) == 2);

CASE(arrays) {
  emc::Device device(emc_device_options{});
  emc::Array a(device, Floats{1, 2, 3, 4, 5, 6}, {2, 3});
  CHECK(a.shape() == (emc::Shape{2, 3}) && a.dtype() == EMC_FLOAT32 && first_of(a[1]) == 4);
  CHECK(a.permute({1, 0}).to_vector<float>() == (Floats{1, 4, 2, 5, 3, 6}));
  a.slice(1, 0, 3, 2).fill(0.f);
  a[0].write(std::array<float, 3>{7, 8, 9});
  std::array<float, 6> later{};
  const emc::Event event = a.read_async(later);
  a.copy_from(emc::Array::zeros(device, {3}));
  event.wait();
  CHECK(later == (std::array<float, 6>{7, 8, 9, 0, 5, 0}) && first_of(a.clone()[0]) == 0);
  CHECK(throws(EMC_ERROR_ARGUMENT, "holds float32, but the C++ type is int32", [&] { a.to_vector<int>(); }));
  CHECK(throws(EMC_ERROR_ARGUMENT, "not a single value", [&] { a.item<float>(); }));
  const std::size_t rows = 3;
  CHECK(emc::Array::zeros(device, {rows, 2}).reshape({2u, -1}).shape() == a.reshape(a.shape()).shape());
  CHECK(throws(EMC_ERROR_ARGUMENT, "cannot become", [&] { emc::Array(device, Floats(3), {2, 2}); }));
  const emc::Array flags(device, std::array<bool, 3>{true, false, true});
  CHECK(flags.to_vector<bool>() == (std::vector<bool>{true, false, true}));

  const auto before = device.memory().in_use;
  emc::Array b = std::move(a);
  CHECK(throws(EMC_ERROR_ARGUMENT, "NULL", [&] { a.shape(); }));
  b = flags.slice(0, 0, 1);
  CHECK(device.memory().in_use < before && b.item<bool>());
}

CASE(assigning_to_a_view_writes_it) {
  emc::Array a(emc::Device(), Floats{1, 2, 3, 4}, {2, 2});
  a[0] = a[1] * 10;
  CHECK(a.to_vector<float>() == (Floats{30, 40, 3, 4}));
  emc::Array row = a[0];
  row = a[1];  // A variable is rebound.
  a.slice(1, 0, 1) = row[1];
  CHECK(a.to_vector<float>() == (Floats{4, 40, 4, 4}));
}

CASE(filling_with_a_struct) {
  struct Pair {
    float a, b;
  };
  enum { COUNT = 3 };
  const emc::Array pairs = emc::Array::zeros<Pair>(emc::Device(), {COUNT});
  pairs.slice(0, 1, 3).fill(Pair{1, 2});
  CHECK(pairs.to_vector<float>() == (Floats{0, 0, 1, 2, 1, 2}));
  CHECK(throws(EMC_ERROR_ARGUMENT, "does not broadcast", [&] { pairs.fill(1.f); }));
}

CASE(kernels) {
  struct Line {
    float slope, offset;
  };
  emc::Device device;
  emc::KernelOptions options;
  options.templates = {{"T", "f32"}};
  options.constants = {{"sign", -1}};
  const emc::Kernel kernel(device, R"(
      struct Line { slope: f32, offset: f32 }
      @group(0) @binding(0) var<storage, read_write> y: array<{{T}}>;
      @group(0) @binding(1) var<uniform> line: Line;
      @group(0) @binding(2) var<uniform> gain: f32;
      override sign: f32;
      @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) {
          y[id.x] = sign * gain * (line.slope * y[id.x] + line.offset);
      })", options);
  Floats host{1, 2};
  kernel.run(host.size(), {{"y", host}, {"line", Line{2, 1}}, {"gain", 10}});
  CHECK(host == (Floats{-30, -50}));
  const emc::Array y(device, host);
  const auto steps = emc::record([&] { kernel.dispatch({2, 1}, {{"y", y}, {"line", Line{1, 0}}, {"gain", 0.5}}); });
  CHECK(emc::profile([&] { steps.replay(2); }).timings().size() == 2);
  std::vector<int> wrong(2);
  CHECK(throws(EMC_ERROR_ARGUMENT, "got int32; pass float32 values", [&] { kernel.run(1, {{"y", wrong}, {"line", Line{}}, {"gain", 1}}); }));
  CHECK(throws(EMC_ERROR_ARGUMENT, "cannot be recorded", [&] { emc::record([&] { y.read(host); }); }));
  CHECK(throws(EMC_ERROR_COMPILE, "1:1", [&] { emc::Kernel(device, "?"); }));
  CHECK(y.to_vector<float>() == (Floats{-7.5, -12.5}));
}

CASE(operations) {
  emc::Device device;
  const emc::Array a(device, Floats{1, 2, 3, 4}, {2, 2}), n(device, std::vector<int>{7, -7});
  CHECK((2 * a + a[0] - 0.5).to_vector<float>() == (Floats{2.5, 5.5, 6.5, 9.5}));
  CHECK((n % 3).to_vector<int>() == (std::vector<int>{1, 2}) && (-n / 2).dtype() == EMC_FLOAT32);
  a[1] *= n;
  CHECK((a > 1).to_vector<bool>() == (std::vector<bool>{false, true, true, false}));
  CHECK(emc::call("sum", {a, {"axis", emc::Integers{0, 1}}}).item<float>() == -4);
  CHECK(emc::call("astype", {a, "int8"}).dtype() == EMC_INT8);
  const auto both = emc::evaluate("relu(a * k), max(a, axis=1)", {{"a", a}, {"k", 0.5}}, 2);
  CHECK(both[0].to_vector<float>() == (Floats{0.5, 1, 10.5, 0}) && first_of(both[1]) == 2);
  CHECK(throws(EMC_ERROR_ARGUMENT, "do not fit an array of int32", [&] { n += 0.5; }));
}

CASE(halves) {
  for (unsigned bits = 0; bits < 0x7c00; bits++) {
    emc::half low, high;
    low.bits = std::uint16_t(bits), high.bits = std::uint16_t(bits + 1);
    CHECK(emc::half(float(low)).bits == bits && emc::half(-float(low)).bits == (bits | 0x8000));
    const double middle = bits == 0x7bff ? 65520 : (double(low) + double(high)) / 2;
    CHECK(emc::half(middle).bits == bits + bits % 2);  // Ties go to even.
    CHECK(emc::half(middle * 0.9999999).bits == bits && emc::half(middle * 1.0000001).bits == bits + 1);
  }
  CHECK(emc::half(1.5).bits == 0x3e00 && std::isnan(float(emc::half(NAN))) && emc::half(1e9).bits == 0x7c00);
  const emc::Array a(emc::Device(), std::vector<emc::half>(3, emc::half(0.25)));
  CHECK(a.dtype() == EMC_FLOAT16 && a.to_vector<emc::half>()[2] == 0.25f);
}

CASE(textures_counts_and_debugging) {
  const emc::Device device;
  emc::KernelOptions options;
  options.checks = "debug", options.defines = {{"GAIN", "2"}};
  const emc::Kernel kernel(device, R"(
    @group(0) @binding(0) var t: texture_1d<f32>;
    @group(0) @binding(1) var<storage, read_write> y: array<f32>;
    @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) {
        y[id.x] = GAIN * textureLoad(t, id.x, 0).x;
    })", options);
  CHECK(kernel.bindings().size() == 2 && kernel.bindings()[1].stride == 4);
  const emc::Texture texture = emc::Texture::from_array(emc::Array(device, Floats{1, 2, 3}));
  Floats y(3);
  kernel.run(emc::Array(device, std::vector<int>{2}), {texture, y});
  CHECK(y == (Floats{2, 4, 0}) && texture.shape() == emc::Shape{3});
  texture.write(texture.to_array() + 1);
  CHECK(texture.level(0).to_vector<float>() == (Floats{2, 3, 4}));
  CHECK(throws(EMC_ERROR_ARGUMENT, "index 3 into 'y'", [&] { kernel.dispatch({4, 1}, {texture, y}); }));
  CHECK(throws(EMC_ERROR_ARGUMENT, "holds float32", [&] { texture.write(std::vector<int>(3)); }));
}
