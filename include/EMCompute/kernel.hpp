// Kernels, their launches and modules. Include EMCompute.hpp, not this file.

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

namespace detail {

/// Calls a C function that takes a handle, some text and the options.
template <class Result, class Function, class Handle>
Result compiled(Function function, Handle handle, const char *text, const KernelOptions &o) {
  std::vector<emc_template> templates, defines;
  std::vector<const char *> folders;
  std::vector<emc_constant> constants;
  for (const auto &[name, code] : o.templates) templates.push_back({name.c_str(), code.c_str()});
  for (const auto &[name, value] : o.constants) constants.push_back({name.c_str(), value});
  for (const auto &[name, code] : o.defines) defines.push_back({name.c_str(), code.c_str()});
  for (const std::string &folder : o.include_dirs) folders.push_back(folder.c_str());
  const auto or_null = [](const Text &given) { return given.empty() ? nullptr : given.c_str(); };
  const emc_kernel_options options{sizeof options,   or_null(o.entry_point), or_null(o.name),
                                   templates.data(), templates.size(),
                                   constants.data(), constants.size(),
                                   or_null(o.checks),
                                   defines.data(),   defines.size(),
                                   folders.data(),   folders.size()};
  return get<Result>(function, handle, text, &options);
}

/// A NUL would silently end the source. The library itself reports a source that is SPIR-V.
inline const char *whole(const Text &source) {
  const bool is_spirv = source.compare(0, 4, "\x03\x02#\x07") == 0;
  if (!is_spirv && source.find('\0') != std::string::npos)
    throw Error(EMC_ERROR_COMPILE, "the character '\\0' cannot be in WGSL");
  return source.c_str();
}

template <class Path>
using utf8_of = decltype(std::declval<const Path &>().u8string());

/// The name of a file, from text or a std::filesystem::path.
template <class Path>
std::string file_name(const Path &path) {
  std::string name;
  if constexpr (has<utf8_of, Path>) {
    const auto utf8 = path.u8string();
    name.assign(utf8.begin(), utf8.end());
  } else {
    name = Text(path);
  }
  if (name.find('\0') != std::string::npos) throw Error(EMC_ERROR_ARGUMENT, "a file's name cannot have a '\\0'");
  return name;
}

}  // namespace detail

class Kernel : public detail::Owner<emc_kernel, emc_kernel_free> {
 public:
  using Owner::Owner;
  Kernel() = default;
  Kernel(const Device &device, const Text &source, const KernelOptions &options = {})
      : Owner(detail::compiled<emc_kernel>(emc_kernel_create, device.handle(), detail::whole(source), options)) {}
  /// From a file, whose folder is the first where #include looks.
  template <class Path>
  static Kernel load(const Device &device, const Path &path, const KernelOptions &options = {}) {
    return Kernel(detail::compiled<emc_kernel>(emc_kernel_load, device.handle(), detail::file_name(path).c_str(), options));
  }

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
  /// Launches `threads` threads, rounded up to whole workgroups.
  Event run(Grid threads, const ArgumentList &arguments = {}) const {
    return launch(emc_kernel_run, threads, arguments);
  }
  Event dispatch(Grid workgroups, const ArgumentList &arguments = {}) const {
    return launch(emc_kernel_dispatch, workgroups, arguments);
  }
  /// These take the counts from an Array of one to three integers, read when the launch runs.
  template <class Counts, class = std::enable_if_t<std::is_same_v<Counts, Array>>>
  Event run(const Counts &threads, const ArgumentList &arguments = {}) const {
    return launch_indirect(emc_kernel_run_indirect, threads, arguments);
  }
  template <class Counts, class = std::enable_if_t<std::is_same_v<Counts, Array>>>
  Event dispatch(const Counts &workgroups, const ArgumentList &arguments = {}) const {
    return launch_indirect(emc_kernel_dispatch_indirect, workgroups, arguments);
  }

 private:
  template <class Function>
  Event launch(Function function, Grid grid, const ArgumentList &arguments) const {
    return Event(detail::get<emc_event>(function, handle(), grid.x, grid.y, grid.z, arguments.data(), arguments.size()));
  }
  template <class Function>
  Event launch_indirect(Function function, const Array &counts, const ArgumentList &arguments) const {
    return Event(detail::get<emc_event>(function, handle(), counts.handle(), arguments.data(), arguments.size()));
  }
};

/// A source with many entry points, read and checked once. Its options hold for each of its kernels.
class Module : public detail::Owner<emc_module, emc_module_free> {
 public:
  using Owner::Owner;
  Module() = default;
  Module(const Device &device, const Text &source, const KernelOptions &options = {})
      : Owner(detail::compiled<emc_module>(emc_module_create, device.handle(), detail::whole(source), options)) {}
  template <class Path>
  static Module load(const Device &device, const Path &path, const KernelOptions &options = {}) {
    return Module(detail::compiled<emc_module>(emc_module_load, device.handle(), detail::file_name(path).c_str(), options));
  }

  std::vector<std::string> entry_points() const { return detail::names(emc_module_entry_points, handle()); }
  /// `constants` add to the module's. `name` is by default the entry point's.
  Kernel kernel(const Text &entry_point = {}, const std::map<std::string, double> &constants = {},
                const Text &name = {}) const {
    const KernelOptions options{{}, name, {}, constants, {}};
    const char *entry = entry_point.empty() ? nullptr : entry_point.c_str();
    return Kernel(detail::compiled<emc_kernel>(emc_module_kernel, handle(), entry, options));
  }
};

}  // namespace emc

#endif
