/* exported DATA RUNS VALUE: checks that the export `work` turns a 1 into a value, and prints the
 * median seconds of some more runs. */

#include "clock.h"
#include "work.h"

static work *instance;
static float x[1024] = {1}, result[1024];

static void run_once(void) {
  if (work_run(instance, x, result)) exit(1);
}

int main(int count, char **words) {
  if (count != 4 || work_create(words[1], &instance)) return 1;
  run_once();
  if (atoi(words[2])) printf("%g\n", median_time(run_once, atoi(words[2])));
  work_free(instance);
  return result[0] != atof(words[3]);
}
