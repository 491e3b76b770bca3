/* Reads the manifest that `emcompute bundle` writes. Each line is a word and a path:
 *
 *   file     must be there and not empty, or else some call would fail much later
 *   home     Python's prefix
 *   path     a folder of its standard library
 *   site     the folder of packages
 *   needed   a library that others need and would not find; the system's own copy comes first
 *   python   Python's library, on the last line
 */

#include <string.h>

#include "EMCompute.h"
#include "internal.h"

#define ADVICE "; copy the whole bundle again"

static int32_t follow(const char *word, const char *path, emc_host *host) {
  if (!strcmp(word, "file") && !emc_exists(path))
    return emc_broken("the bundle lacks %s" ADVICE, path);
  if (!strcmp(word, "home")) strcpy(host->home, path);
  if (!strcmp(word, "site")) strcpy(host->site, path);
  if (!strcmp(word, "path")) strcpy(host->search_path[host->search_path[0][0] != '\0'], path);
  bool is_python = !strcmp(word, "python") && !host->has_python;
  bool is_needed = !strcmp(word, "needed") && !emc_load_library(strrchr(path, '/') + 1, false);
  if ((is_python || is_needed) && !emc_load_library(path, is_python))
    return emc_broken("cannot load %s (%s)" ADVICE, path, emc_library_error());
  return EMC_SUCCESS;
}

int32_t emc_open_bundle(const char *runtime, emc_host *host) {
  char line[EMC_PATH_BYTES], path[EMC_PATH_BYTES];
  FILE *manifest = emc_join(path, runtime, "manifest") ? emc_read_file(path) : NULL;
  if (!manifest) return emc_broken("the bundle lacks %s" ADVICE, path);
  int32_t status = EMC_SUCCESS;
  bool is_whole = false;
  host->search_path[0][0] = '\0';
  while (status == EMC_SUCCESS && fgets(line, sizeof line, manifest)) {
    line[strcspn(line, "\r\n")] = '\0';
    char *space = strchr(line, ' ');
    if (!space || !emc_join(path, runtime, space + 1)) break;
    *space = '\0';
    is_whole = !strcmp(line, "python");
    status = follow(line, path, host);
  }
  fclose(manifest);
  if (status != EMC_SUCCESS || is_whole) return status;
  return emc_broken("%s/manifest is damaged" ADVICE, runtime);
}
