/* Hosts that are hard on the library. EMCOMPUTE_STRESS multiplies the rounds. */

#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "../capi/check.h"

static const char *source =
    "@group(0) @binding(0) var<storage, read_write> y: array<i32>;\n"
    "@group(0) @binding(1) var<uniform> a: i32;\n"
    "@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {\n"
    "    if id.x < arrayLength(&y) { y[id.x] += a; }\n"
    "}\n";

static int rounds(int usual) {
  const char *factor = getenv("EMCOMPUTE_STRESS");
  return usual * (factor ? atoi(factor) : 1);
}

static emc_device devices[4];
static emc_kernel kernels[4];
static int device_count;

static void open_devices(int count, uint64_t memory_limit) {
  const emc_device_options options = {.size = sizeof options, .memory_limit = memory_limit};
  for (device_count = 0; device_count < count; device_count++) {
    OK(emc_device_create(&options, &devices[device_count]));
    OK(emc_kernel_create(devices[device_count], source, NULL, &kernels[device_count]));
  }
}

/* Allocates, launches, computes, reads and frees. Running out of memory just skips a round. */
static void *churn(void *seed) {
  const int own = (int)(intptr_t)seed, which = own % device_count;
  static const int64_t sizes[] = {1, 100, 5000, 300000};
  int32_t *host = malloc(300000 * sizeof *host);
  for (int round = 0; round < rounds(12); round++) {
    const int64_t size = sizes[(round + own) % 4];
    emc_array y, doubled = NULL;
    emc_status status = emc_array_create(devices[which], EMC_INT32, &size, 1, NULL, 0, &y);
    if (status == EMC_ERROR_OUT_OF_MEMORY) continue;
    OK(status);
    emc_argument arguments[] = {emc_argument_array("y", y), emc_argument_integer("a", own + round)};
    for (int i = 0; i < 3; i++) OK(emc_kernel_run(kernels[which], (uint64_t)size, 1, 1, arguments, 2, NULL));
    status = emc_array_evaluate("y * 2", arguments, 1, &doubled, 1);
    OK(emc_array_free(y));
    if (status == EMC_ERROR_OUT_OF_MEMORY) continue;
    OK(status);
    OK(emc_array_read(doubled, host, (size_t)size * sizeof *host));
    for (int64_t i = 0; i < size; i++) CHECK(host[i] == 6 * (own + round));
    OK(emc_array_free(doubled));
    if (round % 5 == own) OK(emc_device_trim(devices[which]));
  }
  free(host);
  return NULL;
}

static void in_threads(int count, void *(*work)(void *)) {
  pthread_t threads[16];
  pthread_attr_t small;
  CHECK(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 256 << 10) == 0);
  for (intptr_t i = 0; i < count; i++) CHECK(!pthread_create(&threads[i], &small, work, (void *)i));
  for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
  for (int i = 0; i < device_count; i++) {
    emc_memory memory;
    CHECK(!emc_device_memory(devices[i], &memory) && memory.in_use == 0);
  }
}

CASE(sixteen_threads_on_one_device) {
  open_devices(1, 0);
  in_threads(16, churn);
}

CASE(sixteen_threads_on_several_devices) {
  open_devices(4, 0);
  in_threads(16, churn);
}

CASE(threads_running_out_of_memory) {
  open_devices(1, 3 << 20);
  in_threads(8, churn);
}

static volatile sig_atomic_t interrupts;
static void count_interrupt(int number) { (void)number, interrupts++; }
static void send_interrupt(int number) { (void)number, kill(getpid(), SIGINT); }

CASE(a_storm_of_sigint) {
  signal(SIGINT, count_interrupt);
  signal(SIGALRM, send_interrupt);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
  open_devices(1, 0);
  churn(NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
  CHECK(interrupts > 10);
}

/* A launch either has its right result, or fails for want of its index and changes nothing. */
static void *compute_or_free(void *seed) {
  int32_t *y = calloc(400000, sizeof *y), a = 1, expected = 0;
  uint8_t *data[] = {(uint8_t *)y, (uint8_t *)&a};
  DataBinder binders[] = {{0, 400000 * sizeof *y, &data[0]}, {1, sizeof a, &data[1]}};
  for (int round = 0; round < rounds(10); round++) {
    CKernel kernel = {400000 / 64, 1, 1, 0, 0};
    kernel.kernel_code_index = register_computing_kernel_code(set_kernel_default_config(&kernel), source, "main");
    if (seed == NULL) free_compute_cache();
    const int32_t status = compute(&kernel, &(GroupOfBinders){0, binders, 2}, 1);
    CHECK(status == 0 || (status == EMC_ERROR_ARGUMENT && strstr(emc_last_error(), "index")));
    expected += status == 0;
    CHECK(y[0] == expected && y[399999] == expected);
  }
  free(y);
  return NULL;
}

CASE(freeing_the_cache_during_launches) { in_threads(4, compute_or_free); }
