/* The emc_ functions, as a C program uses and misuses them. */

#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <time.h>

#include "check.h"

#define BAD(call, text) FAILS(call, EMC_ERROR_ARGUMENT, text)

static const char *source =
    "@group(0) @binding(0) var<storage, read> x: array<{{T}}>;\n"
    "@group(0) @binding(1) var<storage, read_write> y: array<{{T}}>;\n"
    "@group(0) @binding(2) var<uniform> a: {{T}};\n"
    "override width: u32;\n"
    "@compute @workgroup_size(width) fn axpy(@builtin(global_invocation_id) id: vec3u) {\n"
    "    if id.x < arrayLength(&y) { y[id.x] += a * x[id.x]; }\n"
    "}\n";

static const int32_t values[6] = {1, 2, 3, 4, 5, 6};
static const int64_t shape[2] = {2, 3};
static emc_device device;
static emc_array x, y;
static emc_kernel kernel;
static emc_argument arguments[3];

static void set_up(void) {
  const emc_template type = {"T", "i32"};
  const emc_constant width = {"width", 4};
  const emc_kernel_options options = {.size = sizeof options, .templates = &type, .template_count = 1,
                                      .constants = &width, .constant_count = 1};
  OK(emc_device_create(NULL, &device));
  OK(emc_array_create(device, EMC_INT32, shape, 2, values, sizeof values, &x));
  OK(emc_array_create(device, EMC_INT32, shape, 2, NULL, 0, &y));
  OK(emc_kernel_create(device, source, &options, &kernel));
  arguments[0] = emc_argument_array("x", x);
  arguments[1] = emc_argument_array("y", y);
  arguments[2] = emc_argument_number("a", 2);
}

static emc_status step(emc_event *event) { return emc_kernel_run(kernel, 6, 1, 1, arguments, 3, event); }

#define HOLDS(array, ...)                          \
  do {                                             \
    const int32_t wanted[] = {__VA_ARGS__};        \
    int32_t found[sizeof wanted / sizeof *wanted]; \
    OK(emc_array_read(array, found, sizeof found)); \
    CHECK(!memcmp(found, wanted, sizeof found));   \
  } while (0)

CASE(devices) {
  const emc_limit limit = {"max_buffer_size", 4096};
  emc_device_options options = {sizeof options, "0", NULL, &limit, 1, 1024, 1, 0, NULL};
  OK(emc_device_create(&options, &device));
  GPUDeviceInfo info;
  uint64_t value;
  bool has;
  emc_memory memory;
  OK(emc_device_info(device, &info));
  CHECK(!strcmp(info.name, get_computing_gpu_infos(all).infos[0].name));
  CHECK(!emc_device_limit(device, "max_buffer_size", &value) && value == 4096);
  CHECK(!emc_device_limit(device, "max_bind_groups", &value) && value == 4);
  CHECK(!emc_device_has_feature(device, "shader-f16", &has) && has);
  BAD(emc_device_limit(device, "max_speed", &value), "no limit 'max_speed'");
  const int64_t sizes[] = {768, 5000};
  OK(emc_array_create(device, EMC_RAW, sizes, 1, NULL, 0, &x));
  FAILS(emc_array_create(device, EMC_RAW, sizes, 1, NULL, 0, &y), EMC_ERROR_OUT_OF_MEMORY, "768");
  FAILS(emc_array_create(device, EMC_RAW, sizes + 1, 1, NULL, 0, &y), EMC_ERROR_LIMIT, "5,000");
  OK(emc_array_free(x));
  CHECK(!emc_device_memory(device, &memory) && memory.cached == 768 && memory.in_use == 0);
  OK(emc_device_trim(device));
  CHECK(!emc_device_memory(device, &memory) && memory.cached == 0 && memory.peak == 768);
  OK(emc_device_close(device));
  FAILS(emc_device_flush(device), EMC_ERROR_DEVICE_LOST, "closed");
}

CASE(options_can_grow) {
  struct {
    emc_device_options known;
    uint64_t later;
  } newer = {{.size = sizeof newer}, 0};
  emc_device_options older = {.size = 16, .backend = "not read"};
  OK(emc_device_create(&older, &device));
  OK(emc_device_create(&newer.known, &device));
  newer.later = 1;
  FAILS(emc_device_create(&newer.known, &device), EMC_ERROR_UNSUPPORTED, "does not know");
  older.size = 0;
  BAD(emc_device_create(&older, &device), "sizeof(emc_device_options)");
}

CASE(views) {
  set_up();
  emc_array view, row;
  emc_layout layout;
  OK(emc_array_permute(x, (int32_t[]){1, 0}, 2, &view));
  HOLDS(view, 1, 4, 2, 5, 3, 6);
  OK(emc_array_layout(view, &layout));
  CHECK(layout.dtype == EMC_INT32 && layout.rank == 2 && layout.shape[0] == 3);
  CHECK(layout.strides[1] == 12 && layout.bytes == 24);
  BAD(emc_array_reshape(view, (int64_t[]){6}, 1, &row), "without a copy");
  OK(emc_array_slice(x, -1, 2, -1, -2, &view));
  HOLDS(view, 3, 1, 6, 4);
  OK(emc_array_fill(view, &values[5], 4));
  OK(emc_array_select(x, 0, 1, &row));
  OK(emc_array_free(x)); /* Its views stay. */
  OK(emc_array_copy(y, row));
  HOLDS(y, 6, 5, 6, 6, 5, 6);
  OK(emc_array_write(row, values, 12));
  OK(emc_array_broadcast(row, shape, 2, &view));
  HOLDS(view, 1, 2, 3, 1, 2, 3);
  BAD(emc_array_write(view, values, 24), "broadcast view");
  OK(emc_array_view(row, EMC_UINT16, &view));
  CHECK(!emc_array_layout(view, &layout) && layout.shape[0] == 6);
  emc_device other;
  OK(emc_device_default(&other));
  OK(emc_array_clone(row, other, &view));
  HOLDS(view, 1, 2, 3);
  BAD(emc_array_copy(row, view), "different Devices");
}

CASE(launches_and_events) {
  set_up();
  emc_event event;
  uint32_t size[3];
  bool done = false;
  CHECK(!emc_kernel_workgroup_size(kernel, size) && size[0] == 4 && size[2] == 1);
  OK(step(&event));
  while (!done) OK(emc_event_done(event, &done));
  OK(emc_event_wait(event, 0));
  int32_t host[6] = {0}, a = -1;
  emc_argument mixed[] = {emc_argument_array(NULL, y), emc_argument_value("a", &a, 4),
                          emc_argument_memory("y", host, sizeof host)};
  OK(emc_kernel_dispatch(kernel, 2, 1, 1, mixed, 3, NULL));
  CHECK(host[0] == -2 && host[5] == -12);
}

CASE(repeated_arguments_are_read_afresh) {
  set_up();
  char first[] = "x", second[] = "y";
  arguments[0].name = first, arguments[1].name = second;
  OK(step(NULL));
  OK(step(NULL));
  first[0] = 'y', second[0] = 'x';
  OK(step(NULL));
  HOLDS(x, 9, 18, 27, 36, 45, 54);
  OK(emc_array_free(x));
  BAD(step(NULL), "has been freed");
}

CASE(asynchronous_reads) {
  set_up();
  int32_t first[6] = {0}, second[6] = {0}, never[6] = {0};
  emc_event event, dropped;
  OK(step(NULL));
  OK(emc_array_read_async(y, first, sizeof first, &event));
  OK(step(NULL));
  OK(emc_array_read_async(y, second, sizeof second, NULL));
  OK(emc_array_read_async(y, never, sizeof never, &dropped));
  OK(step(NULL));
  OK(emc_event_free(dropped));
  OK(emc_event_wait(event, -1));
  CHECK(first[5] == 12);
  OK(emc_device_synchronize(device));
  CHECK(second[5] == 24 && never[5] == 0);
}

static void *read_and_synchronize(void *unused) {
  for (int i = 0; i < 100; i++) {
    int32_t found[6] = {0};
    OK(emc_array_read_async(x, found, sizeof found, NULL));
    OK(emc_device_synchronize(device));
    CHECK(found[5] == 6);
  }
  return unused;
}

CASE(synchronizing_completes_a_read_that_another_thread_is_completing) {
  set_up();
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) CHECK(!pthread_create(&threads[i], NULL, read_and_synchronize, NULL));
  for (int i = 0; i < 4; i++) CHECK(!pthread_join(threads[i], NULL));
}

static void *fail_and_synchronize(void *unused) {
  emc_kernel failing;
  OK(emc_kernel_create(device,
                       "@group(0) @binding(0) var<storage, read_write> y: array<i32>;"
                       "@compute @workgroup_size(1) fn main() { assert(y[0] == 1); }",
                       NULL, &failing));
  OK(emc_kernel_run(failing, 1, 1, 1, &arguments[1], 1, NULL));
  FAILS(emc_device_synchronize(device), EMC_ERROR_ASSERTION, "assert");
  OK(emc_device_synchronize(device));
  return unused;
}

CASE(a_read_that_another_threads_fault_cancels_is_an_error) {
  set_up();
  int32_t found[6] = {0};
  pthread_t thread;
  OK(emc_array_read_async(x, found, sizeof found, NULL));
  CHECK(!pthread_create(&thread, NULL, fail_and_synchronize, NULL) && !pthread_join(thread, NULL));
  FAILS(emc_device_synchronize(device), EMC_ERROR_ASSERTION, "assert");
  OK(emc_device_synchronize(device));
}

CASE(recordings_and_profiles) {
  set_up();
  emc_recording recording, inner;
  emc_profile profile;
  int32_t host[6];
  OK(emc_recording_begin(&recording));
  OK(step(NULL));
  BAD(emc_array_read(y, host, sizeof host), "cannot be recorded");
  BAD(emc_recording_begin(&inner), "another record");
  BAD(emc_recording_replay(recording, 1, NULL), "still being made");
  OK(emc_recording_end(recording));
  BAD(emc_recording_end(recording), "not making");
  OK(emc_array_free(x));
  OK(emc_kernel_free(kernel));
  const emc_timing *timings;
  const char *table;
  size_t count;
  OK(emc_profile_begin(&profile));
  OK(emc_recording_replay(recording, 5, NULL));
  BAD(emc_profile_table(profile, &table), "after it has ended");
  OK(emc_profile_end(profile));
  OK(emc_profile_timings(profile, &timings, &count));
  CHECK(count == 5 && !strcmp(timings[4].name, "axpy") && timings[4].start > 0);
  CHECK(!emc_profile_table(profile, &table) && strstr(table, "axpy"));
  BAD(emc_profile_save(profile, "/nonexistent/trace.json"), "cannot write");
  OK(emc_profile_free(profile));
  OK(emc_recording_begin(&inner));
  OK(emc_recording_free(inner)); /* That ends it. */
  HOLDS(y, 10, 20, 30, 40, 50, 60);
}

static emc_recording shared_recording;
static emc_profile shared_profile;

static void *free_both(void *unused) {
  OK(emc_recording_free(shared_recording));
  OK(emc_profile_free(shared_profile));
  return unused;
}

CASE(another_thread_frees_what_is_being_captured) {
  set_up();
  pthread_t thread;
  OK(emc_profile_begin(&shared_profile));
  OK(emc_recording_begin(&shared_recording));
  OK(step(NULL));
  CHECK(!pthread_create(&thread, NULL, free_both, NULL) && !pthread_join(thread, NULL));
  BAD(emc_recording_end(shared_recording), "freed");
  OK(step(NULL));
  HOLDS(y, 2, 4, 6, 8, 10, 12);
  OK(emc_profile_begin(&shared_profile));
  OK(emc_recording_begin(&shared_recording));
}

CASE(handles_to_what_the_old_api_made) {
  CKernel old;
  uintptr_t index = set_kernel_default_config(&old);
  CHECK(0 == register_computing_kernel_code(
                 index, "@group(0) @binding(0) var<storage, read_write> y: i32;"
                        "@compute @workgroup_size(1) fn main() { y += 7; }", "main"));
  OK(emc_device_from_index(index, &device));
  OK(emc_kernel_from_index(index, 0, &kernel));
  free_compute_cache();
  BAD(emc_device_from_index(index, &device), "no device with index 0");
  OK(emc_array_create(device, EMC_INT32, NULL, 0, values, 4, &y));
  arguments[0] = emc_argument_array("y", y);
  OK(emc_kernel_run(kernel, 1, 1, 1, arguments, 1, NULL));
  HOLDS(y, 8);
}

CASE(bad_calls_change_nothing) {
  set_up();
  emc_array view = NULL, gone;
  int32_t host[7] = {0};
  OK(emc_array_select(x, 0, 0, &gone));
  OK(emc_array_free(gone));
  OK(emc_array_select(x, 0, 0, &view));
  BAD(emc_array_free(gone), "has been freed");
  BAD(emc_array_read(gone, host, 12), "has been freed");
  BAD(emc_array_read(NULL, host, 12), "emc_array is NULL");
  BAD(emc_array_free((emc_array)kernel), "an emc_kernel was given in place of an emc_array");
  BAD(emc_array_read((emc_array)host, host, 12), "never made");
  CHECK(!emc_array_free(NULL) && !emc_device_free(NULL) && !emc_kernel_free(NULL));
  CHECK(!emc_event_free(NULL) && !emc_recording_free(NULL) && !emc_profile_free(NULL));
  view = NULL;
  BAD(emc_array_read(x, host, 28), "size is 28 bytes, but the array has 24");
  BAD(emc_array_write(x, host, 20), "size is 20 bytes");
  BAD(emc_array_write(x, NULL, 24), "data is NULL");
  BAD(emc_array_fill(x, host, 8), "an element has 4");
  BAD(emc_array_slice(x, 1, 0, 4, 1, &view), "does not lie in axis 1");
  BAD(emc_array_slice(x, 1, 0, 1, 0, &view), "by 0");
  BAD(emc_array_slice(x, 2, 0, 1, 1, &view), "axis 2 is out of range");
  BAD(emc_array_select(x, 0, 2, &view), "index 2 is out of range");
  BAD(emc_array_select(x, 0, 0, NULL), "result is NULL");
  BAD(emc_array_view(x, (emc_dtype)99, &view), "99 is no emc_dtype");
  BAD(emc_array_create(device, EMC_INT8, shape, 2, host, 5, &view), "the array has 6");
  BAD(emc_array_create(device, EMC_INT8, NULL, 2, NULL, 0, &view), "shape is NULL");
  FAILS(emc_kernel_create(device, "fn {", NULL, &kernel), EMC_ERROR_COMPILE, "1:4");
  const double wide = 2;
  const emc_argument wrong[] = {emc_argument_number("a", 1.5), emc_argument_value("a", &wide, 8),
                                emc_argument_number("b", 1),   emc_argument_number("y", 1),
                                emc_argument_number(NULL, 1),  emc_argument_array("a", gone),
                                {.name = "a"}};
  const char *messages[] = {"not a whole number", "no room for 8 bytes", "declares no 'b'",
                            "given twice", "no name comes after", "has been freed", "0 is no emc_"};
  for (int i = 0; i < 7; i++) {
    arguments[2] = wrong[i];
    BAD(step(NULL), messages[i]);
  }
  CHECK(view == NULL && host[0] == 0);
  HOLDS(x, 1, 2, 3, 4, 5, 6);
  HOLDS(y, 0, 0, 0, 0, 0, 0);
}

CASE(indexing_sorting_and_random_numbers) {
  set_up();
  emc_array mask, state, results[2];
  const int64_t columns[] = {2, 0, 2};
  emc_argument a[4] = {emc_argument_array(NULL, x), emc_argument_text(NULL, "::-1"),
                       emc_argument_integers(NULL, columns, 3), emc_argument_integer(NULL, 10)};
  OK(emc_array_apply("getitem", a, 3, results, 1));
  HOLDS(results[0], 6, 4, 6, 3, 1, 3);
  FAILS(emc_array_apply("add.at", a, 4, results, 1), EMC_ERROR_ARGUMENT, "gives 0 result(s)");
  OK(emc_array_apply("add.at", a, 4, NULL, 0));
  HOLDS(x, 11, 2, 23, 14, 5, 26);
  a[1] = emc_argument_text(NULL, "1:2:3:4");
  FAILS(emc_array_apply("getitem", a, 2, results, 1), EMC_ERROR_ARGUMENT, "is no slice");
  a[1] = emc_argument_integer(NULL, 20);
  OK(emc_array_apply("greater", a, 2, &mask, 1));
  a[1] = emc_argument_array(NULL, mask), a[2] = emc_argument_integer(NULL, 0);
  OK(emc_array_apply("setitem", a, 3, NULL, 0));
  a[1] = emc_argument_integer(NULL, 2);
  OK(emc_array_apply("topk", a, 2, results, 2));
  HOLDS(results[0], 11, 2, 14, 5);
  OK(emc_array_apply("split", a, 2, results, 2));
  HOLDS(results[1], 14, 5, 0);

  a[0] = emc_argument_integer(NULL, 3), a[1] = emc_argument_array("like", x);
  FAILS(emc_array_apply("eye", a, 1, results, 1), EMC_ERROR_ARGUMENT, "give an array as `like`");
  a[2] = emc_argument_text("dtype", "int32");
  OK(emc_array_apply("eye", a, 3, results, 1));
  HOLDS(results[0], 1, 0, 0, 0, 1, 0, 0, 0, 1);
  a[0] = emc_argument_integer(NULL, 0);
  OK(emc_array_apply("random.state", a, 2, &state, 1));
  a[0] = emc_argument_array(NULL, state), a[1] = emc_argument_integer(NULL, 1 << 24);
  a[2] = emc_argument_integer("size", 2), a[3] = emc_argument_text("dtype", "int32");
  OK(emc_array_apply("random.integers", a, 4, results, 1));
  HOLDS(results[0], 0xE169C5, 0x9B00DB); /* From Philox's published block for zeros. */
  a[0] = emc_argument_array(NULL, x);
  FAILS(emc_array_apply("random.random", a, 1, results, 1), EMC_ERROR_ARGUMENT, "four uint32");
}

CASE(numbers_alone_and_functions_that_write) {
  set_up();
  emc_array result;
  const int64_t places[] = {0, 5};
  double root;
  emc_argument a[] = {emc_argument_number(NULL, 2), emc_argument_integers(NULL, places, 2),
                      emc_argument_integer(NULL, 9)};
  OK(emc_array_apply("sqrt", a, 1, &result, 1));
  OK(emc_array_read(result, &root, sizeof root));
  CHECK(root == 1.4142135623730951);
  a[0] = emc_argument_array(NULL, x);
  FAILS(emc_array_apply("put", a, 3, &result, 1), EMC_ERROR_ARGUMENT, "gives 0 result");
  HOLDS(x, 1, 2, 3, 4, 5, 6);
  OK(emc_array_apply("put", a, 3, NULL, 0));
  HOLDS(x, 9, 2, 3, 4, 5, 9);
  OK(emc_array_apply("copyto", (emc_argument[]){emc_argument_array(NULL, y), a[0]}, 2, NULL, 0));
  HOLDS(y, 9, 2, 3, 4, 5, 9);
}

CASE(operations) {
  set_up();
  emc_array results[2];
  const int64_t widths[] = {0, 0, 1, 0}, rows[] = {1, 1};
  emc_argument a[] = {emc_argument_array(NULL, x), emc_argument_integer(NULL, 10),
                      emc_argument_array("out", y)};
  OK(emc_array_apply("multiply", a, 3, NULL, 0));
  HOLDS(y, 10, 20, 30, 40, 50, 60);
  a[1] = emc_argument_array(NULL, y), a[2] = emc_argument_integer("axis", 1);
  OK(emc_array_apply("concat", a, 3, results, 1));
  HOLDS(results[0], 1, 2, 3, 10, 20, 30, 4, 5, 6, 40, 50, 60);
  a[1] = emc_argument_integers(NULL, rows, 2);
  OK(emc_array_apply("take", a, 3, results, 1));
  HOLDS(results[0], 2, 2, 5, 5);
  a[1] = emc_argument_integers(NULL, widths, 4);
  OK(emc_array_apply("pad", a, 2, results, 1));
  HOLDS(results[0], 0, 1, 2, 3, 0, 4, 5, 6);
  arguments[2] = emc_argument_integer("a", -3);
  OK(emc_array_evaluate("relu(x * a + 10), sum(y // 7, axis=0, dtype='int32')", arguments, 3, results, 2));
  HOLDS(results[0], 7, 4, 1, 0, 0, 0);
  HOLDS(results[1], 6, 9, 12);

  emc_array gradients[3];
  OK(emc_array_permute(x, (int32_t[]){1, 0}, 2, &a[1].array));
  a[1] = emc_argument_array(NULL, a[1].array);
  OK(emc_array_apply("matmul", a, 2, results, 1));
  HOLDS(results[0], 14, 32, 32, 77);
  emc_argument layer[] = {emc_argument_array(NULL, results[0]), a[0], a[1]};
  OK(emc_array_apply("dense_backward", layer, 3, gradients, 3));
  HOLDS(gradients[1], 142, 340, 188, 449, 234, 558);
  const int64_t image[] = {1, 1, 2, 3}, window[] = {2, 1};
  OK(emc_array_reshape(x, image, 4, &layer[0].array));
  layer[1] = emc_argument_integers("kernel_size", window, 2);
  OK(emc_array_apply("max_pool2d", layer, 2, results, 1));
  HOLDS(results[0], 4, 5, 6);
  layer[1] = layer[0];
  OK(emc_array_apply("conv2d", layer, 2, results, 1));
  HOLDS(results[0], 91);

  BAD(emc_array_apply("system", a, 1, results, 1), "no operation 'system'");
  BAD(emc_array_apply("add", a, 1, results, 1), "add: missing");
  BAD(emc_array_apply("abs", a, 1, results, 2), "1 result");
  BAD(emc_array_apply("abs", a, 1, NULL, 1), "results is NULL");
  BAD(emc_array_evaluate("x + z", arguments, 3, results, 1), "column 5: there is no argument 'z'");
  BAD(emc_array_evaluate("x if x else x", arguments, 3, results, 1), "cannot be in an expression");
  BAD(emc_array_evaluate("x +", arguments, 3, results, 1), "syntax");
}

static emc_event in_flight;

static void submit(uint32_t threads) {
  const int64_t large = 1 << 22;
  set_up();
  OK(emc_array_create(device, EMC_INT32, &large, 1, NULL, 0, &arguments[0].array));
  OK(emc_array_create(device, EMC_INT32, &large, 1, NULL, 0, &arguments[1].array));
  OK(emc_kernel_run(kernel, threads, 1, 1, arguments, 3, &in_flight));
  OK(emc_device_flush(device));
}

CASE(exit_with_live_objects_and_work_in_flight) {
  submit(1 << 17);
  nanosleep(&(struct timespec){0, 12000000}, NULL); /* Into the driver's compiling. */
}

#ifdef _WIN32
#include <windows.h>

static void check_that_work_has_ended(void) {
  bool done = false;
  if (emc_event_done(in_flight, &done) != EMC_SUCCESS || !done) _exit(3);
}

CASE(exit_waits_for_submitted_work) {
  atexit(check_that_work_has_ended);
  submit(1 << 24);
}

CASE(exit_waits_in_the_c_runtime_of_msvc_too) {
  HMODULE runtime = LoadLibraryA("ucrtbase");
  int (*its_atexit)(void (*)(void));
  void (*its_exit)(int);
  *(FARPROC *)&its_atexit = GetProcAddress(runtime, "_crt_atexit");
  *(FARPROC *)&its_exit = GetProcAddress(runtime, "exit");
  its_atexit(check_that_work_has_ended);
  puts("passed"), fflush(stdout);
  submit(1 << 24);
  its_exit(0);
}
#else
/* On Linux, such a handler could only free. */
#endif

#ifdef _WIN32
#else
#include <sys/mman.h>

static long status_field(const char *name) {
  char line[256];
  FILE *file = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, file) && strncmp(line, name, strlen(name))) continue;
  fclose(file);
  return atol(line + strlen(name));
}

/* The BLAS of NumPy would start a thread for each core, with memory that is then pinned. */
CASE(locked_memory_starts_no_idle_threads) {
  if (mlockall(MCL_CURRENT | MCL_FUTURE) != 0) return;
  void *volatile room = malloc(64 << 20); /* A low limit on locked memory leaves nothing to check. */
  if (!room) return;
  free(room);
  OK(emc_array_free(NULL));
  CHECK(status_field("Threads:") == 1);
}
#endif
