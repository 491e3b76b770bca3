/* The hand-written part of the cffi embedding module: starts Python without disturbing the host.
 * cffi includes Python.h before this, and defines cffi_start_python. */

#include <signal.h>

#define EMC_NO_SHORT_NAMES
#include "EMCompute.h"
#include "internal.h"

static const emc_host *host;
static bool attached, owns_python;

static void emc_core_set_error(const char *message) { host->set_error(message); }

static void emc_core_attached(void) { attached = true; }

/* What the host has printed comes before what a kernel prints later. */
static void emc_core_flush(void) { fflush(stdout); }

static int32_t fail(const char *what, const char *why) {
  char message[1024];
  snprintf(message, sizeof message, "broken installation: %s: %s; reinstall emcompute", what, why);
  host->set_error(message);
  return EMC_ERROR_INTERNAL;
}

/* Isolated: the host's environment, locale, signals and C streams are neither read nor set. */
static PyStatus initialize(void) {
  PyPreConfig before;
  PyPreConfig_InitIsolatedConfig(&before);
  before.utf8_mode = 1;
  PyStatus status = Py_PreInitialize(&before);
  if (PyStatus_Exception(status)) return status;

  PyConfig config;
  PyConfig_InitIsolatedConfig(&config);
  if (host->executable[0])
    status = PyConfig_SetBytesString(&config, &config.executable, host->executable);
  if (!PyStatus_Exception(status)) status = Py_InitializeFromConfig(&config);
  PyConfig_Clear(&config);
  return status;
}

static int32_t start_python(void) {
  /* The first import of _signal takes over SIGINT, whatever the configuration says. So import it
   * now, and put the host's handler back. */
  struct sigaction handler;
  sigaction(SIGINT, NULL, &handler);
  PyStatus status = initialize();
  if (!PyStatus_Exception(status)) {
    Py_XDECREF(PyImport_ImportModule("_signal"));
    PyErr_Clear();
  }
  sigaction(SIGINT, &handler, NULL);
  if (PyStatus_Exception(status))
    return fail("Python does not start", status.err_msg ? status.err_msg : "it exited");

  if (host->site[0]) {
    PyObject *site = PyImport_ImportModule("site");
    if (site) Py_XDECREF(PyObject_CallMethod(site, "addsitedir", "s", host->site));
    Py_XDECREF(site);
    PyErr_Clear();
  }
  owns_python = true;
  PyEval_SaveThread(); /* Python is never finalised: host threads may call at any time. */
  return EMC_SUCCESS;
}

/* Without this check, cffi would print a traceback and give no reason. */
static int32_t import_cffi(void) {
  PyGILState_STATE gil = PyGILState_Ensure();
  PyObject *backend = PyImport_ImportModule("_cffi_backend");
  Py_XDECREF(backend);
  PyErr_Clear();
  PyGILState_Release(gil);
  return backend ? EMC_SUCCESS : fail("the cffi package", "it cannot be imported");
}

/* A Python that is never finalised never runs its exit functions, so do that for it. */
CFFI_DLLEXPORT void emc_core_drain(void) {
  if (!owns_python) return;
  PyGILState_STATE gil = PyGILState_Ensure();
  PyObject *queues = PyDict_GetItemString(PyImport_GetModuleDict(), "emcompute.runtime.registry");
  if (queues) Py_XDECREF(PyObject_CallMethod(queues, "drain", NULL));
  PyErr_Clear();
  PyGILState_Release(gil);
}

CFFI_DLLEXPORT int32_t emc_core_start(const emc_host *loader) {
  host = loader;
  int32_t status = Py_IsInitialized() ? EMC_SUCCESS : start_python();
  if (status == EMC_SUCCESS) status = import_cffi();
  if (status != EMC_SUCCESS) return status;
  if (cffi_start_python() != 0) return fail("the core", "cffi cannot start it");
  return attached ? EMC_SUCCESS : EMC_ERROR_INTERNAL;
}
