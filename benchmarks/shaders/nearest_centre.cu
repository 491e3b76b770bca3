extern "C" __global__ void run(const float *points, const float *centres, unsigned *out, unsigned n) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float point[16];
  for (unsigned d = 0; d < 16; d++) point[d] = points[i * 16 + d];
  unsigned best = 0;
  float least = 1e30f;
  for (unsigned c = 0; c < 64; c++) {
    float sum = 0;
    for (unsigned d = 0; d < 16; d++) {
      float gap = point[d] - centres[c * 16 + d];
      sum += gap * gap;
    }
    if (sum < least) least = sum, best = c;
  }
  out[i] = best;
}
