/* Runs a two-layer network on a batch. The weights are made up; yours would come from a file.
 *
 *   cc mlp.c -o mlp -lm $(emcompute config --cflags --libs) */

#include <math.h>
#include <stdio.h>

#include "EMCompute.h"

enum { BATCH = 4, INPUTS = 20, HIDDEN = 32, CLASSES = 5 };

static emc_device device;

static void check(emc_status status) {
  if (status == EMC_SUCCESS) return;
  fprintf(stderr, "%s\n", emc_last_error());
  exit(1);
}

/* A matrix of values along a sine wave, or with no rows, a vector. */
static emc_array wave(double rate, int64_t rows, int64_t columns) {
  static float values[INPUTS * HIDDEN];
  const int64_t shape[] = {rows, columns};
  const size_t count = (size_t)((rows ? rows : 1) * columns);
  for (size_t i = 0; i < count; i++) values[i] = (float)(sin(rate * (double)i) / 2);
  emc_array array;
  check(emc_array_create(device, EMC_FLOAT32, shape + !rows, rows ? 2 : 1, values,
                         count * sizeof *values, &array));
  return array;
}

/* Applies an operation, and frees the arrays that it was given. Queued work keeps what it needs. */
static emc_array consume(const char *name, const emc_argument *arguments, size_t count) {
  emc_array result;
  check(emc_array_apply(name, arguments, count, &result, 1));
  for (size_t i = 0; i < count; i++) check(emc_array_free(arguments[i].array));
  return result;
}

int main(void) {
  check(emc_device_create(NULL, &device));
  emc_argument first[] = {emc_argument_array(NULL, wave(0.37, BATCH, INPUTS)),
                          emc_argument_array("weight", wave(0.91, INPUTS, HIDDEN)),
                          emc_argument_array("bias", wave(1.3, 0, HIDDEN)),
                          emc_argument_text("activation", "relu")};
  emc_argument second[] = {emc_argument_array(NULL, consume("dense", first, 4)),
                           emc_argument_array("weight", wave(1.7, HIDDEN, CLASSES)),
                           emc_argument_array("bias", wave(2.3, 0, CLASSES))};
  emc_argument logits = emc_argument_array(NULL, consume("dense", second, 3));
  emc_argument chances = emc_argument_array("p", consume("softmax", &logits, 1));

  emc_array best[2];
  int64_t classes[BATCH];
  float confidence[BATCH];
  check(emc_array_evaluate("argmax(p, axis=1), max(p, axis=1)", &chances, 1, best, 2));
  check(emc_array_read(best[0], classes, sizeof classes));
  check(emc_array_read(best[1], confidence, sizeof confidence));
  for (int i = 0; i < BATCH; i++)
    printf("row %d: class %d, chance %.4f\n", i, (int)classes[i], confidence[i]);

  check(emc_array_free(chances.array));
  check(emc_array_free(best[0]));
  check(emc_array_free(best[1]));
  check(emc_device_free(device));
  return 0;
}
