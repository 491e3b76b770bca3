extern "C" __global__ void run(const float *x, float *out, unsigned n) {
  __shared__ float sums[256];
  unsigned t = threadIdx.x, row = blockIdx.x;
  float sum = 0;
  for (unsigned k = t; k < n; k += 256) {
    float value = x[row * n + k];
    sum += value * value;
  }
  sums[t] = sum;
  __syncthreads();
  for (unsigned half = 128; half > 0; half >>= 1) {
    if (t < half) sums[t] += sums[t + half];
    __syncthreads();
  }
  float scale = rsqrtf(sums[0]);
  for (unsigned k = t; k < n; k += 256) out[row * n + k] = x[row * n + k] * scale;
}
