/* Reaches into the host program on Windows. */

#include <windows.h>

#include "internal.h"

/* Each C runtime has streams of its own, and the host may use any. */
void emc_flush_host_output(void) {
  static const char *const runtimes[] = {"ucrtbase", "ucrtbased", "msvcrt"};
  for (size_t i = 0; i < sizeof runtimes / sizeof *runtimes; i++) {
    HMODULE runtime = GetModuleHandleA(runtimes[i]);
    int (*flush)(void *) = NULL;
    if (runtime) *(void **)&flush = (void *)GetProcAddress(runtime, "fflush");
    if (flush) flush(NULL);
  }
}

bool emc_can_redirect(const char *name) {
  (void)name;
  return false;
}

void emc_redirect(const char *name, void (*replacement)(void)) { (void)name, (void)replacement; }

/* Unless MSVC compiles it, cffi locks its start with these. The loader's own lock is held by then,
 * so they need not bring a threads library in. */
int pthread_mutex_init(void *mutex, const void *kind) { return (void)mutex, (void)kind, 0; }
int pthread_mutex_lock(void *mutex) { return (void)mutex, 0; }
int pthread_mutex_unlock(void *mutex) { return (void)mutex, 0; }
int pthread_mutexattr_init(void *kind) { return (void)kind, 0; }
int pthread_mutexattr_settype(void *kind, int type) { return (void)kind, (void)type, 0; }
