/* Lists the adapters, and runs a kernel on the one whose number is given (0 by default). */

#include <stdio.h>

#include "EMCompute.h"

static const char *source =
    "@group(0) @binding(0) var<storage, read_write> x: u32;\n"
    "@compute @workgroup_size(1) fn main() { x *= 7u; }\n";

int main(int argc, char **argv) {
  static const char *const backends[] = {"", "", "vulkan", "opengl", "metal", "dx12"};
  GPUDevices list = get_computing_gpu_infos(EMC_BACKEND_ALL);
  for (uintptr_t i = 0; i < list.len; i++)
    printf("%d: %s (%s)\n", (int)i, list.infos[i].name, backends[list.infos[i].backend]);
  free_gpu_devices_infos(&list);

  GPUComputingConfig config = {EMC_BACKEND_ALL, EMC_POWER_HIGH, EMC_SPEED_DEFAULT,
                               EMC_MEMORY_PREFER_PERFORMANCE, argc > 1 ? atoi(argv[1]) : 0};
  GPUCustomSettings unused = {0};
  CKernel kernel = {1, 1, 1, 0, create_computing_gpu_resources(config, unused)};
  if (kernel.config_index == EMC_INVALID_HANDLE) return 1;
  kernel.kernel_code_index = register_computing_kernel_code(kernel.config_index, source, "main");

  uint32_t x = 6;
  uint8_t *data = (uint8_t *)&x;
  DataBinder binder = {0, sizeof x, &data};
  GroupOfBinders group = {0, &binder, 1};
  if (compute(&kernel, &group, 1) != 0) return 1;
  printf("adapter %d says that 6 * 7 = %u\n", (int)config.gpu_index_in_backend_group, x);
  free_compute_cache();
  return 0;
}
