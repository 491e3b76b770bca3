// Kernels and their launches. Include EMCompute.hpp, not this file.

#ifndef EMCOMPUTE_KERNEL_HPP
#define EMCOMPUTE_KERNEL_HPP

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <type_traits>
#include <vector>

#include "arguments.hpp"

namespace emc {

/// A count of threads or workgroups along up to three axes. A launch refuses a negative one.
struct Grid {
  template <class X, class Y = int, class Z = int>
  Grid(X x_, Y y_ = 1, Z z_ = 1)
      : x(static_cast<std::uint64_t>(x_)), y(static_cast<std::uint64_t>(y_)), z(static_cast<std::uint64_t>(z_)) {
    static_assert(std::is_integral_v<X> && std::is_integral_v<Y> && std::is_integral_v<Z>);
  }
  std::uint64_t x, y, z;
};

struct KernelOptions {
  Text entry_point;
  Text name;
  /// The WGSL text or the number that replaces each {{name}}.
  Codes templates;
  /// The values of overrides.
  std::map<std::string, double> constants;
  /// "bounds"; "debug", which reports an index out of range and stops an endless loop; or "none".
  Text checks = "bounds";
  /// The text of each macro, and the folders where #include looks.
  Codes defines = {};
  std::vector<std::string> include_dirs = {};
};

class Kernel : public detail::Owner<emc_kernel, emc_kernel_free> {
 public:
  using Owner::Owner;
  Kernel() = default;
  Kernel(const Device &device, const Text &source, const KernelOptions &options = {})
      : Owner(create(device, source, options)) {}

  std::array<std::uint32_t, 3> workgroup_size() const {
    std::array<std::uint32_t, 3> size{};
    check(emc_kernel_workgroup_size(handle(), size.data()));
    return size;
  }
  /// Their strings last as long as the kernel.
  std::vector<emc_binding> bindings() const {
    const emc_binding *first = nullptr;
    const auto count = detail::get<std::size_t>(emc_kernel_bindings, handle(), &first);
    return std::vector<emc_binding>(first, first + count);
  }
  /// Launches so many threads, rounded up to whole workgroups.
  Event run(Grid threads, const ArgumentList &arguments = {}) const {
    return launch(emc_kernel_run, threads, arguments);
  }
  Event dispatch(Grid workgroups, const ArgumentList &arguments = {}) const {
    return launch(emc_kernel_dispatch, workgroups, arguments);
  }
  /// The same two with one to three integers in an Array, which is read when the launch runs.
  template <class Counts, class = std::enable_if_t<std::is_same_v<Counts, Array>>>
  Event run(const Counts &threads, const ArgumentList &arguments = {}) const {
    return launch_indirect(emc_kernel_run_indirect, threads, arguments);
  }
  template <class Counts, class = std::enable_if_t<std::is_same_v<Counts, Array>>>
  Event dispatch(const Counts &workgroups, const ArgumentList &arguments = {}) const {
    return launch_indirect(emc_kernel_dispatch_indirect, workgroups, arguments);
  }

 private:
  static emc_kernel create(const Device &device, const std::string &source, const KernelOptions &o) {
    if (source.find('\0') != std::string::npos)  // It would end the source without a word.
      throw Error(EMC_ERROR_COMPILE, "the character '\\0' cannot be in WGSL");
    std::vector<emc_template> templates, defines;
    std::vector<const char *> folders;
    std::vector<emc_constant> constants;
    for (const auto &[name, text] : o.templates) templates.push_back({name.c_str(), text.c_str()});
    for (const auto &[name, value] : o.constants) constants.push_back({name.c_str(), value});
    for (const auto &[name, text] : o.defines) defines.push_back({name.c_str(), text.c_str()});
    for (const std::string &folder : o.include_dirs) folders.push_back(folder.c_str());
    const emc_kernel_options options{sizeof options,
                                     o.entry_point.empty() ? nullptr : o.entry_point.c_str(),
                                     o.name.empty() ? nullptr : o.name.c_str(),
                                     templates.data(), templates.size(),
                                     constants.data(), constants.size(),
                                     o.checks.c_str(),
                                     defines.data(), defines.size(),
                                     folders.data(), folders.size()};
    return detail::get<emc_kernel>(emc_kernel_create, device.handle(), source.c_str(), &options);
  }
  template <class Function>
  Event launch(Function function, Grid grid, const ArgumentList &arguments) const {
    return Event(detail::get<emc_event>(function, handle(), grid.x, grid.y, grid.z, arguments.data(), arguments.size()));
  }
  template <class Function>
  Event launch_indirect(Function function, const Array &counts, const ArgumentList &arguments) const {
    return Event(detail::get<emc_event>(function, handle(), counts.handle(), arguments.data(), arguments.size()));
  }
};

}  // namespace emc

#endif
