// ONNX models. Include EMCompute.hpp, not this file.

#ifndef EMCOMPUTE_MODEL_HPP
#define EMCOMPUTE_MODEL_HPP

#include <map>
#include <string>
#include <vector>

#include "kernel.hpp"

namespace emc {

/// `emc::Model(device, "model.onnx").run({{"x", x}}).at("y")`.
class Model : public detail::Owner<emc_model, emc_model_free> {
 public:
  using Owner::Owner;
  Model() = default;
  template <class Path>
  Model(const Device &device, const Path &path)
      : Owner(detail::get<emc_model>(emc_model_load, device.handle(), detail::file_name(path).c_str())) {}

  std::vector<std::string> inputs() const { return detail::names(emc_model_inputs, handle()); }
  std::vector<std::string> outputs() const { return detail::names(emc_model_outputs, handle()); }

  /// Queues a run, and gives the outputs by their names.
  std::map<std::string, Array> run(const ArgumentList &given) const {
    const std::vector<std::string> names = outputs();
    std::vector<emc_array> handles(names.size());
    check(emc_model_run(handle(), given.data(), given.size(), handles.data(), handles.size()));
    std::map<std::string, Array> found;
    for (std::size_t n = 0; n < names.size(); n++) found.emplace(names[n], Array(handles[n]));
    return found;
  }
};

}  // namespace emc

#endif
