/* What the loader asks of Linux. */

#include <dlfcn.h>
#include <fenv.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "internal.h"

static char own_folder[EMC_PATH_BYTES];

static bool is_installation(const char *folder) {
  return emc_has(folder, EMC_CORE) ? emc_has(folder, "../../bin/emcompute")
         : emc_has(folder, "emcompute/" EMC_CORE) && emc_has(folder, "../bin/emcompute");
}

/* This runs at load time, since the name may be relative to a folder that the host then leaves.
 * Links are followed only as far as an installation: an installer may have made each of its files
 * a link into a cache. */
__attribute__((constructor)) static void note_own_folder(void) {
  Dl_info self;
  char path[EMC_PATH_BYTES], target[EMC_PATH_BYTES];
  if (!dladdr(own_folder, &self) || strlen(self.dli_fname) >= sizeof path) return;
  strcpy(path, self.dli_fname);
  for (int hops = 0; hops < 40; hops++) {
    ssize_t length = readlink(path, target, sizeof target - 1);
    if (length < 0) break;
    target[length] = '\0';
    emc_go_up(path, 1);
    if (!realpath(path, own_folder)) break;
    if (is_installation(own_folder)) return;
    if (!emc_join(path, target[0] == '/' ? "" : own_folder, target)) break;
  }
  if (!realpath(self.dli_fname, own_folder)) own_folder[0] = '\0';
  emc_go_up(own_folder, 1);
}

const char *emc_own_folder(void) { return own_folder; }

bool emc_exists(const char *path) {
  struct stat found;
  return stat(path, &found) == 0 && (found.st_size || !S_ISREG(found.st_mode));
}

FILE *emc_read_file(const char *path) { return fopen(path, "re"); }

bool emc_is_set_to(const char *variable, const char *value) {
  const char *setting = getenv(variable);
  return setting && strcasecmp(setting, value) == 0;
}

/* Extension modules expect Python's symbols to be global. */
void *emc_load_library(const char *path, bool is_python) {
  return dlopen(path, RTLD_NOW | (is_python ? RTLD_GLOBAL : RTLD_LOCAL));
}

void *emc_symbol(void *library, const char *name) { return dlsym(library, name); }

const char *emc_library_error(void) {
  const char *message = dlerror();
  return message ? message : "the path is too long";
}

/* A plug-in may have loaded Python for itself alone, and a process can have only one. */
void *emc_python_symbol(const char *name) {
  void *symbol = dlsym(RTLD_DEFAULT, name);
  if (symbol || !dlopen(EMC_LIBPYTHON, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL)) return symbol;
  return dlsym(RTLD_DEFAULT, name);
}

static pthread_key_t text_key;
static bool has_key;

__attribute__((constructor)) static void make_key(void) {
  has_key = pthread_key_create(&text_key, free) == 0;
}

char *emc_thread_text(void) { return has_key ? pthread_getspecific(text_key) : NULL; }

void emc_set_thread_text(char *text) {
  char *old = emc_thread_text();
  free(has_key && pthread_setspecific(text_key, text) == 0 ? old : text);
}

/* The dynamic linker gives a process one instance of a unique symbol, even among libraries that
 * are loaded with RTLD_LOCAL. C has no other way to declare one. Zeros are an unlocked mutex. */
extern struct start {
  pthread_mutex_t lock;
  emc_shared shared;
} emc_start_of_process;
_Static_assert(sizeof(struct start) <= 256, "it must fit the symbol");
__asm__(".pushsection .bss\n"
        ".balign 16\n"
        ".globl emc_start_of_process\n"
        ".type emc_start_of_process, %gnu_unique_object\n"
        ".size emc_start_of_process, 256\n"
        "emc_start_of_process: .zero 256\n"
        ".popsection");

emc_shared *emc_lock_start(void) {
  pthread_mutex_lock(&emc_start_of_process.lock);
  return &emc_start_of_process.shared;
}

void emc_unlock_start(void) { pthread_mutex_unlock(&emc_start_of_process.lock); }

/* These exist if the host was built with AddressSanitizer or LeakSanitizer. */
extern void __lsan_disable(void) __attribute__((weak));
extern void __lsan_enable(void) __attribute__((weak));

void emc_ignore_leaks(bool from_now_on) {
  if (__lsan_disable && __lsan_enable) from_now_on ? __lsan_disable() : __lsan_enable();
}

unsigned emc_mask_traps(void) {
  int traps = fegetexcept();
  if (traps <= 0) return 0;
  fedisableexcept(traps);
  return (unsigned)traps;
}

void emc_restore_traps(unsigned traps) {
  feclearexcept((int)traps);
  feenableexcept((int)traps);
}

static _Atomic enum emc_process process = EMC_PROCESS_RUNS;

/* The child has neither the driver's threads nor those that may hold Python's locks. */
static void note_fork(void) { process = EMC_PROCESS_FORKED; }

/* By now the driver's own exit handlers have run, and calling it would crash. */
static void note_exit(void) { process = EMC_PROCESS_EXITS; }

static void register_handlers(void) {
  pthread_atfork(NULL, NULL, note_fork);
  atexit(note_exit);
}

void emc_watch_process(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, register_handlers);
}

enum emc_process emc_process_state(void) { return process; }

static void finish_work(void *unused) {
  (void)unused;
  emc_finish_work();
}

/* exit() runs the calling thread's destructors before any exit handler, so this is the one hook
 * that is sure to come before the driver's. */
extern int __cxa_thread_atexit_impl(void (*)(void *), void *, void *) __attribute__((weak));
extern void *__dso_handle;

__attribute__((constructor)) static void watch_for_exit(void) {
  if (__cxa_thread_atexit_impl && syscall(SYS_gettid) == getpid())
    __cxa_thread_atexit_impl(finish_work, NULL, &__dso_handle);
}
