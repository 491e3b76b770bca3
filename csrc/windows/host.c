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
