extern "C" __global__ void run(const unsigned *x, unsigned *out, unsigned n) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
  if (i >= n || j >= n) return;
  unsigned around = 0;
  for (unsigned dy = 0; dy < 3; dy++) {
    for (unsigned dx = 0; dx < 3; dx++) around += x[(j + n + dy - 1) % n * n + (i + n + dx - 1) % n];
  }
  unsigned own = x[j * n + i];
  out[j * n + i] = around == 3 || around - own == 3;
}
