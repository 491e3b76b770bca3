/* Finds the Python that this library was installed into. Nothing is baked in at build time, which
 * may happen in a temporary environment, and nothing is taken from PATH or PYTHONHOME, which belong
 * to the host program. */

#include <string.h>
#include <unistd.h>

#include "EMCompute.h"
#include "internal.h"

#define PYTHON "python" EMC_PYTHON_VERSION

/* The interpreter of a console script. Installers put a long or odd path on a second line. */
static bool read_interpreter(const char *script, char *executable) {
  char line[EMC_PATH_BYTES];
  if (!emc_read_line(script, "'''exec' ", line) && !emc_read_line(script, "#!", line)) return false;
  bool quoted = line[0] == '"' || line[0] == '\'';
  char end[] = {quoted ? line[0] : ' ', '\0'};
  char *path = line + quoted;
  path[strcspn(path, end)] = '\0';
  strcpy(executable, path);
  return access(executable, X_OK) == 0;
}

static bool find_executable(const char *prefix, emc_host *host) {
  char script[EMC_PATH_BYTES];
  emc_join(host->site, prefix, "lib/" PYTHON "/site-packages");
  if (emc_join(host->executable, prefix, "bin/" PYTHON) && access(host->executable, X_OK) == 0 &&
      emc_has(prefix, "pyvenv.cfg"))
    return true;
  /* Not a virtual environment: perhaps `pip install --user`, whose prefix has no Python. */
  if (emc_join(script, prefix, "bin/emcompute") && read_interpreter(script, host->executable))
    return true;
  return emc_join(host->executable, prefix, "bin/" PYTHON) && access(host->executable, X_OK) == 0;
}

/* The prefix of the Python that a virtual environment was made from, or else of this one. */
static bool find_base(const char *executable, char *base) {
  char path[EMC_PATH_BYTES], home[EMC_PATH_BYTES];
  strcpy(home, executable);
  emc_go_up(home, 2);
  bool is_virtual = emc_join(path, home, "pyvenv.cfg") && emc_read_line(path, "home = ", home) &&
                    emc_join(path, home, PYTHON) && realpath(path, base);
  if (!is_virtual && !realpath(executable, base)) return false;
  emc_go_up(base, 2);
  return true;
}

int32_t emc_open_environment(const char *prefix, emc_host *host) {
  static const char *const places[] = {"lib/" EMC_LIBPYTHON, "lib64/" EMC_LIBPYTHON,
                                       "lib/" EMC_MULTIARCH "/" EMC_LIBPYTHON};
  char base[EMC_PATH_BYTES], path[EMC_PATH_BYTES];
  bool found = find_executable(prefix, host) && find_base(host->executable, base);
  if (!found) host->executable[0] = '\0';
  if (host->has_python) return EMC_SUCCESS;
  if (!found)
    return emc_broken("%s/bin has no " PYTHON "; reinstall emcompute with pip, and link to "
                      "the library where pip puts it", prefix);
  for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
    if (!emc_join(path, base, places[i]) || !emc_exists(path)) continue;
    return emc_load_library(path, true) ? EMC_SUCCESS : emc_broken("%s", emc_library_error());
  }
  return emc_broken("%s has no " EMC_LIBPYTHON "; install it (on Debian: apt-get install lib" PYTHON
                    "), or use a Python built with --enable-shared", base);
}
