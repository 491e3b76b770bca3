extern "C" __global__ void run(const float *x, float *out, unsigned n) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
  if (i >= n || j >= n) return;
  int size = n, count = 0;
  float v[25];
  for (int dy = -2; dy <= 2; dy++) {
    for (int dx = -2; dx <= 2; dx++) {
      int row = min(max((int)j + dy, 0), size - 1);
      int col = min(max((int)i + dx, 0), size - 1);
      v[count] = x[row * size + col];
      count++;
    }
  }
  for (int a = 0; a < 24; a++) {
    for (int b = 0; b < 24 - a; b++) {
      if (v[b] > v[b + 1]) {
        float larger = v[b];
        v[b] = v[b + 1];
        v[b + 1] = larger;
      }
    }
  }
  out[j * n + i] = v[12];
}
