// The C++ layer. It is linked with second_file.cpp, which includes the headers too.

#include <filesystem>
#include <fstream>
#include <random>

#include "EMCompute.hpp"
#include "check.h"

float first_of(const emc::Array &array);

using Floats = std::vector<float>;

static_assert(!std::is_copy_constructible_v<emc::Array> && !std::is_copy_assignable_v<emc::Device>);
static_assert(std::is_nothrow_move_constructible_v<emc::Kernel> && sizeof(emc::half) == 2);

template <class T>
using zero_and = decltype(emc::Argument{0, std::declval<T>()});
static_assert(!emc::detail::has<zero_and, int> && !emc::detail::has<zero_and, const double &>);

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

CASE(a_plain_array_must_fill_its_shape) {
  const emc::Device device;
  const float flat[] = {1, 2, 3, 4};
  float rows[2][2] = {{1, 2}, {3, 4}};
  CHECK(throws(EMC_ERROR_ARGUMENT, "too few elements", [&] { emc::Array(device, flat, {2, 3}); }));
  CHECK(throws(EMC_ERROR_ARGUMENT, "give &a[0][0]", [&] { emc::Array(device, rows, {2, 2}); }));
  CHECK(emc::Array(device, flat, 3).to_vector<float>() == (Floats{1, 2, 3}));
  CHECK(emc::Array(device, &rows[0][0], {2, 2})[1].to_vector<float>() == (Floats{3, 4}));
  CHECK(emc::Array(device, rows + 1, 1).shape() == (emc::Shape{1, 8}));
}

CASE(views_of_a_scalar_share_its_memory) {
  const emc::Array total = emc::sum(emc::Array(emc::Device(), Floats{1, 2}));
  total.reshape(1) += 1;
  CHECK(total.item<float>() == 4);
  const emc::Array repeated = total.broadcast_to(3).slice(0, 0, 2);
  total += 1;
  CHECK(repeated.to_vector<float>() == (Floats{5, 5}));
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
  CHECK(throws(EMC_ERROR_ARGUMENT, "struct has 8", [&] { pairs.fill(1.f); }));
  const emc::Array others = pairs.clone();
  const auto steps = emc::record([&] { others.fill(Pair{3, 4}); });
  CHECK(others.to_vector<float>() == pairs.to_vector<float>());
  steps.replay();
  CHECK(others.to_vector<float>() == (Floats{3, 4, 3, 4, 3, 4}));
  const emc::Array flat = pairs.view<float>().reshape(6);
  CHECK(flat.view<Pair>().size() == 3 && flat.view<Pair>()[1].item<Pair>().b == 2);
  CHECK(flat.reshape({3, 2}).view<Pair>().shape() == pairs.shape());
  CHECK(throws(EMC_ERROR_ARGUMENT, "cannot become", [&] { flat.slice(0, 0, 5).view<Pair>(); }));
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

CASE(deferred) {
  emc::Device device;
  const emc::Array a(device, Floats{1, 2, 3, 4}, {2, 2});
  Floats host(4);
  const auto fused = emc::profile([&] { ((a * 2 + 1) * a).read(host); });
  CHECK(host == (Floats{3, 10, 21, 36}) && fused.timings().size() == 1);
  CHECK(fused.compilations().size() == 1 && fused.compilations()[0].seconds > 0);
  CHECK(fused.transfers().size() == 1 && fused.transfers()[0].bytes == 16);
  CHECK(emc::profile([&] { a * 2; }).timings().empty());
  CHECK(emc::profile([&] { emc::eval(a * 2, a); }).timings().size() == 1);
  emc::evaluate("a[0] += a[1] @ a; a[1, 1] = 0", {{"a", a}}, 0);
  CHECK(a.to_vector<float>() == (Floats{16, 24, 3, 0}));
}

CASE(operations) {
  emc::Device device;
  const emc::Array a(device, Floats{1, 2, 3, 4}, {2, 2}), n(device, std::vector<int>{7, -7});
  CHECK((2 * a + a[0] - 0.5).to_vector<float>() == (Floats{2.5, 5.5, 6.5, 9.5}));
  CHECK((n % 3).to_vector<int>() == (std::vector<int>{1, 2}) && (-n / 2).dtype() == EMC_FLOAT64);
  a[1] *= n;
  CHECK((a > 1).to_vector<bool>() == (std::vector<bool>{false, true, true, false}));
  CHECK(emc::call("sum", {a, {"axis", emc::Integers{0, 1}}}).item<float>() == -4);
  CHECK((~((a > 1) ^ true)).to_vector<bool>() == (std::vector<bool>{false, true, true, false}));
  CHECK(emc::call("astype", {a, "int8"}).dtype() == EMC_INT8);
  const auto both = emc::evaluate("relu(a * k), max(a, axis=1)", {{"a", a}, {"k", 0.5}}, 2);
  CHECK(both[0].to_vector<float>() == (Floats{0.5, 1, 10.5, 0}) && first_of(both[1]) == 2);
  CHECK(throws(EMC_ERROR_ARGUMENT, "do not fit an array of int32", [&] { n += 0.5; }));
  CHECK(emc::cumsum(emc::sort(a, 0)).to_vector<float>() == (Floats{1, -27, -6, -4}));
  emc::call("setitem", {a, a < 0, 9}, 0);
  CHECK(emc::call("getitem", {a, emc::argsort(n), 1}).to_vector<float>() == (Floats{9, 2}));
}

CASE(an_expression_into_out) {
  emc::Device device;
  const emc::Array x(device, Floats{1, 2}), z = emc::Array::zeros(device, {2, 2});
  CHECK(emc::evaluate("x * 2", {{"x", x}, {"out", z[1]}}).to_vector<float>() == (Floats{2, 4}));
  emc::evaluate("out + x", {{"x", x}, {"out", z}}, 0);
  CHECK(first_of(emc::evaluate("sum(out, axis=0)", {{"out", z}})) == 4);  // Only a variable.
  const auto refuses = [&](const char *reason, const char *text, const emc::Argument &other, std::size_t results) {
    return throws(EMC_ERROR_ARGUMENT, reason, [&] { emc::evaluate(text, {{"x", x}, other}, results); });
  };
  CHECK(refuses("must give one", "x, x", {"out", z}, 0) && refuses("result_count is 2", "x, x", {"out", z}, 2));
  CHECK(refuses("but out has", "x", {"out", z.slice(1, 0, 1)}, 1) && refuses("int32", "x", {"out", z.view<int>()}, 0));
  CHECK(refuses("give an Array", "x", {"out", 1}, 0) && refuses("'axis' would be ignored", "sum(x)", {"axis", 0}, 1));
  CHECK(z.to_vector<float>() == (Floats{1, 2, 3, 6}));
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

static const char *const scale_source = R"(
    @group(0) @binding(0) var<storage, read_write> y: array<{{T}}>;
    @group(0) @binding(1) var<uniform> by: f32;
    @compute @workgroup_size({{N}}) fn main(@builtin(global_invocation_id) id: vec3u) {
        if id.x < arrayLength(&y) && {{ON}} { y[id.x] = y[id.x] * by-{{SHIFT}} / {{HALF}}; }
    })";

static emc::Kernel scale_kernel(const emc::Device &device, std::string_view type = "f32") {
  emc::KernelOptions options;
  options.templates = {{"N", 64}, {"T", type}, {"ON", true}, {"SHIFT", -1}};
  options.templates["HALF"] = 2.0;
  return emc::Kernel(device, std::string_view(scale_source), options);
}

CASE(everyday_spellings) {
  emc::Device device;
  emc::Array a;
  emc::Kernel kernel;
  CHECK(throws(EMC_ERROR_ARGUMENT, "NULL", [&] { a.size(); }));
  a = emc::Array::zeros(device, {2, 2});
  const float values[] = {1, 2, 3, 4};
  a.write(values, 4);
  a[0] = 1.f;
  a[1][1] = -7;
  float found[4];
  a.read(found, a.size());
  CHECK(Floats(found, found + 4) == (Floats{1, 1, 3, -7}) && a.nbytes() == 16 && a.ndim() == 2);
  CHECK(emc::sum(a).item<float>() == -2 && emc::argmax(a).item<std::int64_t>() == 2);
  CHECK(emc::mean(a, 1).to_vector<float>() == (Floats{1, -2}) && (emc::max)(a, {0}, true).ndim() == 2);
  CHECK(emc::where(a > 0, emc::sqrt(emc::pow(a, 0)), emc::abs(a)).to_vector<float>() == (Floats{1, 1, 1, 7}));
  CHECK(emc::concat({a[1], emc::clip(a, 0, 2)[1]}).to_vector<float>() == (Floats{3, -7, 2, 0}));
  CHECK(emc::take(a, emc::astype<int>(a[0])).size() == 2 && emc::softmax(a)[0][0].item<float>() == 0.5f);
  const std::string_view name = std::string_view("relu(a), but no more").substr(0, 7);
  CHECK(emc::evaluate(name, {{name.substr(5, 1), a}})[1][1].item<float>() == 0);
  CHECK(emc::call("astype", {a, std::string_view("int8_t").substr(0, 4)}).dtype() == EMC_INT8);
  struct Name {
    operator const char *() const { return "max_bind_groups"; }
  };
  CHECK(device.limit(Name{}) >= 4);

  const emc::Array bytes = emc::Array::zeros<std::uint8_t>(device, 2);
  bytes[0] = 255.0;
  for (const double wrong : {0.5, -1.0, 256.0, double(NAN)})
    CHECK(throws(EMC_ERROR_ARGUMENT, "does not fit uint8", [&] { bytes[1] = wrong; }));
  CHECK(throws(EMC_ERROR_ARGUMENT, "does not fit uint8", [&] { bytes[1] = -1; }));
  CHECK(throws(EMC_ERROR_ARGUMENT, "does not fit float32", [&] { a[1] = 1e39; }));
  CHECK(bytes.to_vector<std::uint8_t>() == (std::vector<std::uint8_t>{255, 0}));

  kernel = scale_kernel(device);
  std::vector<emc::Argument> arguments;
  arguments.push_back({std::string("y"), a[1]});  // Both temporaries are kept.
  arguments.emplace_back("by", 2);
  kernel.run(2, arguments);
  CHECK(a.to_vector<float>() == (Floats{1, 1, 6.5, -13.5}));
  emc::KernelOptions options;
  options.defines = std::map<std::string, std::string>{{"A", "1"}};
  const std::map<std::string, std::string> defines = options.defines;
  CHECK(defines.at("A") == "1");
}

/// Like std::span, which came with C++20.
template <class T>
struct Span {
  using value_type = std::remove_cv_t<T>;
  T *data() const { return first; }
  std::size_t size() const { return count; }
  T *first;
  std::size_t count;
};

CASE(only_what_is_not_const_is_written) {
  const emc::Kernel kernel = scale_kernel(emc::Device());
  static const float fixed[] = {1, 2};  // In read-only memory.
  Span<const float> reading{fixed, 2};
  CHECK(throws(EMC_ERROR_ARGUMENT, "read-only", [&] { kernel.run(2, {reading, 2}); }));
  CHECK(throws(EMC_ERROR_ARGUMENT, "read-only", [&] { kernel.run(2, {fixed, 2}); }));
  float plain[] = {1, 2};
  const Span<float> writing{plain, 2};
  kernel.run(2, {writing, 2});
  kernel.run(2, {plain, 2});
  kernel.run(1, {Span<float>{plain + 1, 1}, 1});
  CHECK(plain[0] == 5.5f && plain[1] == 10);
  int wrong[] = {1, 2};
  CHECK(throws(EMC_ERROR_ARGUMENT, "got int32", [&] { kernel.run(2, {wrong, 2}); }));
}

CASE(structs_must_suit_the_stride) {
  struct Point {
    float x, y, z;
  };
  struct Padded {
    float x, y, z, unused;
  };
  emc::Device device;
  const emc::Kernel kernel = scale_kernel(device, "vec3f");
  std::vector<Point> points(4, {1, 2, 3});
  const emc::Array resident(device, points);
  const char *reason = "stride is 16 bytes, but got structs of 12";
  CHECK(throws(EMC_ERROR_ARGUMENT, reason, [&] { kernel.run(3, {points, 2}); }));
  CHECK(throws(EMC_ERROR_ARGUMENT, reason, [&] { kernel.run(3, {resident, 2}); }));
  std::vector<Padded> padded(4, {1, 2, 3, 0});
  kernel.run(4, {padded, 2});
  scale_kernel(device).run(12, {points, 2});  // As scalars, any struct can be taken apart.
  double wide[2][2] = {};
  float rows[2][2] = {{1, 2}, {3, 3}};
  CHECK(throws(EMC_ERROR_ARGUMENT, "but got float64", [&] { scale_kernel(device).run(4, {wide, 2}); }));
  scale_kernel(device).run(4, {rows, 2});
  CHECK(rows[1][1] == 6.5f);
  CHECK(padded[3].z == 6.5f && points[3].z == 6.5f && resident.size() == 4);
}

CASE(files_and_modules) {
  emc::Device device;
  emc::KernelOptions options;
  options.templates = {{"N", 1}, {"T", "f32"}, {"ON", true}, {"SHIFT", 0}, {"HALF", 1}};
  const std::filesystem::path path = "scale.wgsl";
  std::ofstream(path) << scale_source << "override by_more = 1.0; @compute @workgroup_size(1) fn more() { y[0] += by_more; }";
  const emc::Module module = emc::Module::load(device, path, options);
  CHECK(module.entry_points() == (std::vector<std::string>{"main", "more"}));
  Floats y{1};
  module.kernel("main").run(1, {y, 2});
  const emc::Kernel more = module.kernel("more", {{"by_more", 5}}, "five");
  CHECK(emc::profile([&] { more.run(1, {y}); }).table().find("five") != std::string::npos);
  emc::Module(device, scale_source, options).kernel().run(1, {y, 3});
  options.entry_point = "more";
  emc::Kernel::load(device, "scale.wgsl", options).run(1, {y});
  CHECK(y[0] == 22);
  CHECK(throws(EMC_ERROR_ARGUMENT, "cannot read", [&] { emc::Kernel::load(device, std::string("gone")); }));
  CHECK(throws(EMC_ERROR_COMPILE, "is SPIR-V", [&] { emc::Kernel(device, std::string("\x03\x02#\x07\0", 5)); }));
}

CASE(negative_counts) {
  emc::Device device;
  const emc::Kernel kernel = scale_kernel(device);
  Floats values(2);
  const emc::Array y(device, values);
  const int count = -1;
  CHECK(throws(EMC_ERROR_ARGUMENT, "negative", [&] { kernel.run(count, {y, 1}); }));
  CHECK(throws(EMC_ERROR_ARGUMENT, "negative", [&] { kernel.dispatch({0, count}, {y, 1}); }));
  CHECK(throws(EMC_ERROR_ARGUMENT, "negative", [&] { y.write(values.data(), static_cast<std::size_t>(count)); }));
  const emc::Recording steps = emc::record([&] { y += 1; });
  CHECK(throws(EMC_ERROR_ARGUMENT, "times is -1", [&] { steps.replay(static_cast<std::uint64_t>(count)); }));
  CHECK(y.to_vector<float>() == values);
}

static float mean(const emc::Array &) { return -1; }  // A program's own is preferred.

CASE(less_usual_spellings) {
  struct Pair {
    float a, b;
  };
  enum { THREE = 3 };
  emc::Device device;
  const emc::Array a = emc::Array::zeros(device, {2, 2}), pairs = emc::Array::zeros<Pair>(device, 2);
  a[0] = THREE;
  a[1] = std::array<float, 2>{4, 5};
  pairs[1] = Pair{6, 7};
  CHECK(throws(EMC_ERROR_ARGUMENT, "not a number", [&] { pairs[0] = 1; }));
  CHECK(throws(EMC_ERROR_ARGUMENT, "not structs", [&] { a[0] = Pair{}; }));
  std::vector<emc::Array> parts;
  parts.push_back(a.reshape(4));
  parts.push_back(pairs.view<float>()[1]);
  CHECK(emc::concat(parts).to_vector<float>() == (Floats{3, 3, 4, 5, 6, 7}) && mean(a) == -1);
  a[0].write({1.f, 2.f});
  const emc::ArgumentList stored{{std::string("y"), a[0]}, {"by", 2}};
  scale_kernel(device).run(2, stored);
  float found[2];
  a[0].read_async(Span<float>{found, 2}).wait();
  CHECK(found[0] == 2.5f && found[1] == 4.5f);
  scale_kernel(device).run(2, {found, THREE});
  CHECK(found[0] == 8 && found[1] == 14);

  std::vector<std::byte> bytes(32);
  Pair grid[2][2] = {};
  scale_kernel(device, "vec4f").run(2, {bytes, 1});
  scale_kernel(device, "vec2f").run(4, {grid, 1});
  CHECK(grid[1][1].b == 0.5f && bytes[31] == std::byte{0x3f});
  emc::KernelOptions options;
  options.entry_point = std::string_view("main");
  std::map<std::string, std::string> &plain = options.templates;
  plain["N"] = "1";
  const char source[] = "struct W { p: array<vec3f> } @group(0) @binding(0) var<storage, read_write> w: W;"
                        "@compute @workgroup_size({{N}}) fn main() { w.p[0].x = 1; }?";
  const emc::Kernel wrapped(device, {source, sizeof source - 2}, options);
  float points[4][3] = {};
  CHECK(throws(EMC_ERROR_ARGUMENT, "structs of 12", [&] { wrapped.run(1, {points}); }));
}

CASE(complex_numbers_transforms_and_solutions) {
  using Complex = std::complex<float>;
  using Values = std::vector<Complex>;
  emc::Device device;
  const emc::Array z(device, Values{{1, 2}, {3, -1}});
  CHECK(z.dtype() == EMC_COMPLEX64 && z.shape() == emc::Shape{2});
  CHECK((z * Complex(0, 1) + 1).to_vector<Complex>() == (Values{{-1, 1}, {2, 3}}));
  CHECK((emc::sum(z) * std::complex<double>(0, 2)).item<Complex>() == Complex(-2, 8));
  CHECK(emc::call("fft.fft", {z}).to_vector<Complex>() == (Values{{4, 1}, {-2, 3}}));
  CHECK(emc::evaluate("imag(conj(z) * 2j)", {{"z", z}}).to_vector<float>() == (Floats{2, 6}));
  emc::imag(z)[0] = 5;
  z[1] = std::complex<double>(7, 8);
  Values host = z.to_vector<Complex>();
  CHECK(host == (Values{{1, 5}, {7, 8}}));
  scale_kernel(device, "vec2f").run(2, {z, 2});
  scale_kernel(device, "vec2f").run(2, {host, 2});
  CHECK(z.to_vector<Complex>() == host && host[1] == Complex(14.5f, 16.5f));
  CHECK(z.view<float>().to_vector<Complex>() == host);
  CHECK(throws(EMC_ERROR_ARGUMENT, "holds float32", [&] { z.view<float>().to_vector<std::complex<double>>(); }));
  CHECK(throws(EMC_ERROR_ARGUMENT, "holds float64", [&] { emc::Array::zeros<double>(device, 2).write(host); }));
  z[0] = 3;
  CHECK(emc::astype<std::complex<double>>(z)[0].item<std::complex<double>>() == 3.0);
  CHECK(throws(EMC_ERROR_ARGUMENT, "holds complex64", [&] { z.to_vector<float>(); }));
  CHECK(throws(EMC_ERROR_ARGUMENT, "not complex numbers", [&] { emc::real(z)[0] = Complex(0, 1); }));

  const emc::Array a(device, Floats{0, 2, 4, 0}, {2, 2});
  CHECK(emc::call("linalg.solve", {a, Floats{1, 1}}).to_vector<float>() == (Floats{0.25f, 0.5f}));
  CHECK(emc::call("linalg.svd", {a}, 3)[1].to_vector<float>() == (Floats{4, 2}));
  CHECK(throws(EMC_ERROR_ARGUMENT, "singular", [&] { emc::call("linalg.inv", {a * 0}); }));
}

CASE(gradients) {
  emc::Device device;
  const emc::Array x(device, Floats{1, 2}), y(device, Floats{3, 5});
  const auto product = [](std::vector<emc::Array> &given) {
    given[0] *= given[0];
    CHECK(emc::stop_gradient(given[0]).to_vector<float>() == (Floats{1, 4}));
    CHECK(throws(EMC_ERROR_ARGUMENT, "stop_gradient", [&] { given[0].to_vector<float>(); }));
    return emc::sum(given[0] * given[1]);
  };
  const auto [value, slopes] = emc::grad(product, {x, y});
  CHECK(value.item<float>() == 23 && x.to_vector<float>() == (Floats{1, 2}));
  CHECK(slopes[0].to_vector<float>() == (Floats{6, 20}) && slopes[1].to_vector<float>() == (Floats{1, 4}));
  const auto first = [](const std::vector<emc::Array> &given) { return given[0] * 1; };
  CHECK(throws(EMC_ERROR_ARGUMENT, "of one real number", [&] { emc::grad(first, slopes); }));
  const emc::Array whole = emc::astype<int>(x);
  CHECK(throws(EMC_ERROR_ARGUMENT, "argument 1 holds int32", [&] { emc::grad(first, {x, whole}); }));

  emc_array given = value.handle(), copy, found;
  emc_gradient tape;
  emc::check(emc_gradient_begin(&given, 1, &copy, &tape));
  const emc::Array owned(copy);
  CHECK(emc_gradient_end(tape, copy, &found, 2) == EMC_ERROR_ARGUMENT);
  emc::check(emc_gradient_end(tape, copy, &found, 1));
  CHECK(emc::Array(found).item<float>() == 1);
  CHECK(emc_gradient_end(tape, copy, &found, 1) == EMC_ERROR_ARGUMENT);
  emc::check(emc_gradient_free(tape));
}

CASE(files) {
  emc::Device device;
  const auto folder = std::filesystem::temp_directory_path() / std::to_string(std::random_device()());
  std::filesystem::create_directory(folder);
  const std::string one = (folder / "x.npy").string(), both = (folder / "both.safetensors").string();
  const emc::Array x(device, Floats{1, 2.5f});
  emc::save(one, {x});
  emc::save(both, {{"x", x}, {"narrow", emc::call("astype", {x, "bfloat16"})}});
  CHECK(emc::load(device, one).to_vector<float>() == (Floats{1, 2.5f}));
  const emc::Array narrow = emc::load(device, both, "narrow");
  CHECK(narrow.dtype() == EMC_BFLOAT16 && (narrow * x).to_vector<float>() == (Floats{1, 6.25f}));
  CHECK(throws(EMC_ERROR_ARGUMENT, "no bfloat16", [&] { narrow[0] = 1.5f; }));
  narrow[0] = x[1];
  CHECK((narrow * x).to_vector<float>() == (Floats{2.5f, 6.25f}));
  CHECK(throws(EMC_ERROR_ARGUMENT, "it has narrow, x", [&] { emc::load(device, both, "y"); }));
  CHECK(throws(EMC_ERROR_ARGUMENT, "give each array a name", [&] { emc::save(both, {x, x}); }));
  std::filesystem::remove_all(folder);
}

CASE(packed_weights) {
  emc::Device device;
  const emc::Array x(device, std::vector<float>(32, 1)), weight(device, std::vector<float>(64, 0.5), {2, 32});
  const auto parts = emc::call("quantize", {weight, {"bits", 8}}, 2);
  const emc::Array sums = emc::call("quantized.linear", {x, parts[0], parts[1], {"bits", 8}});
  CHECK((sums.to_vector<float>() == std::vector<float>{16, 16}));
}
