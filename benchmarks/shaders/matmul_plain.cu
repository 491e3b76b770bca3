extern "C" __global__ void run(const float *a, const float *b, float *out, unsigned n) {
  unsigned col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
  if (col >= n || row >= n) return;
  float sum = 0;
  for (unsigned k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + col];
  out[row * n + col] = sum;
}
