// Devices and their queues: events, recordings and profiles. Include EMCompute.hpp, not this file.

#ifndef EMCOMPUTE_DEVICE_HPP
#define EMCOMPUTE_DEVICE_HPP

#include <cstdint>
#include <string>
#include <vector>

#include "handles.hpp"
#include "text.hpp"

namespace emc {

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
  std::string implementation() const { return detail::get<const char *>(emc_device_implementation, handle()); }
  std::vector<emc_matrix_shape> matrix_shapes() const {
    const emc_matrix_shape *first = nullptr;
    const auto count = detail::get<std::size_t>(emc_device_matrix_shapes, handle(), &first);
    return std::vector<emc_matrix_shape>(first, first + count);
  }
  std::uint64_t limit(const Text &name) const {
    return detail::get<std::uint64_t>(emc_device_limit, handle(), name.c_str());
  }
  bool has_feature(const Text &name) const {
    return detail::get<bool>(emc_device_has_feature, handle(), name.c_str());
  }
  emc_memory memory() const { return detail::get<emc_memory>(emc_device_memory, handle()); }
  void flush() const { check(emc_device_flush(handle())); }
  void synchronize() const { check(emc_device_synchronize(handle())); }
  void trim() const { check(emc_device_trim(handle())); }
  void close() const { check(emc_device_close(handle())); }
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
  /// The names in these lists last as long as the profile.
  std::vector<emc_timing> timings() const { return list(emc_profile_timings); }
  std::vector<emc_transfer> transfers() const { return list(emc_profile_transfers); }
  std::vector<emc_compilation> compilations() const { return list(emc_profile_compilations); }
  std::string table() const { return detail::get<const char *>(emc_profile_table, handle()); }
  void save(const Text &path) const { check(emc_profile_save(handle(), path.c_str())); }

 private:
  template <class Item>
  std::vector<Item> list(emc_status (*get)(emc_profile, const Item **, std::size_t *)) const {
    const Item *first = nullptr;
    const auto count = detail::get<std::size_t>(get, handle(), &first);
    return std::vector<Item>(first, first + count);
  }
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

#endif
