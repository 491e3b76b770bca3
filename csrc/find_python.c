/* Finds the Python that this library was installed into. All that depends on Linux's layout is
 * here. Nothing is baked in at build time, which may happen in a temporary environment, and
 * nothing is taken from PATH or PYTHONHOME, which belong to the host program. */

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "EMCompute.h"
#include "internal.h"

#define PYTHON "python" EMC_PYTHON_VERSION

bool emc_join(char *path, const char *folder, const char *rest) {
  int length = snprintf(path, PATH_MAX, "%s/%s", folder, rest);
  return length > 0 && length < PATH_MAX;
}

static void go_up(char *path, int levels) {
  for (char *slash; levels > 0 && (slash = strrchr(path, '/')); levels--) *slash = '\0';
}

static char own_path[PATH_MAX];

static bool has(const char *folder, const char *rest) {
  char path[PATH_MAX];
  return emc_join(path, folder, rest) && access(path, F_OK) == 0;
}

/* At load time, because the name may be relative to a folder that the host then leaves.
 * Links are followed only as far as an installation: an installer may have made each of its files
 * a link into a cache. */
__attribute__((constructor)) static void note_own_path(void) {
  Dl_info self;
  char path[PATH_MAX], folder[PATH_MAX], target[PATH_MAX];
  if (!dladdr(own_path, &self) || strlen(self.dli_fname) >= PATH_MAX) return;
  strcpy(path, self.dli_fname);
  for (int hops = 0; hops < 40; hops++) {
    ssize_t length = readlink(path, target, sizeof target - 1);
    if (length < 0) break;
    target[length] = '\0';
    go_up(path, 1);
    if (!realpath(path, folder)) break;
    if (has(folder, "emcompute/core.so") && has(folder, "../bin/emcompute") &&
        emc_join(own_path, folder, "libEMCompute.so"))
      return;
    if (!emc_join(path, target[0] == '/' ? "" : folder, target)) break;
  }
  if (!realpath(self.dli_fname, own_path)) own_path[0] = '\0';
}

int32_t emc_find_prefix(char *prefix) {
  if (!own_path[0]) return emc_broken("libEMCompute.so cannot find its own file");
  strcpy(prefix, own_path);
  go_up(prefix, 2);
  return EMC_SUCCESS;
}

/* Copies what follows `start` on the first line of a file that begins with it. */
static bool read_line(const char *file, const char *start, char *rest) {
  FILE *stream = fopen(file, "re");
  if (!stream) return false;
  char line[PATH_MAX];
  bool found = false;
  while (!found && fgets(line, sizeof line, stream)) found = !strncmp(line, start, strlen(start));
  fclose(stream);
  if (!found) return false;
  line[strcspn(line, "\r\n")] = '\0';
  strcpy(rest, line + strlen(start));
  return true;
}

/* The interpreter of a console script. Installers put a long or odd path on a second line. */
static bool read_interpreter(const char *script, char *executable) {
  char line[PATH_MAX];
  if (!read_line(script, "'''exec' ", line) && !read_line(script, "#!", line)) return false;
  bool quoted = line[0] == '"' || line[0] == '\'';
  char end[] = {quoted ? line[0] : ' ', '\0'};
  char *path = line + quoted;
  path[strcspn(path, end)] = '\0';
  strcpy(executable, path);
  return access(executable, X_OK) == 0;
}

static bool find_executable(const char *prefix, emc_host *host) {
  char script[PATH_MAX];
  if (emc_join(host->executable, prefix, "bin/" PYTHON) && access(host->executable, X_OK) == 0 &&
      (!emc_join(script, prefix, "pyvenv.cfg") || access(script, F_OK) == 0))
    return true;
  /* Not a virtual environment: perhaps `pip install --user`, whose prefix has no Python. */
  emc_join(host->site, prefix, "lib/" PYTHON "/site-packages");
  if (emc_join(script, prefix, "bin/emcompute") && read_interpreter(script, host->executable))
    return true;
  return emc_join(host->executable, prefix, "bin/" PYTHON) && access(host->executable, X_OK) == 0;
}

/* The prefix of the Python that a virtual environment was made from, or else of this one. */
static bool find_base(const char *executable, char *base) {
  char path[PATH_MAX], home[PATH_MAX];
  strcpy(home, executable);
  go_up(home, 2);
  bool is_virtual = emc_join(path, home, "pyvenv.cfg") && read_line(path, "home = ", home) &&
                    emc_join(path, home, PYTHON) && realpath(path, base);
  if (!is_virtual && !realpath(executable, base)) return false;
  go_up(base, 2);
  return true;
}

int32_t emc_load_python(const char *prefix, emc_host *host) {
  static const char *const places[] = {"lib/" EMC_LIBPYTHON, "lib64/" EMC_LIBPYTHON,
                                       "lib/" EMC_MULTIARCH "/" EMC_LIBPYTHON};
  char base[PATH_MAX], path[PATH_MAX];
  bool found = find_executable(prefix, host) && find_base(host->executable, base);

  const char *(*version)(void);
  *(void **)&version = dlsym(RTLD_DEFAULT, "Py_GetVersion");
  if (version) { /* The process has a Python, and can have only one. */
    if (!found) host->executable[0] = '\0';
    if (!strncmp(version(), EMC_PYTHON_VERSION ".", sizeof EMC_PYTHON_VERSION)) return EMC_SUCCESS;
    return emc_broken("this libEMCompute.so is for Python " EMC_PYTHON_VERSION
                      ", but the process runs %.*s; install emcompute into that Python",
                      (int)strcspn(version(), " "), version());
  }
  if (!found)
    return emc_broken("%s/bin has no " PYTHON "; reinstall emcompute with pip, and link to "
                      "the library where pip puts it", prefix);
  for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
    if (!emc_join(path, base, places[i]) || access(path, F_OK) != 0) continue;
    /* Global, because extension modules expect Python's symbols to be in the process. */
    return dlopen(path, RTLD_NOW | RTLD_GLOBAL) ? EMC_SUCCESS : emc_broken("%s", dlerror());
  }
  return emc_broken("%s has no " EMC_LIBPYTHON "; install it (on Debian: apt-get install lib" PYTHON
                    "), or use a Python built with --enable-shared", base);
}
