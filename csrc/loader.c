/* Starts the core on the first call. This library links no libpython, so that one build works in
 * a C program and inside a running interpreter. */

#include <stdatomic.h>
#include <string.h>

#include "EMCompute.h"
#include "internal.h"

enum { FRESH, RUNNING, FAILED };

static atomic_int state = FRESH;
static char *start_error;
static emc_host host = {.set_error = emc_set_error};
static int32_t (*enter_core)(void);
static void (*leave_core)(void);
static void (*drain)(void);

static _Thread_local struct {
  /* How many calls the thread is in, and how many of those have reached the core. */
  int depth, depth_in_core;
  unsigned traps;
} this_thread;

/* ISO C has no cast from a pointer to a function pointer. */
#define ASSIGN(function, symbol) (*(void **)&(function) = (symbol))
#define FROM_PYTHON(function, name) ASSIGN(function, emc_python_symbol(name))

const char *emc_version(void) { return EMC_VERSION; }

/* A signal handler may call exit() in the middle of a call, when Python cannot be entered. */
void emc_finish_work(void) {
  if (state != RUNNING || this_thread.depth || emc_process_state() != EMC_PROCESS_RUNS) return;
  emc_ignore_leaks(true);
  drain();
  emc_ignore_leaks(false);
}

static int32_t check_version(void) {
  const char *(*version)(void);
  host.has_python = FROM_PYTHON(version, "Py_GetVersion");
  if (!version || !strncmp(version(), EMC_PYTHON_VERSION ".", sizeof EMC_PYTHON_VERSION))
    return EMC_SUCCESS;
  return emc_broken("this libEMCompute.so is for Python " EMC_PYTHON_VERSION
                    ", but the process runs %.*s; install emcompute into that Python",
                    (int)strcspn(version(), " "), version());
}

/* The core is in the folder `emcompute` beside this library, or beside its copy in that folder. */
static int32_t load_core(void **core) {
  static char runtime[EMC_PATH_BYTES], path[EMC_PATH_BYTES];
  const char *folder = emc_own_folder();
  if (!folder[0]) return emc_broken("the library cannot find its own file");
  if (!emc_join(runtime, folder, "emcompute") || emc_has(folder, EMC_CORE)) strcpy(runtime, folder);

  int32_t status;
  if (emc_has(runtime, "manifest") || emc_has(runtime, "python")) {
    status = emc_open_bundle(runtime, &host);
  } else if (emc_has(runtime, EMC_CORE)) {
    strcpy(path, runtime);
    emc_go_up(path, 2);
    status = emc_open_environment(path, &host);
  } else {
    return emc_broken("cannot load the core, as there is no %s/" EMC_CORE "; keep the folder "
                      "`emcompute` beside the library, or reinstall emcompute", runtime);
  }
  if (status != EMC_SUCCESS) return status;
  *core = emc_join(path, runtime, EMC_CORE) ? emc_load_library(path, false) : NULL;
  return *core ? EMC_SUCCESS : emc_broken("cannot load the core (%s); reinstall emcompute", emc_library_error());
}

static unsigned release_number(const char *version) {
  unsigned major = 0, minor = 0;
  sscanf(version, "%u.%u", &major, &minor);
  return 1000 * major + minor;
}

/* A core serves the programs of its own release and of every earlier one. */
static int32_t check_running_core(const emc_shared *shared) {
  if (release_number(shared->version) >= release_number(EMC_VERSION)) return EMC_SUCCESS;
  char message[256];
  snprintf(message, sizeof message, "this is EMCompute " EMC_VERSION ", but the process already runs the "
           "older %s, and can run only one; update that copy, or call this one first", shared->version);
  emc_set_error(message);
  return EMC_ERROR_UNSUPPORTED;
}

static int32_t start_core(emc_shared *shared) {
  void *core = shared->core;
  int32_t status = check_version();
  if (status == EMC_SUCCESS) status = core ? check_running_core(shared) : load_core(&core);
  if (status != EMC_SUCCESS) return status;
  int32_t (*start)(emc_host *);
  bool is_core = ASSIGN(start, emc_symbol(core, "emc_core_start")) &&
                 ASSIGN(enter_core, emc_symbol(core, "emc_core_enter")) &&
                 ASSIGN(leave_core, emc_symbol(core, "emc_core_leave")) &&
                 ASSIGN(drain, emc_symbol(core, "emc_core_drain"));
  const char *missing = is_core ? emc_bind_core(core) : "start";
  if (missing) return emc_broken(EMC_CORE " lacks %s; reinstall emcompute", missing);
  status = start(&host);
  if (status == EMC_SUCCESS && !shared->core) *shared = (emc_shared){core, EMC_VERSION};
  return status;
}

/* A ctypes.PyDLL caller holds the GIL, which a thread that is starting the core may need.
 * PyGILState_Check cannot tell: once a sub-interpreter has existed, it always says yes. */
static void *release_gil(void) {
  int (*is_up)(void);
  void *(*current)(void), *(*own)(void), *(*release)(void);
  bool has_python = FROM_PYTHON(is_up, "Py_IsInitialized") &&
                    FROM_PYTHON(own, "PyGILState_GetThisThreadState") &&
                    FROM_PYTHON(release, "PyEval_SaveThread") &&
                    (FROM_PYTHON(current, "PyThreadState_GetUnchecked") ||
                     FROM_PYTHON(current, "_PyThreadState_UncheckedGet"));
  return has_python && is_up() && own() && own() == current() ? release() : NULL;
}

/* A broken installation is remembered. A Python that is in no state to be used is tried again. */
static int32_t start_once(void) {
  int32_t status = EMC_SUCCESS;
  void *python_thread = release_gil();
  emc_watch_process();
  emc_shared *shared = emc_lock_start();
  if (state == FRESH) {
    status = start_core(shared);
    if (status == EMC_ERROR_INTERNAL) start_error = strdup(emc_last_error());
    state = status == EMC_SUCCESS ? RUNNING : status == EMC_ERROR_INTERNAL ? FAILED : FRESH;
  }
  emc_unlock_start();
  void (*restore)(void *);
  if (python_thread && FROM_PYTHON(restore, "PyEval_RestoreThread")) restore(python_thread);
  return status;
}

int32_t emc_enter(void) {
  /* NumPy and the drivers divide by zero on purpose, and their threads inherit this setting. */
  if (!this_thread.depth++) this_thread.traps = emc_mask_traps();
  emc_ignore_leaks(true);
  enum emc_process process = emc_process_state();
  if (process == EMC_PROCESS_EXITS) return EMC_EXITING;
  if (process == EMC_PROCESS_FORKED && state != FAILED) {
    emc_set_error("the GPU cannot be used after fork(), because the driver's threads stay in the "
                  "parent; fork before the first call, or exec in the child");
    return EMC_ERROR_NO_DEVICE;
  }
  int32_t status = state == FRESH ? start_once() : EMC_SUCCESS;
  if (status != EMC_SUCCESS) return status;
  if (state == RUNNING) return this_thread.depth_in_core++, enter_core();
  emc_set_error(start_error ? start_error : "out of memory while starting");
  return EMC_ERROR_INTERNAL;
}

int32_t emc_leave(int32_t status, bool only_frees) {
  if (this_thread.depth_in_core == this_thread.depth) this_thread.depth_in_core--, leave_core();
  emc_ignore_leaks(false);
  if (!--this_thread.depth && this_thread.traps) emc_restore_traps(this_thread.traps);
  if (status == EMC_EXITING || status == EMC_FINALIZED) {
    if (only_frees) return EMC_SUCCESS;
    emc_set_error(status == EMC_EXITING
                      ? "the process is exiting, and the GPU's driver has shut down"
                      : "the host has shut Python down, and EMCompute cannot be started again");
    return EMC_ERROR_DEVICE_LOST;
  }
  if (status != EMC_INTERRUPTED) return status;
  /* The KeyboardInterrupt could not pass through C. Have Python raise it again on return. */
  void (*interrupt)(void);
  if (FROM_PYTHON(interrupt, "PyErr_SetInterrupt")) interrupt();
  return EMC_ERROR_INTERNAL;
}
