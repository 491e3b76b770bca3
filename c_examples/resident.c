/* Keeps data on the GPU: one upload, a recorded step replayed a thousand times, one download. */

#include <stdio.h>

#include "EMCompute.h"

#define N 4096
#define TRY(call)                                \
  if ((call) != EMC_SUCCESS) {                   \
    fprintf(stderr, "%s\n", emc_last_error());   \
    return 1;                                    \
  }

static const char *source =
    "@group(0) @binding(0) var<storage, read> x: array<f32>;\n"
    "@group(0) @binding(1) var<storage, read_write> y: array<f32>;\n"
    "@group(0) @binding(2) var<uniform> a: f32;\n"
    "@compute @workgroup_size(256) fn saxpy(@builtin(global_invocation_id) id: vec3u) {\n"
    "    if id.x < arrayLength(&y) { y[id.x] += a * x[id.x]; }\n"
    "}\n";

int main(void) {
  static float values[N];
  for (int i = 0; i < N; i++) values[i] = (float)i;

  const int64_t shape[] = {N};
  emc_device device;
  emc_array x, y;
  emc_kernel saxpy;
  TRY(emc_device_create(NULL, &device));
  TRY(emc_array_create(device, EMC_FLOAT32, shape, 1, values, sizeof values, &x));
  TRY(emc_array_create(device, EMC_FLOAT32, shape, 1, NULL, 0, &y));
  TRY(emc_kernel_create(device, source, NULL, &saxpy));

  emc_argument arguments[] = {emc_argument_array("x", x), emc_argument_array("y", y),
                              emc_argument_number("a", 0.5)};
  emc_recording step;
  TRY(emc_recording_begin(&step));
  TRY(emc_kernel_run(saxpy, N, 1, 1, arguments, 3, NULL));
  TRY(emc_recording_end(step));
  TRY(emc_recording_replay(step, 1000, NULL));

  TRY(emc_array_read(y, values, sizeof values));
  printf("after 1000 steps, y[%d] = %.0f\n", N - 1, values[N - 1]);

  TRY(emc_recording_free(step));
  TRY(emc_kernel_free(saxpy));
  TRY(emc_array_free(x));
  TRY(emc_array_free(y));
  TRY(emc_device_free(device));
  return 0;
}
