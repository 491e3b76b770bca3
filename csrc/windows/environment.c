/* Finds the Python that this library was installed into: a virtual environment, or the prefix of a
 * Python itself, as conda's are. */

#include <string.h>

#include "EMCompute.h"
#include "internal.h"

int32_t emc_open_environment(const char *prefix, emc_host *host) {
  char base[EMC_PATH_BYTES], path[EMC_PATH_BYTES];
  bool is_virtual = emc_join(path, prefix, "pyvenv.cfg") && emc_read_line(path, "home = ", base);
  if (!is_virtual) strcpy(base, prefix);
  emc_join(host->site, prefix, "Lib/site-packages");
  if (host->has_python) return EMC_SUCCESS;
  if (!emc_join(host->executable, prefix, is_virtual ? "Scripts/python.exe" : "python.exe") ||
      !emc_join(path, base, EMC_LIBPYTHON) || !emc_exists(path))
    return emc_broken("%s has no " EMC_LIBPYTHON "; install emcompute into a virtual environment, "
                      "and put that one's bin folder on PATH", base);
  if (emc_load_library(path, true)) return EMC_SUCCESS;
  return emc_broken("cannot load %s (%s)", path, emc_library_error());
}
