/* Starts the core on the first call. This library links no libpython, so that one build works in
 * a C program and inside a running interpreter. */

#include <dlfcn.h>
#include <fenv.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "EMCompute.h"
#include "internal.h"

enum { FRESH, STARTING, RUNNING, FAILED, FORKED, EXITING };

static atomic_int state = FRESH;
static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static char *start_error;
static emc_host host = {.set_error = emc_set_error};
static void (*drain)(void);

static _Thread_local bool is_inside;
static _Thread_local int host_traps;

/* ISO C has no cast from what dlsym returns to a function pointer. */
#define LOOK_UP(function, library, name) (*(void **)&(function) = dlsym(library, name))

const char *emc_version(void) { return EMC_VERSION; }

/* The child has neither the driver's threads nor those that may hold Python's locks. */
static void note_fork(void) {
  if (state != FAILED) state = FORKED;
}

/* By now the driver's own exit handlers have run, and calling it would crash. */
static void note_exit(void) { state = EXITING; }

/* A signal handler may call exit() in the middle of a call, when Python cannot be entered. */
static void finish_work(void *unused) {
  (void)unused;
  if (state == RUNNING && !is_inside) drain();
}

/* exit() runs the calling thread's destructors before any exit handler, so this is the one hook
 * that is sure to come before the driver's. */
extern int __cxa_thread_atexit_impl(void (*)(void *), void *, void *) __attribute__((weak));
extern void *__dso_handle;

__attribute__((constructor)) static void watch_for_exit(void) {
  if (__cxa_thread_atexit_impl && syscall(SYS_gettid) == getpid())
    __cxa_thread_atexit_impl(finish_work, NULL, &__dso_handle);
}

static int32_t start_core(void) {
  char prefix[PATH_MAX], path[PATH_MAX];
  int32_t status = emc_find_prefix(prefix);
  if (status == EMC_SUCCESS) status = emc_load_python(prefix, &host);
  if (status != EMC_SUCCESS) return status;

  void *core = emc_join(path, prefix, "lib/emcompute/core.so") ? dlopen(path, RTLD_NOW) : NULL;
  if (!core) return emc_broken("cannot load the core (%s); reinstall emcompute", dlerror());
  int32_t (*start)(const emc_host *);
  const char *missing = LOOK_UP(start, core, "emc_core_start") ? emc_bind_core(core) : "start";
  if (missing) return emc_broken("%s lacks %s; reinstall emcompute", path, missing);
  LOOK_UP(drain, core, "emc_core_drain");
  return start(&host);
}

/* A ctypes.PyDLL caller holds the GIL, which a thread that is starting the core may need. */
static void *release_gil(void) {
  int (*is_up)(void), (*holds_gil)(void);
  void *(*release)(void);
  bool has_python = LOOK_UP(is_up, RTLD_DEFAULT, "Py_IsInitialized") &&
                    LOOK_UP(holds_gil, RTLD_DEFAULT, "PyGILState_Check") &&
                    LOOK_UP(release, RTLD_DEFAULT, "PyEval_SaveThread");
  return has_python && is_up() && holds_gil() ? release() : NULL;
}

static void start_once(void) {
  void *python_thread = release_gil();
  pthread_mutex_lock(&start_lock);
  if (state == FRESH) {
    state = STARTING;
    pthread_atfork(NULL, NULL, note_fork);
    atexit(note_exit);
    bool started = start_core() == EMC_SUCCESS;
    start_error = started ? NULL : strdup(emc_last_error());
    state = started ? RUNNING : FAILED;
  }
  pthread_mutex_unlock(&start_lock);
  void (*restore)(void *);
  if (python_thread && LOOK_UP(restore, RTLD_DEFAULT, "PyEval_RestoreThread"))
    restore(python_thread);
}

int32_t emc_enter(void) {
  is_inside = true;
  /* NumPy and the drivers divide by zero on purpose, and their threads inherit this setting. */
  if ((host_traps = fegetexcept()) > 0) fedisableexcept(host_traps);
  if (state == FRESH || state == STARTING) start_once();
  if (state == RUNNING) return EMC_SUCCESS;
  if (state == EXITING) return EMC_EXITING;
  if (state == FORKED) {
    emc_set_error("the GPU cannot be used after fork(), because the driver's threads stay in the "
                  "parent; fork before the first call, or exec in the child");
    return EMC_ERROR_NO_DEVICE;
  }
  emc_set_error(start_error ? start_error : "out of memory while starting");
  return EMC_ERROR_INTERNAL;
}

int32_t emc_leave(int32_t status, bool only_frees) {
  if (host_traps > 0) {
    feclearexcept(host_traps);
    feenableexcept(host_traps);
  }
  is_inside = false;
  if (status == EMC_EXITING) {
    if (only_frees) return EMC_SUCCESS;
    emc_set_error("the process is exiting, and the GPU's driver has shut down");
    return EMC_ERROR_DEVICE_LOST;
  }
  if (status != EMC_INTERRUPTED) return status;
  /* The KeyboardInterrupt could not pass through C. Have Python raise it again on return. */
  void (*interrupt)(void);
  if (LOOK_UP(interrupt, RTLD_DEFAULT, "PyErr_SetInterrupt")) interrupt();
  return EMC_ERROR_INTERNAL;
}
