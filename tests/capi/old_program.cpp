// Written as for EMCompute 6: C++11, scoped enums, and its own `all` and `none`.

#include "EMCompute.hpp"

static int all = 6, none = 7;

int main() {
  GPUComputingConfig config{GPUComputingBackend::all, GPUPowerSettings::none,
                            GPUSpeedSettings::low_speed, EMC_MEMORY_PREFER_MEMORY, -1};
  uintptr_t device = create_computing_gpu_resources(config, GPUCustomSettings{});
  const char *source =
      "@group(0) @binding(0) var<storage, read_write> x: i32;"
      "@compute @workgroup_size(1) fn main() { x *= 7; }";
  CKernel kernel{1, 1, 1, register_computing_kernel_code(device, source, "main"), device};
  uint8_t *data = reinterpret_cast<uint8_t *>(&all);
  DataBinder binder{0, sizeof all, &data};
  GroupOfBinders group{0, &binder, 1};
  return compute(&kernel, &group, 1) != 0 || all != 6 * none;
}
