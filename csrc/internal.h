/* What the loader's files and the core share. Nothing here is exported. */

#ifndef EMC_INTERNAL_H
#define EMC_INTERNAL_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

/* What the core returns in place of a status when Ctrl-C interrupted it under ctypes. */
#define EMC_INTERRUPTED 1
/* What emc_enter returns to an exit handler. */
#define EMC_EXITING 2

/* What the loader hands to the core. */
typedef struct {
  /* The Python to start if the process has none, and a package folder that it may not know. */
  char executable[PATH_MAX];
  char site[PATH_MAX];
  void (*set_error)(const char *message);
} emc_host;

/* errors.c */
void emc_set_error(const char *message);
__attribute__((format(printf, 1, 2))) int32_t emc_broken(const char *format, ...);
void emc_log_failure(const char *function);

/* find_python.c: each returns a status. */
int32_t emc_find_prefix(char *prefix);
int32_t emc_load_python(const char *prefix, emc_host *host);
bool emc_join(char *path, const char *folder, const char *rest);

/* loader.c: every export is emc_enter, then the core's function, then emc_leave. */
int32_t emc_enter(void);
int32_t emc_leave(int32_t status, bool only_frees);

/* The generated exports: looks up the core's functions, and returns the name of a missing one. */
const char *emc_bind_core(void *core);

#endif
