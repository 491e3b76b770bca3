extern "C" __global__ void run(const float *x, float *out, unsigned n) {
  unsigned col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
  if (col == 0 || row == 0 || col >= n - 1 || row >= n - 1) return;
  unsigned i = row * n + col;
  out[i] = x[i] + 0.2f * (x[i - 1] + x[i + 1] + x[i - n] + x[i + n] - 4.0f * x[i]);
}
