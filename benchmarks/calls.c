/* Seconds for a warm operation on small arrays, with the evaluation and the freeing of its result. */

#include "measure.h"

enum { N = 1024, CALLS = 2000, REPEATS = 7 };

static emc_device device;
static emc_array a, b, c;
static const int64_t shape = N;

static emc_array sum(void) {
  emc_array result;
  emc_argument arguments[] = {emc_argument_array(NULL, a), emc_argument_array(NULL, b)};
  REQUIRE(!emc_array_apply("add", arguments, 2, &result, 1));
  return result;
}

static emc_array scaled(void) {
  emc_array result;
  emc_argument arguments[] = {emc_argument_array(NULL, a), emc_argument_number(NULL, 2.5)};
  REQUIRE(!emc_array_apply("multiply", arguments, 2, &result, 1));
  return result;
}

static emc_array sum_into(void) {
  emc_argument arguments[] = {emc_argument_array(NULL, a), emc_argument_array(NULL, b),
                              emc_argument_array("out", c)};
  REQUIRE(!emc_array_apply("add", arguments, 3, NULL, 0));
  return NULL;
}

static emc_array zeros(void) {
  emc_array result;
  REQUIRE(!emc_array_create(device, EMC_FLOAT32, &shape, 1, NULL, 0, &result));
  return result;
}

static emc_array five_steps(void) {
  emc_array result;
  emc_argument arguments[] = {emc_argument_array("a", a), emc_argument_array("b", b)};
  REQUIRE(!emc_array_evaluate("sqrt(a * b + 1.5) * a - b", arguments, 2, &result, 1));
  return result;
}

static emc_array (*job)(void);

static void repeat(void) {
  for (int i = 0; i < CALLS; i++) {
    emc_array result = job();
    REQUIRE(!result || !(emc_array_eval(&result, 1) || emc_array_free(result)));
  }
  REQUIRE(!emc_device_synchronize(device));
}

int main(void) {
  static float values[N];
  const float fills[] = {2, 1.25f, 0}, expected[] = {3.25f, 5, 3.25f, 0, 2.75f};
  emc_array (*jobs[])(void) = {sum, scaled, sum_into, zeros, five_steps};
  emc_array *arrays[] = {&a, &b, &c};
  REQUIRE(!emc_device_create(NULL, &device));
  for (int i = 0; i < 3; i++) {
    *arrays[i] = zeros();
    REQUIRE(!emc_array_fill(*arrays[i], &fills[i], sizeof(float)));
  }
  for (int i = 0; i < 5; i++) {
    job = jobs[i];
    emc_array result = job();
    REQUIRE(!emc_array_read(result ? result : c, values, sizeof values));
    REQUIRE(values[N - 1] > expected[i] - 1e-5f && values[N - 1] < expected[i] + 1e-5f);
    REQUIRE(!emc_array_free(result));
    printf("%g\n", median_time(repeat, REPEATS) / CALLS);
  }
  return 0;
}
