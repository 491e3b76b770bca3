/* driver DATA FILE...: runs the export `work` on each file's bytes, and replaces them with the
 * results. It prints each run's error, if any, and a form feed. */

#include <stdio.h>
#include <stdlib.h>

#include "work.h"

int main(int count, char **words) {
  const size_t sizes[] = {SIZES}, ports = sizeof sizes / sizeof *sizes;
  void *arrays[sizeof sizes / sizeof *sizes];
  work *instance;
  if (work_create(words[1], &instance)) return puts(work_last_error()), 3;
  for (size_t n = 0; n < ports; n++) arrays[n] = malloc(sizes[n]);
  for (int round = 2; round < count; round++) {
    FILE *file = fopen(words[round], "rb");
    for (size_t n = 0; n != GIVEN; n++)
      if (fread(arrays[n], 1, sizes[n], file) != sizes[n]) return 2;
    printf("%s\f", work_run(instance ARRAYS) ? work_last_error() : "");
    file = freopen(words[round], "wb", file);
    for (size_t n = GIVEN; n < ports; n++) fwrite(arrays[n], 1, sizes[n], file);
    fclose(file);
  }
  for (size_t n = 0; n < ports; n++) free(arrays[n]);
  work_free(instance);
  return 0;
}
