#include "EMCompute.hpp"

#include "../capi/check.h"

CASE(a_model) {
  emc::Device device;
  const emc::Model model(device, "model.onnx");
  CHECK((model.inputs() == std::vector<std::string>{"x", "n"}));
  CHECK((model.outputs() == std::vector<std::string>{"y", "m"}));
  const emc::Array n(device, std::vector<std::int64_t>{7, 8}, {1, 2});
  for (float last = 4; last < 7; last++) {
    const auto found = model.run({std::vector<float>{1, 2, 3, last}, {"n", n}});
    CHECK((found.at("y").to_vector<float>() == std::vector<float>{2, 4, 6, 2 * last}));
    CHECK((found.at("m").to_vector<std::int64_t>() == std::vector<std::int64_t>{-7, -8}));
  }
  const std::vector<float> x{1, 2};
  CHECK(throws(EMC_ERROR_ARGUMENT, "give an array", [&] { model.run({x, std::vector<std::int64_t>{1}}); }));
  CHECK(throws(EMC_ERROR_ARGUMENT, "once", [&] { model.run({x, {"x", x}}); }));
  CHECK(throws(EMC_ERROR_ARGUMENT, "takes float32", [&] { model.run({n, n}); }));
  CHECK(throws(EMC_ERROR_ARGUMENT, "missing.onnx", [&] { emc::Model(device, "missing.onnx"); }));
  emc_array one;
  FAILS(emc_model_run(model.handle(), nullptr, 0, &one, 1), EMC_ERROR_ARGUMENT, "output_count is 1");
  FAILS(emc_model_run(nullptr, nullptr, 0, &one, 1), EMC_ERROR_ARGUMENT, "emc_model is NULL");
}
