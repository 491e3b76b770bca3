/* Host memory whose items must suit the binding's stride. It is compiled as C and as C++. */

#include "check.h"

#define BAD(call, text) FAILS(call, EMC_ERROR_ARGUMENT, text)
#define MAIN "@compute @workgroup_size(2) fn main(@builtin(global_invocation_id) id: vec3u)"
#define BINDING "@group(0) @binding(0) var<storage, read_write> p: "

typedef struct { float position[3], velocity[3]; } Tight;
typedef struct { float position[4], velocity[4]; } Padded;
static const char *const bodies = "struct P { position: vec3f, velocity: vec3f } " BINDING "array<P>;"
                                  MAIN "{ p[id.x].position += p[id.x].velocity; }";
static const char *const points = BINDING "array<vec3f>;" MAIN "{ if id.x < arrayLength(&p) { p[id.x] += 1; } }";

static emc_kernel compile(const char *source) {
  emc_device device;
  emc_kernel kernel;
  OK(emc_device_default(&device));
  OK(emc_kernel_create(device, source, NULL, &kernel));
  return kernel;
}

static emc_status launch(emc_kernel kernel, uint64_t threads, emc_argument argument) {
  return emc_kernel_run(kernel, threads, 1, 1, &argument, 1, NULL);
}

static void structs(void) {
  const emc_kernel kernel = compile(bodies);
  const char *reason = "stride is 32 bytes, but got structs of 24";
  static Tight tight[4];
  static struct { Padded each[4]; } whole;
  BAD(launch(kernel, 4, emc_argument_memory("p", tight, sizeof tight)), reason);
  BAD(launch(kernel, 4, emc_argument_memory(NULL, &tight[0], sizeof tight)), reason);
  BAD(launch(kernel, 4, emc_argument_value("p", tight, sizeof tight)), reason);
  BAD(launch(kernel, 4, emc_argument_memory("p", &tight, sizeof tight)), "4 elements of 24");
  BAD(launch(kernel, 4, emc_argument_memory_items("p", tight, 4, sizeof *tight, EMC_RAW)), reason);
  BAD(launch(kernel, 4, emc_argument_value_items("p", whole.each, 4, sizeof(Padded), EMC_RAW)), "read-only");
  FAILS(launch(kernel, 4, emc_argument_memory_items("p", tight, SIZE_MAX / 8 + 2, 32, EMC_RAW)), EMC_ERROR_LIMIT, "more than any");
  BAD(launch(kernel, 4, emc_argument_memory_items("p", tight, 4, 0, EMC_RAW)), "no items of 0 bytes");

  whole.each[3].velocity[2] = 1;
  OK(launch(kernel, 4, emc_argument_memory("p", whole.each, sizeof whole)));
  OK(launch(kernel, 4, emc_argument_memory("p", &whole, sizeof whole)));
  OK(launch(kernel, 4, emc_argument_memory("p", (void *)&whole, sizeof whole)));
  OK(launch(kernel, 4, emc_argument_memory("p", (uint32_t *)(void *)&whole, sizeof whole)));
  OK(launch(kernel, 4, emc_argument_memory_items("p", whole.each, 4, sizeof(Padded), EMC_RAW)));
  CHECK(whole.each[3].position[2] == 5);
}

static void flat_floats(void) {
  const emc_kernel kernel = compile(points);
  static float flat[24], rows[6][4], tight[8][3];
  static double wide[12];
  const char *reason = "may be 8 elements of 12 without their padding";
  const emc_argument argument = emc_argument_memory("p", flat, sizeof flat);
  BAD(launch(kernel, 8, argument), reason);
  BAD(launch(kernel, 1, argument), reason);
  BAD(emc_kernel_dispatch(kernel, 4, 1, 1, &argument, 1, NULL), reason);
  BAD(launch(kernel, 8, emc_argument_memory_items("p", flat, 24, sizeof *flat, EMC_FLOAT32)), reason);
  BAD(launch(kernel, 8, emc_argument_memory("p", tight, sizeof tight)), "got structs of 12");
  BAD(launch(kernel, 6, emc_argument_memory("p", wide, sizeof wide)), "got float64; pass float32");
  CHECK(flat[0] == 0);

  /* A thread for each four floats, or a length that only fours divide, shows the padding. */
  OK(launch(kernel, 6, argument));
  OK(emc_kernel_dispatch(kernel, 3, 1, 1, &argument, 1, NULL));
  OK(launch(kernel, 99, emc_argument_memory("p", flat + 8, 16 * sizeof *flat)));
  OK(launch(kernel, 8, emc_argument_memory("p", rows, sizeof rows)));
  OK(launch(kernel, 8, emc_argument_memory_items("p", flat, 6, 4 * sizeof *flat, EMC_RAW)));
  CHECK(flat[0] == 3 && flat[22] == 4 && flat[23] == 0 && rows[5][2] == 1);
}

static void raw_memory(void) {
  const emc_kernel kernel = compile(BINDING "array<u32>;" MAIN "{ p[0] = 0x3f800000u; }");
  static struct { uint8_t red, green, blue; } pixels[4];
  float bits[2] = {0, 0};
  float *next = bits;
  OK(launch(kernel, 1, emc_argument_memory("p", pixels, sizeof pixels)));
  OK(launch(kernel, 1, emc_argument_memory("p", next++, sizeof bits)));
  CHECK(pixels[1].red == 0x3f && bits[0] == 1 && next == bits + 1);
  BAD(launch(kernel, 1, emc_argument_value("p", NULL, 4)), "is NULL");
  BAD(launch(kernel, 1, emc_argument_memory("p", 0, 4)), "is NULL");
#ifndef __cplusplus
  OK(launch(kernel, 1, emc_argument_memory("p", &(Tight){{1, 2, 3}, {4, 5, 6}}, sizeof(Tight))));
  emc_argument (*function)(const char *, void *, size_t) = emc_argument_memory;
  OK(launch(kernel, 1, function("p", bits, sizeof bits)));
#endif
}

static void operands(void) {
  const float half = 0.5f;
  const int32_t two = 2;
  const int64_t count = 4;
  float found[4];
  emc_device device;
  emc_array x, sum;
  OK(emc_device_default(&device));
  OK(emc_array_create(device, EMC_FLOAT32, &count, 1, NULL, 0, &x));
  emc_argument pair[] = {emc_argument_array(NULL, x), emc_argument_value(NULL, &half, sizeof half)};
  OK(emc_array_apply("add", pair, 2, &sum, 1));
  CHECK(!emc_array_read(sum, found, sizeof found) && found[0] == half && found[3] == half);
  pair[1] = emc_argument_value(NULL, &two, sizeof two);
  BAD(emc_array_apply("add", pair, 2, &sum, 1), "needs the dtype");
  pair[1] = emc_argument_value_items(NULL, &two, 1, sizeof two, EMC_INT32);
  OK(emc_array_apply("add", pair, 2, &sum, 1));
}

CASE(items) {
  operands();
  structs();
  flat_floats();
  raw_memory();
}
