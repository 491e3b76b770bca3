extern "C" __global__ void run(unsigned *out, unsigned n) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
  if (i >= n || j >= n) return;
  float2 c = {i * (3.0f / n) - 2.0f, j * (3.0f / n) - 1.5f}, z = {0, 0};
  unsigned steps = 0;
  while (steps < 256 && z.x * z.x + z.y * z.y <= 4.0f) {
    z = {z.x * z.x - z.y * z.y + c.x, 2.0f * z.x * z.y + c.y};
    steps++;
  }
  out[j * n + i] = steps;
}
