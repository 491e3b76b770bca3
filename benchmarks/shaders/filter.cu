extern "C" __global__ void run(const float *x, const float *weights, float *out, unsigned n) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
  if (i >= n || j >= n) return;
  int size = n;
  float sum = 0;
  for (int dy = -4; dy <= 4; dy++) {
    for (int dx = -4; dx <= 4; dx++) {
      int row = min(max((int)j + dy, 0), size - 1);
      int col = min(max((int)i + dx, 0), size - 1);
      sum += weights[(dy + 4) * 9 + dx + 4] * x[row * size + col];
    }
  }
  out[j * n + i] = sum;
}
