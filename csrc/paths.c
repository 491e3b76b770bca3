#include <string.h>

#include "internal.h"

bool emc_join(char *path, const char *folder, const char *rest) {
  int length = snprintf(path, EMC_PATH_BYTES, "%s/%s", folder, rest);
  return length > 0 && length < EMC_PATH_BYTES;
}

void emc_go_up(char *path, int levels) {
  for (char *slash; levels > 0 && (slash = strrchr(path, '/')); levels--) *slash = '\0';
}

bool emc_has(const char *folder, const char *rest) {
  char path[EMC_PATH_BYTES];
  return emc_join(path, folder, rest) && emc_exists(path);
}

bool emc_read_line(const char *file, const char *start, char *rest) {
  FILE *stream = emc_read_file(file);
  if (!stream) return false;
  char line[EMC_PATH_BYTES];
  bool found = false;
  while (!found && fgets(line, sizeof line, stream)) found = !strncmp(line, start, strlen(start));
  fclose(stream);
  if (!found) return false;
  line[strcspn(line, "\r\n")] = '\0';
  strcpy(rest, line + strlen(start));
  return true;
}
