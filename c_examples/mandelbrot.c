/* Draws the Mandelbrot set.
 *
 *   ./mandelbrot ../examples/mandelbrot.wgsl mandelbrot.ppm */

#include <stdio.h>

#include "EMCompute.h"

enum { WIDTH = 960, HEIGHT = 720 };

/* The kernel's struct View, member for member. */
typedef struct {
  uint32_t size[2];
  float centre[2];
  float width;
  uint32_t steps;
} View;

static int fail(const char *path) {
  perror(path);
  return 1;
}

int main(int argc, char **argv) {
  static char source[1 << 16];
  static uint8_t pixels[HEIGHT * WIDTH][4];
  if (argc != 3) {
    fprintf(stderr, "usage: %s mandelbrot.wgsl picture.ppm\n", argv[0]);
    return 2;
  }
  FILE *file = fopen(argv[1], "rb");
  if (!file || fread(source, 1, sizeof source - 1, file) == 0) return fail(argv[1]);
  fclose(file);

  CKernel kernel = {.x = (WIDTH + 15) / 16, .y = (HEIGHT + 15) / 16, .z = 1};
  uintptr_t device = set_kernel_default_config(&kernel);
  if (device == EMC_INVALID_HANDLE) return 1;
  kernel.kernel_code_index = register_computing_kernel_code(device, source, "main");

  View view = {{WIDTH, HEIGHT}, {-0.65f, 0.0f}, 3.2f, 200};
  uint8_t *data[] = {(uint8_t *)&view, (uint8_t *)pixels};
  DataBinder binders[] = {{0, sizeof view, &data[0]}, {1, sizeof pixels, &data[1]}};
  GroupOfBinders group = {0, binders, 2};
  if (compute(&kernel, &group, 1) != 0) return 1;
  free_compute_cache();

  if (!(file = fopen(argv[2], "wb"))) return fail(argv[2]);
  fprintf(file, "P6 %d %d 255\n", WIDTH, HEIGHT);
  for (int i = 0; i < WIDTH * HEIGHT; i++) fwrite(pixels[i], 1, 3, file);
  if (fclose(file) != 0) return fail(argv[2]);
  printf("wrote %s\n", argv[2]);
  return 0;
}
