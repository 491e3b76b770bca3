__device__ float draw(unsigned *state) {
  *state = *state * 747796405u + 2891336453u;
  unsigned word = ((*state >> ((*state >> 28) + 4)) ^ *state) * 277803737u;
  return (((word >> 22) ^ word) >> 8) / 16777216.0f;
}

extern "C" __global__ void run(unsigned *out) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x, state = i, hits = 0;
  for (int k = 0; k < 1000; k++) {
    float x = draw(&state);
    float y = draw(&state);
    if (x * x + y * y < 1.0f) hits++;
  }
  out[i] = hits;
}
