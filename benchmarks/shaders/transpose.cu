extern "C" __global__ void run(const float *x, float *out, unsigned n) {
  __shared__ float tile[32][33];
  unsigned tx = threadIdx.x, ty = threadIdx.y;
  for (unsigned j = 0; j < 32; j += 8)
    tile[ty + j][tx] = x[(blockIdx.y * 32 + ty + j) * n + blockIdx.x * 32 + tx];
  __syncthreads();
  for (unsigned j = 0; j < 32; j += 8)
    out[(blockIdx.x * 32 + ty + j) * n + blockIdx.y * 32 + tx] = tile[tx][ty + j];
}
