/* Loads each copy of the library that the command line names, as plug-ins do, and starts them all
 * at once. Prints what each then says of a handle that the first has made. */

#include <pthread.h>
#include <stdio.h>
#ifdef _WIN32
#include <windows.h>
#define dlopen(path, flags) LoadLibraryA(path)
#define dlsym(library, name) (void *)(uintptr_t)GetProcAddress(library, name)
#else
#include <dlfcn.h>
#endif

typedef struct {
  int (*device_default)(void **), (*flush)(void *);
  const char *(*last_error)(void);
  void *device;
  pthread_t thread;
} plugin;

static void *start(void *data) {
  plugin *self = data;
  if (self->device_default(&self->device)) puts(self->last_error());
  return NULL;
}

int main(int count, char **paths) {
  static plugin plugins[8];
  for (int i = 1; i < count; i++) {
    void *library = dlopen(paths[i], RTLD_NOW | RTLD_LOCAL);
    *(void **)&plugins[i].device_default = dlsym(library, "emc_device_default");
    *(void **)&plugins[i].flush = dlsym(library, "emc_device_flush");
    *(void **)&plugins[i].last_error = dlsym(library, "emc_last_error");
  }
  for (int i = 1; i < count; i++) pthread_create(&plugins[i].thread, NULL, start, &plugins[i]);
  for (int i = 1; i < count; i++) pthread_join(plugins[i].thread, NULL);
  for (int i = 1; i < count; i++) {
    const int status = plugins[i].flush(plugins[1].device), wrong = plugins[i].flush(NULL);
    printf("%d %d %s\n", status, wrong, plugins[i].last_error());
  }
  return 0;
}
