extern "C" __global__ void run(const unsigned *x, unsigned *out, unsigned n) {
  __shared__ unsigned bins[256];
  unsigned t = threadIdx.x;
  bins[t] = 0;
  __syncthreads();
  for (unsigned i = blockIdx.x * 256 + t; i < n; i += gridDim.x * 256) {
    unsigned word = x[i];
    for (unsigned shift = 0; shift < 32; shift += 8) atomicAdd(&bins[(word >> shift) & 255], 1);
  }
  __syncthreads();
  atomicAdd(&out[t], bins[t]);
}
