extern "C" __global__ void run(const float *x, float *out, unsigned n) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] += 2.0f * x[i];
}
