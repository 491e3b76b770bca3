/* What the loader asks of Windows. */

#include <float.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#include "internal.h"

static char own_folder[EMC_PATH_BYTES];
static DWORD text_slot = FLS_OUT_OF_INDEXES;
static BOOLEAN(NTAPI *is_shutting_down)(void);

static void WINAPI drop_text(void *text) { free(text); }

BOOL WINAPI DllMain(HINSTANCE self, DWORD reason, void *unused) {
  (void)unused;
  if (reason != DLL_PROCESS_ATTACH) return TRUE;
  /* Never unloaded: Python cannot be started twice, and threads keep pointers into this file. */
  const DWORD pin = GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS;
  GetModuleHandleExW(pin, (const wchar_t *)self, &self);
  wchar_t path[EMC_PATH_BYTES];
  if (GetModuleFileNameW(self, path, EMC_PATH_BYTES) >= EMC_PATH_BYTES ||
      !WideCharToMultiByte(CP_UTF8, 0, path, -1, own_folder, sizeof own_folder, NULL, NULL))
    own_folder[0] = '\0';
  for (char *slash; (slash = strchr(own_folder, '\\'));) *slash = '/';
  emc_go_up(own_folder, 1);
  text_slot = FlsAlloc(drop_text);
  *(void **)&is_shutting_down = emc_symbol(GetModuleHandleW(L"ntdll"), "RtlDllShutdownInProgress");
  return TRUE;
}

const char *emc_own_folder(void) { return own_folder; }

/* The DLL search takes only backslashes. */
static const wchar_t *widened(const char *path, wchar_t *wide) {
  if (!MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, EMC_PATH_BYTES)) wide[0] = L'\0';
  for (wchar_t *slash; (slash = wcschr(wide, L'/'));) *slash = L'\\';
  return wide;
}

#define WIDE(path) widened(path, (wchar_t[EMC_PATH_BYTES]){0})

bool emc_exists(const char *path) {
  WIN32_FILE_ATTRIBUTE_DATA found;
  return GetFileAttributesExW(WIDE(path), GetFileExInfoStandard, &found) &&
         (found.nFileSizeLow || (found.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY));
}

FILE *emc_read_file(const char *path) { return _wfopen(WIDE(path), L"rbN"); }

/* getenv would miss a variable that the host has set through another C runtime. */
bool emc_is_set_to(const char *variable, const char *value) {
  char setting[32] = "";
  return GetEnvironmentVariableA(variable, setting, sizeof setting) && !_stricmp(setting, value);
}

/* A library's dependencies are looked for beside it and in the system, never along PATH. */
void *emc_load_library(const char *path, bool is_python) {
  (void)is_python;
  const DWORD beside = strchr(path, '/') ? LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR : 0;
  return LoadLibraryExW(WIDE(path), NULL, beside | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
}

void *emc_symbol(void *library, const char *name) {
  return library ? (void *)GetProcAddress(library, name) : NULL;
}

/* Only the thread that holds the start's lock asks. */
const char *emc_library_error(void) {
  static char message[32];
  snprintf(message, sizeof message, "Windows error %lu", GetLastError());
  return message;
}

/* Other versions of Python can share a process with this one. */
void *emc_python_symbol(const char *name) { return emc_symbol(GetModuleHandleA(EMC_LIBPYTHON), name); }

char *emc_thread_text(void) { return FlsGetValue(text_slot); }

void emc_set_thread_text(char *text) {
  char *old = emc_thread_text();
  free(FlsSetValue(text_slot, text) ? old : text);
}

static struct start {
  SRWLOCK lock;
  emc_shared shared;
} own_start = {SRWLOCK_INIT, {NULL, NULL}};

/* A named section holds the address of the first copy's struct. Other versions of Python can share
 * a process with this one, and each has its own core. */
static BOOL CALLBACK find_start(INIT_ONCE *once, void *unused, void **found) {
  (void)once, (void)unused;
  char name[64];
  snprintf(name, sizeof name, "Local\\EMCompute-" EMC_PYTHON_VERSION "-%lu", GetCurrentProcessId());
  HANDLE section = CreateFileMappingA(INVALID_HANDLE_VALUE, NULL, PAGE_READWRITE, 0, sizeof(void *), name);
  void **slot = section ? MapViewOfFile(section, FILE_MAP_WRITE, 0, 0, 0) : NULL;
  void *first = slot ? InterlockedCompareExchangePointer(slot, &own_start, NULL) : NULL;
  *found = first ? first : &own_start;
  return TRUE;
}

static struct start *process_start(void) {
  static INIT_ONCE once = INIT_ONCE_STATIC_INIT;
  void *found = NULL;
  InitOnceExecuteOnce(&once, find_start, NULL, &found);
  return found;
}

emc_shared *emc_lock_start(void) {
  AcquireSRWLockExclusive(&process_start()->lock);
  return &process_start()->shared;
}

void emc_unlock_start(void) { ReleaseSRWLockExclusive(&process_start()->lock); }

void emc_ignore_leaks(bool from_now_on) { (void)from_now_on; }

unsigned emc_mask_traps(void) {
  unsigned traps = ~_controlfp(0, 0) & _MCW_EM & ~_EM_DENORMAL;
  if (traps) _controlfp(traps, traps);
  return traps;
}

void emc_restore_traps(unsigned traps) {
  _clearfp();
  _controlfp(0, traps);
}

/* Under Wine the driver's threads outlive the program's, and crash if they are still compiling. This
 * DLL's own exit handlers come too late to wait for them, so each C runtime that the program may
 * exit through gets one. */
static BOOL CALLBACK register_handlers(INIT_ONCE *once, void *unused, void **result) {
  (void)once, (void)unused, (void)result;
  const char *runtimes[][2] = {{"msvcrt", "atexit"}, {"ucrtbase", "_crt_atexit"}};
  for (size_t i = 0; i < sizeof runtimes / sizeof *runtimes; i++) {
    int (*its_atexit)(void (*)(void));
    *(void **)&its_atexit = emc_symbol(GetModuleHandleA(runtimes[i][0]), runtimes[i][1]);
    if (its_atexit) its_atexit(emc_finish_work);
  }
  return TRUE;
}

void emc_watch_process(void) {
  static INIT_ONCE once = INIT_ONCE_STATIC_INIT;
  InitOnceExecuteOnce(&once, register_handlers, NULL, NULL);
}

/* The program's own exit handlers run before this is true, and can still do anything. Those of
 * DLLs run after every other thread has been killed, the driver's and Python's among them. */
enum emc_process emc_process_state(void) {
  return is_shutting_down && is_shutting_down() ? EMC_PROCESS_EXITS : EMC_PROCESS_RUNS;
}
