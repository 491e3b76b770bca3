/* compute() on two inputs and one output.
 *
 *   first          one call, for timing from outside
 *   time BYTES     seconds of a small call, of a large one, of a small one after it, and the
 *                  MiB by which the large calls raised the process's peak memory
 *   memory         MiB of growth over 100,000 calls, and over 1,000 create and free cycles */

#include "measure.h"

static const char *source =
    "@group(0) @binding(0) var<storage, read> a: array<f32>;\n"
    "@group(0) @binding(1) var<storage, read> b: array<f32>;\n"
    "@group(0) @binding(2) var<storage, read_write> sum: array<f32>;\n"
    "@compute @workgroup_size(256) fn main(@builtin(global_invocation_id) id: vec3u) {\n"
    "    if id.x < arrayLength(&sum) { sum[id.x] = a[id.x] + b[id.x]; }\n"
    "}\n";

static CKernel kernel = {1, 1, 1, 0, 0};
static float *data[3];
static DataBinder binders[3];
static size_t count;

static void open_device(void) {
  kernel.kernel_code_index =
      register_computing_kernel_code(set_kernel_default_config(&kernel), source, "main");
}

static void fill(size_t bytes) {
  count = bytes / sizeof(float);
  kernel.x = (uint32_t)((count + 255) / 256);
  for (uint32_t k = 0; k < 3; k++) {
    REQUIRE(data[k] = realloc(data[k], bytes));
    for (size_t i = 0; i < count; i++) data[k][i] = (float)((i * 2654435761u >> k) % 100003);
    binders[k] = (DataBinder){k, bytes, (uint8_t **)&data[k]};
  }
}

static void add(void) { REQUIRE(compute(&kernel, &(GroupOfBinders){0, binders, 3}, 1) == 0); }

static void add_and_check(void) {
  add();
  for (size_t i = 0; i < count; i++) REQUIRE(data[2][i] == data[0][i] + data[1][i]);
}

static void cycle(void) {
  free_compute_cache();
  open_device();
  add_and_check();
}

static double growth(void (*work)(void), int times) {
  for (int i = 0; i < times / 5; i++) work();
  double before = memory_mib("VmRSS:");
  for (int i = 0; i < times; i++) work();
  return memory_mib("VmRSS:") - before;
}

static double time_of(size_t bytes, int repeats) {
  fill(bytes);
  add_and_check();
  return median_time(add, repeats);
}

int main(int argc, char **argv) {
  open_device();
  fill(4096);
  add_and_check();
  if (argc == 3 && !strcmp(argv[1], "time")) {
    size_t bytes = strtoull(argv[2], NULL, 10);
    double small = time_of(4096, 5000), before = memory_mib("VmRSS:");
    double large = time_of(bytes, 9);
    double extra = memory_mib("VmHWM:") - before - 3.0 * (double)bytes / (1 << 20);
    printf("%g %g %g %g\n", small, large, time_of(4096, 5000), extra);
  } else if (argc == 2 && !strcmp(argv[1], "memory")) {
    printf("%g ", growth(add, 100000));
    printf("%g\n", growth(cycle, 1000));
  }
  return 0;
}
