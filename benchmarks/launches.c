/* Seconds for each of 2,000 small launches on resident arrays: one by one, and replayed. */

#include "measure.h"

enum { N = 1024, LAUNCHES = 2000, REPEATS = 20 };

static const char *source =
    "@group(0) @binding(0) var<storage, read> x: array<f32>;\n"
    "@group(0) @binding(1) var<storage, read_write> y: array<f32>;\n"
    "@group(0) @binding(2) var<uniform> a: f32;\n"
    "@compute @workgroup_size(256) fn main(@builtin(global_invocation_id) id: vec3u) {\n"
    "    if id.x < arrayLength(&y) { y[id.x] += a * x[id.x]; }\n"
    "}\n";

static emc_device device;
static emc_kernel kernel;
static emc_recording recording;
static emc_argument arguments[3];
static int rounds;

static void launch_all(void) {
  for (int i = 0; i < LAUNCHES; i++) REQUIRE(!emc_kernel_run(kernel, N, 1, 1, arguments, 3, NULL));
}

static void eager(void) {
  launch_all();
  REQUIRE(!emc_device_synchronize(device) && ++rounds);
}

static void replayed(void) {
  REQUIRE(!emc_recording_replay(recording, 1, NULL));
  REQUIRE(!emc_device_synchronize(device) && ++rounds);
}

int main(void) {
  static float values[N];
  const int64_t shape = N;
  emc_array x, y;
  for (int i = 0; i < N; i++) values[i] = (float)(i % 7);
  REQUIRE(!emc_device_create(NULL, &device) && !emc_kernel_create(device, source, NULL, &kernel));
  REQUIRE(!emc_array_create(device, EMC_FLOAT32, &shape, 1, values, sizeof values, &x));
  REQUIRE(!emc_array_create(device, EMC_FLOAT32, &shape, 1, NULL, 0, &y));
  arguments[0] = emc_argument_array("x", x);
  arguments[1] = emc_argument_array("y", y);
  arguments[2] = emc_argument_number("a", 2);
  REQUIRE(!emc_recording_begin(&recording));
  launch_all();
  REQUIRE(!emc_recording_end(recording));

  double one_by_one = median_time(eager, REPEATS), together = median_time(replayed, REPEATS);
  REQUIRE(!emc_array_read(y, values, sizeof values));
  for (int i = 0; i < N; i++) REQUIRE(values[i] == (float)(i % 7 * 2 * LAUNCHES * rounds));
  printf("%g %g\n", one_by_one / LAUNCHES, together / LAUNCHES);
  return 0;
}
