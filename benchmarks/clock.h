/* Timing for the C benchmarks. */

#ifndef CLOCK_H
#define CLOCK_H

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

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

#endif
