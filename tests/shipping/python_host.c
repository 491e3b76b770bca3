/* A program that embeds Python itself. */

#include <Python.h>
#include <pthread.h>
#include <signal.h>

#include "../capi/check.h"

static emc_status add(void) {
  const int32_t three = 3;
  int32_t found = 0;
  emc_device device;
  emc_array x, y;
  emc_status status = emc_device_default(&device);
  if (status != EMC_SUCCESS) return status;
  OK(emc_array_create(device, EMC_INT32, NULL, 0, &three, 4, &x));
  const emc_argument arguments[] = {emc_argument_array(NULL, x), emc_argument_integer(NULL, 4)};
  OK(emc_array_apply("add", arguments, 2, &y, 1));
  CHECK(emc_array_read(y, &found, 4) == EMC_SUCCESS && found == 7);
  return EMC_SUCCESS;
}

static void *add_on_a_thread(void *unused) {
  OK(add());
  return unused;
}

static void add_elsewhere(void) {
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, add_on_a_thread, NULL) && !pthread_join(thread, NULL));
}

#define PYTHON(code) CHECK(PyRun_SimpleString(code) == 0)
#define IS_ITS_OWN "import gc, ssl, ctypes, sys; assert gc.get_threshold()[2] < 100 and sys.getswitchinterval() > 0.004"

CASE(calls_after_python_is_shut_down) {
  emc_device device;
  Py_Initialize();
  PYTHON("import gc; before = gc.get_threshold(), gc.isenabled(), gc.get_freeze_count()");
  OK(add());
  OK(emc_device_default(&device));
  PYTHON("assert before == (gc.get_threshold(), gc.isenabled(), gc.get_freeze_count())");
  CHECK(Py_FinalizeEx() == 0);
  for (int again = 0; again < 2; again++) {
    FAILS(add(), EMC_ERROR_DEVICE_LOST, "shut Python down");
    OK(emc_device_free(device));
    free_compute_cache();
    Py_Initialize();
  }
}

static _Atomic int rounds;

static void *call_until_refused(void *device) {
  while (emc_device_synchronize(device) == EMC_SUCCESS) rounds++;
  return strstr(emc_last_error(), "shut Python down");
}

CASE(python_is_shut_down_while_other_threads_call) {
  emc_device device;
  pthread_t threads[3];
  Py_Initialize();
  OK(emc_device_default(&device));
  for (int i = 0; i < 3; i++) CHECK(!pthread_create(&threads[i], NULL, call_until_refused, device));
  Py_BEGIN_ALLOW_THREADS while (rounds < 100) sched_yield();
  Py_END_ALLOW_THREADS
  CHECK(Py_FinalizeEx() == 0);
  for (int i = 0; i < 3; i++) {
    void *was_refused = NULL; /* Python would have ended the thread, with NULL. */
    CHECK(!pthread_join(threads[i], &was_refused) && was_refused);
  }
}

CASE(a_first_call_after_python_is_shut_down) {
  Py_Initialize();
  CHECK(Py_FinalizeEx() == 0);
  OK(add());
}

CASE(python_is_started_after_the_first_call) {
  OK(add());
  add_elsewhere();
  if (!Py_IsInitialized()) Py_Initialize();
  CHECK(Py_IsInitialized() && PyOS_getsig(SIGINT) != SIG_DFL);
  PYTHON(IS_ITS_OWN);
  PYTHON("import support");  /* From PYTHONPATH. */
  OK(add());
  Py_BEGIN_ALLOW_THREADS add_elsewhere();
  Py_END_ALLOW_THREADS
  CHECK(Py_FinalizeEx() == 0);
  FAILS(add(), EMC_ERROR_DEVICE_LOST, "shut Python down");
}

CASE(python_is_configured_after_a_first_call_on_another_thread) {
  add_elsewhere();
  PyConfig config;
  PyConfig_InitIsolatedConfig(&config);
  CHECK(!PyStatus_Exception(PyConfig_SetBytesArgv(&config, 1, (char *[]){"mine"})));
  CHECK(!PyStatus_Exception(Py_InitializeFromConfig(&config)));
  PYTHON(IS_ITS_OWN);
  PYTHON("import sys; assert sys.argv == ['mine']");
  OK(add());
}

CASE(the_host_becomes_python_after_the_first_call) {
  OK(add());
  CHECK(Py_BytesMain(3, (char *[]){"host", "-c", "import sys; assert sys.argv == ['-c']"}) == 0);
}

CASE(subinterpreters) {
  Py_Initialize();
  PyThreadState *first = PyThreadState_Get(), *second = Py_NewInterpreter();
  for (int again = 0; again < 2; again++) {
    PyThreadState_Swap(second);
    FAILS(add(), EMC_ERROR_UNSUPPORTED, "sub-interpreter");
    PyThreadState_Swap(first);
    Py_BEGIN_ALLOW_THREADS OK(add());
    add_elsewhere();
    Py_END_ALLOW_THREADS
  }
  PyThreadState_Swap(second);
  Py_EndInterpreter(second);
  PyThreadState_Swap(first);
  OK(add());
}
