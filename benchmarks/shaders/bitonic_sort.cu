extern "C" __global__ void run(const unsigned *x, unsigned *out) {
  __shared__ unsigned keys[256];
  unsigned t = threadIdx.x, i = blockIdx.x * 256 + t;
  keys[t] = x[i];
  __syncthreads();
  for (unsigned k = 2; k <= 256; k <<= 1) {
    for (unsigned j = k >> 1; j > 0; j >>= 1) {
      unsigned other = t ^ j;
      if (other > t) {
        unsigned a = keys[t], b = keys[other];
        if ((a > b) == ((t & k) == 0)) keys[t] = b, keys[other] = a;
      }
      __syncthreads();
    }
  }
  out[i] = keys[t];
}
