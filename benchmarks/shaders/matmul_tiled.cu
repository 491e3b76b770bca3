extern "C" __global__ void run(const float *a, const float *b, float *out, unsigned n) {
  __shared__ float left[16][16], right[16][16];
  unsigned tx = threadIdx.x, ty = threadIdx.y, col = blockIdx.x * 16 + tx, row = blockIdx.y * 16 + ty;
  float sum = 0;
  for (unsigned first = 0; first < n; first += 16) {
    left[ty][tx] = a[row * n + first + tx];
    right[ty][tx] = b[(first + ty) * n + col];
    __syncthreads();
    for (unsigned k = 0; k < 16; k++) sum += left[ty][k] * right[k][tx];
    __syncthreads();
  }
  out[row * n + col] = sum;
}
