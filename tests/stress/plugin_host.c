/* Loads the library privately, uses it and unloads it, twice over. */

#include <dlfcn.h>

#include "EMCompute.h"

#define FUNCTION(name) ((__typeof__(&name))(uintptr_t)dlsym(library, #name))

int main(int argc, char **argv) {
  for (int round = 0; argc == 2 && round < 2; round++) {
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    const int64_t two = 2;
    int32_t values[] = {round, 7};
    emc_device device;
    emc_array x;
    if (!library || FUNCTION(emc_device_create)(NULL, &device) ||
        FUNCTION(emc_array_create)(device, EMC_INT32, &two, 1, values, sizeof values, &x))
      return 1;
    const emc_argument argument = emc_argument_array("x", x);
    if (FUNCTION(emc_array_evaluate)("x * x + 1", &argument, 1, &x, 1) ||
        FUNCTION(emc_array_read)(x, values, sizeof values) || values[1] != 50 || dlclose(library))
      return 2;
  }
  return argc != 2;
}
