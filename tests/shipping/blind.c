/* Preloaded, it ends a process that touches any Python's file outside the folder $VISIBLE. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void look_at(const char *path) {
  const char *visible = getenv("VISIBLE");
  if (!path || path[0] != '/' || !strcasestr(path, "python") || !strncmp(path, visible, strlen(visible))) return;
  fprintf(stderr, "%s is outside %s\n", path, visible);
  _exit(99);
}

#define WATCH(result, name, parameters, arguments)                            \
  result name parameters {                                                    \
    look_at(path);                                                            \
    return ((result(*) parameters)dlsym(RTLD_NEXT, #name))arguments;          \
  }

WATCH(int, open, (const char *path, int flags, int mode), (path, flags, mode))
WATCH(int, open64, (const char *path, int flags, int mode), (path, flags, mode))
WATCH(int, stat, (const char *path, void *found), (path, found))
WATCH(int, stat64, (const char *path, void *found), (path, found))
WATCH(void *, opendir, (const char *path), (path))
WATCH(FILE *, fopen64, (const char *path, const char *mode), (path, mode))
