/* The hand-written part of the cffi embedding module: starts Python without disturbing the host,
 * or shares the host's. cffi includes Python.h before this, and defines cffi_start_python. */

#include <signal.h>
#include <stdatomic.h>

#define EMC_NO_SHORT_NAMES
#include "EMCompute.h"
#include "internal.h"

static const emc_host *hosts;
static bool attached, owns_python, is_finalized;
/* The names of python_start.py. */
static PyObject *start_names;

static void emc_core_set_error(const char *message) {
  for (const emc_host *host = hosts; host; host = host->next) host->set_error(message);
}

static void emc_core_attached(void) { attached = true; }

/* What the host has printed comes before what a kernel prints later. */
static void emc_core_flush(void) { emc_flush_host_output(); }

static int32_t fail(const char *what, const char *why) {
  char message[1024];
  snprintf(message, sizeof message, "broken installation: %s: %s; reinstall emcompute", what, why);
  emc_core_set_error(message);
  return EMC_ERROR_INTERNAL;
}

static int32_t refuse(const char *message) {
  emc_core_set_error(message);
  return EMC_ERROR_UNSUPPORTED;
}

/* Calls a function of python_start.py, and takes over `arguments`. NULL if it fails. */
static PyObject *call(const char *name, PyObject *arguments) {
  if (!start_names && (start_names = Py_BuildValue("{sO}", "__builtins__", PyEval_GetBuiltins())))
    Py_XDECREF(PyRun_String(@PYTHON_START@, Py_file_input, start_names, start_names));
  PyObject *function = start_names ? PyDict_GetItemString(start_names, name) : NULL;
  PyObject *result = function && arguments ? PyObject_CallObject(function, arguments) : NULL;
  Py_XDECREF(arguments);
  PyErr_Clear();
  return result;
}

/* ---- A host that starts Python after this library has ---- */

/* The host expects to hold the GIL after starting Python, but a second start would not take it. */
static PyObject *hand_over(void) {
  if (!owns_python) return NULL;
  owns_python = false;
  PyGILState_Ensure();
  return call("hand_over", PyTuple_New(0));
}

static PyStatus adopt(const PyConfig *config) {
  PyObject *paths = hand_over();
  PyStatus status = Py_InitializeFromConfig(config);
  int takes_signals = config->install_signal_handlers && PyOS_getsig(SIGINT) == SIG_DFL;
  if (paths) Py_XDECREF(call("finish_start", Py_BuildValue("(Ni)", paths, takes_signals)));
  return status;
}

static void adopt_with_signals(int has_signals) {
  if (!owns_python) {
    Py_InitializeEx(has_signals);
    return;
  }
  PyConfig config;
  PyConfig_InitPythonConfig(&config);
  config.parse_argv = config.configure_c_stdio = config.pathconfig_warnings = 0;
  config.install_signal_handlers = has_signals;
  adopt(&config);
  PyConfig_Clear(&config);
}

static void adopt_plainly(void) { adopt_with_signals(1); }

static int adopt_as_main(int count, char **arguments) {
  if (!owns_python) return Py_BytesMain(count, arguments);
  PyConfig config;
  PyConfig_InitPythonConfig(&config);
  PyStatus status = PyConfig_SetBytesArgv(&config, count, arguments);
  if (!PyStatus_Exception(status)) status = adopt(&config);
  PyConfig_Clear(&config);
  if (PyStatus_Exception(status)) Py_ExitStatusException(status);
  return Py_RunMain();
}

/* If Py_IsInitialized said yes, the host would skip its start and go on without the GIL. */
static int has_host_started(void) { return !owns_python && Py_IsInitialized(); }

/* ---- Starting Python ---- */

static PyStatus set_paths(PyConfig *config, const emc_host *host) {
  /* A host's own libpython goes with its own standard library. */
  if (!host->home[0] || host->has_python)
    return host->executable[0] ? PyConfig_SetBytesString(config, &config->executable, host->executable)
                               : PyStatus_Ok();
  PyStatus status = PyConfig_SetBytesString(config, &config->home, host->home);
  config->module_search_paths_set = 1;
  for (int i = 0; i < 2 && !PyStatus_Exception(status); i++) {
    wchar_t *folder = Py_DecodeLocale(host->search_path[i], NULL);
    status = folder ? PyWideStringList_Append(&config->module_search_paths, folder) : PyStatus_NoMemory();
    PyMem_RawFree(folder);
  }
  return status;
}

/* Isolated: the host's environment, locale, signals and C streams are neither read nor set. */
static PyStatus initialize(const emc_host *host) {
  PyPreConfig before;
  PyPreConfig_InitIsolatedConfig(&before);
  before.utf8_mode = 1;
  PyStatus status = Py_PreInitialize(&before);
  if (PyStatus_Exception(status)) return status;

  PyConfig config;
  PyConfig_InitIsolatedConfig(&config);
  config.site_import = 0; /* python_start.py does that. */
  status = set_paths(&config, host);
  if (!PyStatus_Exception(status)) status = Py_InitializeFromConfig(&config);
  PyConfig_Clear(&config);
  return status;
}

/* The first import of _signal takes over SIGINT if it has no handler, whatever the configuration
 * says. So import it now, and undo that. */
static void import_signals(void) {
  bool is_default = PyOS_getsig(SIGINT) == SIG_DFL;
  Py_XDECREF(PyImport_ImportModule("_signal"));
  PyErr_Clear();
  if (is_default) PyOS_setsig(SIGINT, SIG_DFL);
}

static int32_t start_python(const emc_host *host) {
  if (PyInterpreterState_Main()) return refuse("the host's Python is starting or shutting down");
  if (host->has_python && !emc_can_redirect("Py_InitializeEx"))
    return refuse("this program has Python, but has not started it; call Py_Initialize first");
  PyStatus status = initialize(host);
  if (PyStatus_Exception(status))
    return fail("Python does not start", status.err_msg ? status.err_msg : "it exited");
  import_signals();
  Py_XDECREF(call("prepare", Py_BuildValue("(i)", host->home[0] && !host->has_python)));
  owns_python = true;
  PyEval_SaveThread(); /* It is never finalised here: host threads may call at any time. */
  if (host->has_python) {
    emc_redirect("Py_Initialize", adopt_plainly);
    emc_redirect("Py_InitializeEx", (void (*)(void))adopt_with_signals);
    emc_redirect("Py_InitializeFromConfig", (void (*)(void))adopt);
    emc_redirect("Py_BytesMain", (void (*)(void))adopt_as_main);
    emc_redirect("Py_IsInitialized", (void (*)(void))has_host_started);
  }
  return EMC_SUCCESS;
}

static void note_finalization(void) { is_finalized = true; }

/* How many calls are under way, and the thread that is shutting Python down, if one is. */
static atomic_long calls;
static atomic_ulong closing_thread;

/* Python ends any other thread that wants the GIL once its exit functions have run, in the middle
 * of whatever the host was doing. So python_start.py stops new calls, and waits for this to give 0. */
static PyObject *stop_calls(PyObject *self, PyObject *nothing) {
  (void)self, (void)nothing;
  closing_thread = PyThread_get_thread_ident();
  return PyLong_FromLong(calls);
}

static int32_t join_python(const emc_host *host) {
  PyGILState_STATE gil = PyGILState_Ensure();
  /* Py_IsInitialized would not tell of a Python that was shut down and started again. */
  Py_AtExit(note_finalization);
  static PyMethodDef stop = {"stop_calls", stop_calls, METH_NOARGS, NULL};
  Py_XDECREF(call("finish_calls_at_exit", Py_BuildValue("(N)", PyCFunction_New(&stop, NULL))));
  if (host->site[0])
    Py_XDECREF(call("add_packages", Py_BuildValue("(N)", PyUnicode_DecodeFSDefault(host->site))));
  /* Without this check, cffi would print a traceback and give no reason. */
  PyObject *backend = PyImport_ImportModule("_cffi_backend");
  Py_XDECREF(backend);
  PyErr_Clear();
  PyGILState_Release(gil);
  if (!backend) return fail("the cffi package", "it cannot be imported");
  return cffi_start_python() == 0 ? EMC_SUCCESS : fail("the core", "cffi cannot start it");
}

/* ---- What the loader calls ---- */

/* cffi would run in the calling thread's interpreter, which has none of the core, and report that
 * as success. */
static bool is_in_subinterpreter(void) {
  PyInterpreterState *first = PyInterpreterState_Main();
  if (PyInterpreterState_Head() == first) return false;
  PyThreadState *own = PyGILState_GetThisThreadState();
#if PY_VERSION_HEX < 0x030C0000 /* The thread's own state may not be the one that it is using. */
  PyThreadState *current = _PyThreadState_UncheckedGet();
  if (current && current->thread_id == PyThread_get_thread_ident()) own = current;
#endif
  return own && PyThreadState_GetInterpreter(own) != first;
}

static int32_t check_python(void) {
  if (is_finalized || !Py_IsInitialized()) return EMC_FINALIZED;
  if (!is_in_subinterpreter()) return EMC_SUCCESS;
  return refuse("EMCompute cannot be called from a sub-interpreter, as NumPy cannot run in one; "
                "call it from the main interpreter, or from a thread that runs no Python");
}

/* Each call of emc_core_enter is followed by a call of emc_core_leave. */
CFFI_DLLEXPORT int32_t emc_core_enter(void) {
  calls++;
  const unsigned long closing = closing_thread;
  return closing && closing != PyThread_get_thread_ident() ? EMC_FINALIZED : check_python();
}

CFFI_DLLEXPORT void emc_core_leave(void) { calls--; }

/* A Python that is never finalised never runs its exit functions, so do that for it. */
CFFI_DLLEXPORT void emc_core_drain(void) {
  if (!owns_python || check_python() != EMC_SUCCESS) return;
  PyGILState_STATE gil = PyGILState_Ensure();
  PyObject *queues = PyDict_GetItemString(PyImport_GetModuleDict(), "emcompute.runtime.registry");
  if (queues) Py_XDECREF(PyObject_CallMethod(queues, "drain", NULL));
  PyErr_Clear();
  PyGILState_Release(gil);
}

CFFI_DLLEXPORT int32_t emc_core_start(emc_host *host) {
  const emc_host *known = hosts;
  while (known && known != host) known = known->next;
  if (!known) host->next = hosts, hosts = host;
  if (attached) return EMC_SUCCESS;
  int32_t status = Py_IsInitialized() ? check_python() : start_python(host);
  if (status == EMC_SUCCESS) status = join_python(host);
  return status != EMC_SUCCESS || attached ? status : EMC_ERROR_INTERNAL;
}
