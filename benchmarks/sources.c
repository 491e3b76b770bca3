/* Compiles the entry points of whole.wgsl, in the folder given, in three ways. Prints the seconds
 * that each takes: a module, a kernel of the whole file for each, and a file for each. */

#include "measure.h"

static void load(emc_device device, const char *folder, const char *file, const char *entry_point) {
  char path[4096];
  const emc_kernel_options options = {.size = sizeof options, .entry_point = entry_point};
  emc_kernel kernel;
  snprintf(path, sizeof path, "%s/%s.wgsl", folder, file);
  REQUIRE(!emc_kernel_load(device, path, &options, &kernel));
  REQUIRE(!emc_kernel_free(kernel));
}

int main(int count, char **words) {
  char path[4096];
  emc_device device;
  if (count < 2) return 2;
  snprintf(path, sizeof path, "%s/whole.wgsl", words[1]);
  REQUIRE(!emc_device_default(&device));
  for (int round = 0; round < 6; round++) {
    emc_module module;
    emc_kernel kernel;
    const char *const *names;
    size_t entries;
    const double start = now();
    REQUIRE(!emc_module_load(device, path, NULL, &module));
    REQUIRE(!emc_module_entry_points(module, &names, &entries));
    for (size_t i = 0; i < entries; i++) {
      REQUIRE(!emc_module_kernel(module, names[i], NULL, &kernel));
      REQUIRE(!emc_kernel_free(kernel));
    }
    const double second = now();
    for (size_t i = 0; i < entries; i++) load(device, words[1], "whole", names[i]);
    const double third = now();
    for (size_t i = 0; i < entries; i++) load(device, words[1], names[i], NULL);
    printf("%g %g %g\n", second - start, third - second, now() - third);
    REQUIRE(!emc_module_free(module));
  }
  return 0;
}
