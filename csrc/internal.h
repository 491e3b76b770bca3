/* What the loader's files and the core share. Nothing here is exported. Paths are in UTF-8 on
 * Windows, and have forward slashes there too. */

#ifndef EMC_INTERNAL_H
#define EMC_INTERNAL_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define EMC_PATH_BYTES 4096

#ifdef _WIN32
#define EMC_CORE "core.dll"
#else
#define EMC_CORE "core.so"
#endif

/* Values returned in place of a status. They mean, in order, that Ctrl-C interrupted the core under
 * ctypes, that the process is exiting, and that the host has shut its Python down. */
enum { EMC_INTERRUPTED = 1, EMC_EXITING, EMC_FINALIZED };

/* What the loader hands to the core. */
typedef struct emc_host {
  /* Whether the host had loaded Python's library by itself. */
  bool has_python;
  /* The Python to start if none is running: that of an environment, or a bundle's folder with
   * the folders of its standard library. */
  char executable[EMC_PATH_BYTES];
  char home[EMC_PATH_BYTES];
  char search_path[2][EMC_PATH_BYTES];
  /* A folder of packages that Python may not know. */
  char site[EMC_PATH_BYTES];
  void (*set_error)(const char *message);
  /* A process can have several copies of the loader. */
  const struct emc_host *next;
} emc_host;

/* The state that all copies of the loader in a process share, such as those in the bundles of two
 * plug-ins. Python can hold only one core. Other versions read this struct and emc_host, so both
 * may only grow at their end. */
typedef struct emc_shared {
  void *core;
  const char *version;
} emc_shared;

/* errors.c */
void emc_set_error(const char *message);
__attribute__((format(printf, 1, 2))) int32_t emc_broken(const char *format, ...);
void emc_log_failure(const char *function);

/* paths.c */
bool emc_join(char *path, const char *folder, const char *rest);
void emc_go_up(char *path, int levels);
bool emc_has(const char *folder, const char *rest);
/* Copies what follows `start` on the first line of a file that begins with it. */
bool emc_read_line(const char *file, const char *start, char *rest);

/* bundle.c: checks a bundle's files, fills `host`, and loads Python unless the host has. */
int32_t emc_open_bundle(const char *runtime, emc_host *host);

/* <system>/environment.c: like emc_open_bundle, for the environment that pip installed into. */
int32_t emc_open_environment(const char *prefix, emc_host *host);

/* <system>/system.c */
const char *emc_own_folder(void);
bool emc_exists(const char *path);
FILE *emc_read_file(const char *path);
bool emc_is_set_to(const char *variable, const char *value);
/* These give NULL on failure, and emc_library_error then says why. */
void *emc_load_library(const char *path, bool is_python);
void *emc_symbol(void *library, const char *name);
const char *emc_library_error(void);
/* A symbol of the Python that is in the process, if there is one. */
void *emc_python_symbol(const char *name);
/* The calling thread's text from malloc, which is freed when it is replaced or the thread ends. */
char *emc_thread_text(void);
void emc_set_thread_text(char *text);
/* The lock is shared by all copies of the loader too. */
emc_shared *emc_lock_start(void);
void emc_unlock_start(void);
/* A leak checker cannot see what Python's objects point to, and Python is never shut down. So it
 * is told to ignore what this thread allocates between a call with true and one with false. */
void emc_ignore_leaks(bool from_now_on);
/* Turns floating-point traps off. A result other than 0 is the argument for emc_restore_traps. */
unsigned emc_mask_traps(void);
void emc_restore_traps(unsigned traps);
/* Once emc_watch_process has been called, emc_process_state reports a fork or the exit. */
void emc_watch_process(void);
enum emc_process { EMC_PROCESS_RUNS, EMC_PROCESS_FORKED, EMC_PROCESS_EXITS };
enum emc_process emc_process_state(void);

/* <system>/host.c, which is part of the core. */
void emc_flush_host_output(void);
/* Whether emc_redirect reaches the host's calls of a function. */
bool emc_can_redirect(const char *name);
void emc_redirect(const char *name, void (*replacement)(void));

/* loader.c: every export is emc_enter, then the core's function, then emc_leave. */
int32_t emc_enter(void);
int32_t emc_leave(int32_t status, bool only_frees);
void emc_finish_work(void);

/* The generated exports: looks up the core's functions, and returns the name of a missing one. */
const char *emc_bind_core(void *core);

#endif
