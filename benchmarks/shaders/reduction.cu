extern "C" __global__ void run(const float *x, float *out, unsigned n) {
  __shared__ float sums[256];
  unsigned t = threadIdx.x, i = blockIdx.x * 256 + t;
  float value = 0;
  if (i < n) value = x[i];
  sums[t] = value;
  __syncthreads();
  for (unsigned half = 128; half > 0; half >>= 1) {
    if (t < half) sums[t] += sums[t + half];
    __syncthreads();
  }
  if (t == 0) out[blockIdx.x] = sums[0];
}
