extern "C" __global__ void run(const float *x, float *out, unsigned n) {
  unsigned id = blockIdx.x * blockDim.x + threadIdx.x;
  if (id >= n) return;
  float v[32];
  for (unsigned i = 0; i < 32; i++) v[i] = x[i * n + id];
  for (unsigned size = 2; size <= 32; size *= 2) {
    for (unsigned gap = size / 2; gap > 0; gap /= 2) {
      for (unsigned i = 0; i < 32; i++) {
        unsigned other = i ^ gap;
        if (other < i) continue;
        float low = fminf(v[i], v[other]), high = fmaxf(v[i], v[other]);
        bool rises = (i & size) == 0;
        v[i] = rises ? low : high;
        v[other] = rises ? high : low;
      }
    }
  }
  for (unsigned i = 0; i < 32; i++) out[i * n + id] = v[i];
}
