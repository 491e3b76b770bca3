/* What the C tests share. A test program runs the case that its first argument names. */

#ifndef CHECK_H
#define CHECK_H

#include <stdio.h>
#include <string.h>

#include "EMCompute.h"

#define CHECK(condition)                                                                        \
  do {                                                                                          \
    if (!(condition)) {                                                                         \
      fprintf(stderr, "line %d: %s\nlast error: %s\n", __LINE__, #condition, emc_last_error()); \
      exit(1);                                                                                  \
    }                                                                                           \
  } while (0)

#define OK(call) CHECK((call) == EMC_SUCCESS)
#define FAILS(call, result, text) CHECK((call) == (result) && strstr(emc_last_error(), text))

#ifdef EMCOMPUTE_HANDLES_HPP
template <class Work>
static bool throws(emc_status status, const char *text, Work work) {
  try {
    work();
  } catch (const emc::Error &error) {
    return error.status() == status && strstr(error.what(), text);
  }
  return false;
}
#endif

/* Python finds the cases by this macro, and so does main through the constructor. */
#define CASE(name)                                                  \
  static void name(void);                                           \
  __attribute__((constructor)) static void list_##name(void) {      \
    cases[case_count].title = #name, cases[case_count++].run = name; \
  }                                                                 \
  static void name(void)

static struct {
  const char *title;
  void (*run)(void);
} cases[64];
static int case_count;

int main(int argc, char **argv) {
  for (int i = 0; argc == 2 && i < case_count; i++) {
    if (strcmp(argv[1], cases[i].title) != 0) continue;
    cases[i].run();
    puts("passed");
    return 0;
  }
  return 2;
}

#endif
