extern "C" __global__ void run(const unsigned *x, float *out, unsigned n) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
  if (i >= n || j >= n) return;
  unsigned pixel = x[j * n + i];
  out[j * n + i] =
      0.299f * (pixel & 255) + 0.587f * ((pixel >> 8) & 255) + 0.114f * ((pixel >> 16) & 255);
}
