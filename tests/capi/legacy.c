/* The EMCompute 6 API, as a C program uses and misuses it. */

#define _GNU_SOURCE
#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <unistd.h>
#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <float.h>
#include <windows.h>
#else
#include <sys/mman.h>
#include <sys/wait.h>
#endif

#include "check.h"

static const char *source =
    "@group(0) @binding(0) var<storage, read> x: array<u32>;\n"
    "@group(2) @binding(1) var<storage, read_write> y: array<u32>;\n"
    "@group(2) @binding(3) var<uniform> a: u32;\n"
    "@group(2) @binding(4) var<storage, read_write> unused: array<u32>;\n"
    "@compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) {\n"
    "    y[id.x] += a * x[id.x];\n"
    "}\n";

static const uint32_t x[4] = {1, 2, 3, 4}; /* In read-only memory, so never to be written. */

typedef struct {
  uint32_t y[4], a;
  uint8_t *data[3];
  DataBinder binders[4];
  GroupOfBinders groups[2];
  CKernel kernel;
} Job;

static void prepare(Job *j, CKernel kernel) {
  *j = (Job){{10, 10, 10, 10},
             2,
             {(uint8_t *)x, (uint8_t *)j->y, (uint8_t *)&j->a},
             {{0, 16, &j->data[0]}, {1, 16, &j->data[1]}, {3, 4, &j->data[2]}, {4, 4, &j->data[2]}},
             {{0, &j->binders[0], 1}, {2, &j->binders[1], 2}},
             kernel};
}

static CKernel on(uintptr_t device) {
  CHECK(device != EMC_INVALID_HANDLE);
  return (CKernel){4, 1, 1, register_computing_kernel_code(device, source, "main"), device};
}

static CKernel on_default(void) {
  CKernel kernel;
  return on(set_kernel_default_config(&kernel));
}

static int32_t run(Job *j) { return compute(&j->kernel, j->groups, 2); }

static bool works(CKernel kernel) {
  Job j;
  prepare(&j, kernel);
  return run(&j) == 0 && j.y[0] == 12 && j.y[3] == 18 && j.data[1] == (uint8_t *)j.y;
}

static const GPUComputingConfig plain = {all, none, default_speed, prefer_performance, -1};

CASE(layouts) {
  CHECK(sizeof(GPUComputingConfig) == 24 && sizeof(GPUSpeedCustom) == 144);
  CHECK(offsetof(GPUSpeedCustom, max_buffer_size) == 64 && sizeof(struct GPUMemoryCustom) == 16);
  CHECK(sizeof(GPUCustomSettings) == 160 && sizeof(struct CKernel) == 32);
  CHECK(offsetof(CKernel, config_index) == 24 && offsetof(DataBinder, data) == 16);
  CHECK(sizeof(DataBinder) == 24 && offsetof(GroupOfBinders, datas_len) == 16);
  CHECK(sizeof(GPUDeviceInfo) == 48 && offsetof(GPUDeviceInfo, backend) == 40);
  CHECK(sizeof(GPUDevices) == 16 && offsetof(GPUDevices, infos) == 8);
  CHECK(custom_memory == 3 && lowest_support == 8 && Cpu == 4 && HighPerformance == 2);
  CHECK(!strcmp(emc_version(), EMC_VERSION) && !strcmp(emc_last_error(), ""));
}

CASE(numbering) {
  CKernel kernel = {5, 6, 7, 8, 9};
  CHECK(set_kernel_default_config(&kernel) == 0 && set_kernel_default_config(&kernel) == 1);
  CHECK(kernel.x == 5 && kernel.z == 7 && kernel.kernel_code_index == 8 && kernel.config_index == 1);
  CHECK(on(0).kernel_code_index == 0 && on(0).kernel_code_index == 1);
  kernel = on(1);
  CHECK(kernel.kernel_code_index == 0);
  free_compute_kernel_codes(0);
  CHECK(on(0).kernel_code_index == 0 && works(kernel));
  free_compute_cache();
  CHECK(!works(kernel) && strstr(emc_last_error(), "no device with index 1"));
  kernel = on_default();
  CHECK(kernel.config_index == 0 && works(kernel));
}

CASE(every_adapter_and_setting) {
  GPUDevices list = get_computing_gpu_infos(all), gl = get_computing_gpu_infos(lowest_support);
  CHECK(list.len >= 2 && list.infos[0].backend == vulkan && gl.infos[0].backend == opengl);
  CHECK(list.infos[list.len - 1].backend == opengl && list.infos[0].name[0]);
  GPUCustomSettings garbage;
  memset(&garbage, 0xff, sizeof garbage);
  for (uintptr_t i = 0; i < list.len; i++) {
    GPUComputingConfig config = {all, LowPower, lowest_speed, prefer_memory, (int64_t)i};
    uintptr_t device = create_computing_gpu_resources(config, garbage);
    /* Wine lists a DX12 adapter, and has no shader compiler for it. */
    if (list.infos[i].backend == direct_x12 && strstr(emc_last_error(), "cannot compile kernels"))
      CHECK(device == EMC_INVALID_HANDLE);
    else
      CHECK(works(on(device)));
  }
  char earlier[512];
  snprintf(earlier, sizeof earlier, "%s", emc_last_error());
  CHECK(!earlier[0] || strstr(earlier, "cannot compile kernels"));
  GPUDevices copy = list;
  free_gpu_devices_infos(&list);
  CHECK(list.len == 0 && !list.infos);
  free_gpu_devices_infos(&list);
  free_gpu_devices_infos(&copy);
  free_gpu_devices_infos(NULL);
  CHECK(get_computing_gpu_infos(metal).len == 0 && !strcmp(emc_last_error(), earlier));
}

CASE(custom_settings) {
  GPUComputingConfig config = {all, none, custom_speed, custom_memory, -1};
  GPUCustomSettings custom = {{.max_storage_buffer_binding_size = 16, .min_subgroup_size = 999},
                              {0, 1}};
  Job j;
  prepare(&j, on(create_computing_gpu_resources(config, custom)));
  CHECK(works(j.kernel));
  j.binders[0].data_len = 20;
  FAILS(run(&j), EMC_ERROR_LIMIT, "max_storage_buffer_binding_size is 16");
  custom.gpu_speed_custom.max_bind_groups = 999;
  FAILS(create_computing_gpu_resources(config, custom), EMC_INVALID_HANDLE, "max_bind_groups");
  custom.gpu_memory_custom.min = 2;
  FAILS(create_computing_gpu_resources(config, custom), EMC_INVALID_HANDLE, "min 2 and max 1");
}

CASE(exact_lengths) {
  /* Seven bytes just before a page that cannot be touched. */
#ifdef _WIN32
  long page = 4096;
  uint8_t *pages = VirtualAlloc(NULL, 2 * page, MEM_RESERVE, PAGE_NOACCESS);
  CHECK(VirtualAlloc(pages, page, MEM_COMMIT, PAGE_READWRITE));
#else
  long page = sysconf(_SC_PAGESIZE);
  uint8_t *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
#endif
  Job j;
  prepare(&j, on_default());
  j.data[1] = pages + page - 7, j.binders[1].data_len = 7, j.kernel.x = 2;
  j.groups[1].datas_len = 3; /* With the unused binding. */
  CHECK(run(&j) == 0 && !memcmp(j.data[1], "\2\0\0\0\4\0\0", 7) && j.a == 2);
}

#define REFUSED(change, status, text) \
  do {                                \
    prepare(&j, kernel);              \
    change;                           \
    FAILS(run(&j), status, text);     \
    CHECK(j.y[0] == 10 && works(kernel)); \
  } while (0)

CASE(bad_launches) {
  CKernel kernel = on_default();
  Job j;
  REFUSED(j.kernel.config_index = 5, EMC_ERROR_ARGUMENT, "no device with index 5");
  REFUSED(j.kernel.kernel_code_index = 1, EMC_ERROR_ARGUMENT, "no kernel with index 1");
  REFUSED(j.kernel.kernel_code_index = EMC_INVALID_HANDLE, -1, "EMC_INVALID_HANDLE");
  REFUSED(j.groups[1].datas = NULL, EMC_ERROR_ARGUMENT, "datas is NULL");
  REFUSED(j.groups[1].datas_len = SIZE_MAX, EMC_ERROR_ARGUMENT, "cannot be right");
  REFUSED(j.binders[2].data = NULL, EMC_ERROR_ARGUMENT, "NULL for group 2, binding 3");
  REFUSED(j.data[0] = NULL, EMC_ERROR_ARGUMENT, "*data is NULL");
  REFUSED(j.groups[1].datas_len = 1, EMC_ERROR_ARGUMENT, "'a' (group 2, binding 3) has no data");
  REFUSED(j.binders[2].bind = 4, EMC_ERROR_ARGUMENT, "'a' (group 2, binding 3) has no data");
  REFUSED(j.binders[2].bind = 1, EMC_ERROR_ARGUMENT, "binding 1 is given twice");
  REFUSED(j.groups[0].group = 1, EMC_ERROR_ARGUMENT, "declares no group 1, binding 0");
  REFUSED(j.binders[0].data_len = 0, EMC_ERROR_ARGUMENT, "'x' (group 0, binding 0) is empty");
  REFUSED(j.binders[2].data_len = 2, EMC_ERROR_ARGUMENT, "u32 needs at least 4");
  REFUSED(j.binders[0].data_len = 1ull << 40, EMC_ERROR_LIMIT, "max_storage_buffer_binding_size");
  REFUSED(j.binders[0].data_len = SIZE_MAX, EMC_ERROR_LIMIT, "more than any memory");
  REFUSED(j.kernel.y = j.kernel.z = UINT32_MAX, EMC_ERROR_LIMIT, "dispatches");
  FAILS(compute(NULL, j.groups, 2), -1, "kernel is NULL");
  FAILS(compute(&kernel, NULL, 2), -1, "data_for_gpu is NULL");
  FAILS(compute(&kernel, NULL, 0), -1, "has no data");
}

CASE(bad_setup) {
  const uintptr_t bad = EMC_INVALID_HANDLE;
  GPUCustomSettings zero = {0};
  GPUComputingConfig c[6] = {plain, plain, plain, plain, plain, plain};
  c[0].backend = 9, c[1].power = 3, c[2].speed = 4, c[3].memory = 2, c[4].backend = webgpu;
  c[5].gpu_index_in_backend_group = 99;
  const char *messages[] = {"9 is no GPUComputingBackend", "3 is no GPUPower", "4 is no GPUSpeed",
                            "2 is no GPUMemory",           "only in browsers", "99 matches none"};
  for (int i = 0; i < 6; i++) FAILS(create_computing_gpu_resources(c[i], zero), bad, messages[i]);
  FAILS(get_computing_gpu_infos(77).len, 0, "77 is no");
  FAILS(set_kernel_default_config(NULL), bad, "kernel is NULL");
  FAILS(register_computing_kernel_code(0, source, "main"), bad, "no device with index 0");
  CHECK(create_computing_gpu_resources(plain, zero) == 0);
  FAILS(register_computing_kernel_code(0, NULL, "main"), bad, "code is NULL");
  FAILS(register_computing_kernel_code(0, source, NULL), bad, "entry_point is NULL");
  FAILS(register_computing_kernel_code(0, source, "mian"), bad, "no entry point 'mian'");
  FAILS(register_computing_kernel_code(0, "\n\n  fn {", "main"), bad, "main:3:6: ");
  FAILS(register_computing_kernel_code(0, "\n\xff", "main"), bad, "main:2:1: the source is not");
  free_compute_kernel_codes(3);
  CHECK(strstr(emc_last_error(), "no device with index 3"));
  CHECK(on(0).kernel_code_index == 0);
}

static void *work(void *number) {
  CKernel kernel = on_default();
  char own[40];
  sprintf(own, "index %d;", 100 + *(int *)number);
  free_compute_kernel_codes(100 + *(int *)number);
  for (int i = 0; i < 50; i++) CHECK(works(kernel));
  CHECK(strstr(emc_last_error(), own));
  return NULL;
}

CASE(threads_from_the_first_call) {
  pthread_t threads[8];
  pthread_attr_t small;
  int numbers[8] = {0, 1, 2, 3, 4, 5, 6, 7};
  CHECK(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 256 << 10) == 0);
  for (int i = 0; i < 8; i++) CHECK(pthread_create(&threads[i], &small, work, &numbers[i]) == 0);
  for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
  CHECK(!strcmp(emc_last_error(), "") && works(on_default()));
}

#ifdef _WIN32
CASE(windows_is_left_alone) {
  const unsigned traps = _EM_INVALID | _EM_ZERODIVIDE | _EM_OVERFLOW;
  CHECK(SetEnvironmentVariableA("PYTHONHOME", "C:/nonexistent"));
  _controlfp(0, traps);
  CHECK(works(on_default()) && !(_controlfp(0, 0) & traps));
  /* Python's C runtime is the one that programs from MSVC have. */
  void (*(*its_signal)(int, void (*)(int)))(int);
  *(FARPROC *)&its_signal = GetProcAddress(GetModuleHandleA("ucrtbase"), "signal");
  CHECK(its_signal(SIGINT, SIG_DFL) == SIG_DFL);
}

static void late_call(void) {
  if (!works(on_default())) _exit(3);
}

CASE(windows_exit_handlers_can_do_anything) {
  atexit(late_call);
  CHECK(works(on_default()));
}
#else
CASE(the_host_is_left_alone) {
  const int signals[] = {SIGINT, SIGPIPE, SIGXFSZ, SIGTERM, SIGCHLD};
  setenv("LC_ALL", "C.UTF-8", 1), setenv("PYTHONHOME", "/nonexistent", 1);
  setenv("PYTHONUNBUFFERED", "1", 1);
  for (int i = 0; i < 5; i++) signal(signals[i], SIG_DFL);
  sigset_t before, after;
  pthread_sigmask(SIG_BLOCK, NULL, &before);
  printf("buffered ");
  CHECK(works(on_default()));
  CHECK(write(1, "direct ", 7) == 7);
  pthread_sigmask(SIG_BLOCK, NULL, &after);
  for (int i = 0; i < 5; i++) {
    CHECK(signal(signals[i], SIG_DFL) == SIG_DFL);
    CHECK(sigismember(&before, signals[i]) == sigismember(&after, signals[i]));
  }
  CHECK(!strcmp(setlocale(LC_ALL, NULL), "C") && !getenv("LC_CTYPE"));
}

CASE(floating_point_traps) {
  const int traps = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW;
  feenableexcept(traps);
  CHECK(works(on_default()) && fegetexcept() == traps);
}

static void late_call(void) {
  CKernel kernel;
  free_compute_cache();
  if (emc_last_error()[0] || set_kernel_default_config(&kernel) != EMC_INVALID_HANDLE) _exit(3);
  if (!strstr(emc_last_error(), "exiting")) _exit(4);
}

CASE(a_call_from_an_exit_handler) {
  atexit(late_call);
  CHECK(works(on_default()));
}

CASE(after_fork) {
  Job j;
  prepare(&j, on_default());
  if (fork() == 0) {
    FAILS(run(&j), EMC_ERROR_NO_DEVICE, "after fork()");
    _exit(7);
  }
  int status;
  CHECK(wait(&status) > 0 && WIFEXITED(status) && WEXITSTATUS(status) == 7 && works(j.kernel));
}
#endif
