/* Clocks and counters for the C benchmarks. */

#ifndef MEASURE_H
#define MEASURE_H

#include <stdio.h>
#include <string.h>
#include <time.h>

#include "EMCompute.h"

#define REQUIRE(condition)                                             \
  do {                                                                 \
    if (!(condition)) {                                                \
      fprintf(stderr, "failed: %s: %s\n", #condition, emc_last_error()); \
      exit(1);                                                         \
    }                                                                  \
  } while (0)

static inline double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

static inline int by_value(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median seconds of a call, after a tenth as many calls to warm up. */
static inline double median_time(void (*work)(void), int repeats) {
  static double times[10000];
  for (int i = -repeats / 10 - 1; i < repeats; i++) {
    double start = now();
    work();
    times[i < 0 ? 0 : i] = now() - start;
  }
  qsort(times, (size_t)repeats, sizeof *times, by_value);
  return times[repeats / 2];
}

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
