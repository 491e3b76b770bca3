extern "C" __global__ void run(const unsigned *x, unsigned *out) {
  __shared__ unsigned tree[512];
  unsigned t = threadIdx.x, first = blockIdx.x * 512, gap = 1;
  tree[t] = x[first + t];
  tree[t + 256] = x[first + t + 256];
  for (unsigned busy = 256; busy > 0; busy >>= 1) {
    __syncthreads();
    if (t < busy) tree[gap * (2 * t + 2) - 1] += tree[gap * (2 * t + 1) - 1];
    gap *= 2;
  }
  if (t == 0) tree[511] = 0;
  for (unsigned busy = 1; busy < 512; busy *= 2) {
    gap >>= 1;
    __syncthreads();
    if (t < busy) {
      unsigned left = gap * (2 * t + 1) - 1, right = left + gap, kept = tree[left];
      tree[left] = tree[right];
      tree[right] += kept;
    }
  }
  __syncthreads();
  out[first + t] = tree[t];
  out[first + t + 256] = tree[t + 256];
}
