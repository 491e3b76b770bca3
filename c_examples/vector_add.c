/* Adds two vectors on the GPU.
 *
 *   cc vector_add.c -o vector_add $(emcompute config --cflags --libs) */

#include <stdio.h>

#include "EMCompute.h"

#define N 1000

static const char *source =
    "@group(0) @binding(0) var<storage, read> a: array<f32>;\n"
    "@group(0) @binding(1) var<storage, read> b: array<f32>;\n"
    "@group(0) @binding(2) var<storage, read_write> sum: array<f32>;\n"
    "@compute @workgroup_size(64)\n"
    "fn main(@builtin(global_invocation_id) id: vec3u) {\n"
    "    if id.x < arrayLength(&sum) { sum[id.x] = a[id.x] + b[id.x]; }\n"
    "}\n";

int main(void) {
  static float a[N], b[N], sum[N];
  for (int i = 0; i < N; i++) {
    a[i] = (float)i;
    b[i] = 2.0f * (float)i;
  }

  CKernel kernel = {.x = (N + 63) / 64, .y = 1, .z = 1};
  uintptr_t device = set_kernel_default_config(&kernel);
  if (device == EMC_INVALID_HANDLE) return 1; /* The reason is already on stderr. */
  kernel.kernel_code_index = register_computing_kernel_code(device, source, "main");

  /* A binder takes the address of a pointer, not the array itself. */
  uint8_t *data[] = {(uint8_t *)a, (uint8_t *)b, (uint8_t *)sum};
  DataBinder binders[] = {
      {0, sizeof a, &data[0]}, {1, sizeof b, &data[1]}, {2, sizeof sum, &data[2]}};
  GroupOfBinders group = {0, binders, 3};
  if (compute(&kernel, &group, 1) != 0) return 1;

  int right = 0;
  for (int i = 0; i < N; i++) right += sum[i] == a[i] + b[i];
  printf("%d of %d sums are right; the last is %g\n", right, N, sum[N - 1]);
  free_compute_cache();
  return right != N;
}
