/* Checks and counters for the C benchmarks. */

#ifndef MEASURE_H
#define MEASURE_H

#include <stdio.h>
#include <string.h>

#include "EMCompute.h"
#include "clock.h"

#define REQUIRE(condition)                                             \
  do {                                                                 \
    if (!(condition)) {                                                \
      fprintf(stderr, "failed: %s: %s\n", #condition, emc_last_error()); \
      exit(1);                                                         \
    }                                                                  \
  } while (0)

/* A field of /proc/self/status, such as "VmRSS:", in MiB. */
static inline double memory_mib(const char *field) {
  char line[256];
  double kib = 0;
  FILE *status = fopen("/proc/self/status", "r");
  while (status && fgets(line, sizeof line, status))
    if (!strncmp(line, field, strlen(field))) kib = atof(line + strlen(field));
  REQUIRE(kib > 0 && fclose(status) == 0);
  return kib / 1024;
}

#endif
