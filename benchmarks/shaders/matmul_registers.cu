extern "C" __global__ void run(const float *a, const float *b, float *out, unsigned n) {
  __shared__ float left[1024], right[1024];
  unsigned tx = threadIdx.x, ty = threadIdx.y, thread = ty * 16 + tx;
  float sums[8][8] = {};
  for (unsigned first = 0; first < n; first += 8) {
    for (unsigned part = 0; part < 4; part++) {
      unsigned e = part * 256 + thread;
      left[e % 8 * 128 + e / 8] = a[(blockIdx.y * 128 + e / 8) * n + first + e % 8];
      right[e] = b[(first + e / 128) * n + blockIdx.x * 128 + e % 128];
    }
    __syncthreads();
    for (unsigned k = 0; k < 8; k++) {
      float column[8], row[8];
      for (unsigned i = 0; i < 8; i++) {
        column[i] = left[k * 128 + ty * 8 + i];
        row[i] = right[k * 128 + tx * 8 + i];
      }
      for (unsigned i = 0; i < 8; i++)
        for (unsigned j = 0; j < 8; j++) sums[i][j] += column[i] * row[j];
    }
    __syncthreads();
  }
  for (unsigned i = 0; i < 8; i++)
    for (unsigned j = 0; j < 8; j++)
      out[(blockIdx.y * 128 + ty * 8 + i) * n + blockIdx.x * 128 + tx * 8 + j] = sums[i][j];
}
