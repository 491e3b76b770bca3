__device__ void insert(float *best, float d) {
  best[7] = d;
  for (int j = 7; j > 0; j--) {
    if (best[j - 1] <= best[j]) break;
    float larger = best[j - 1];
    best[j - 1] = best[j];
    best[j] = larger;
  }
}

extern "C" __global__ void run(const float4 *points, float *out, unsigned n, unsigned count) {
  unsigned id = blockIdx.x * blockDim.x + threadIdx.x;
  if (id >= n) return;
  float4 own = points[id];
  float best[8];
  for (int j = 0; j < 8; j++) best[j] = 1e30f;
  for (unsigned k = 0; k < count; k++) {
    float4 p = points[k];
    float x = p.x - own.x, y = p.y - own.y, z = p.z - own.z, d = x * x + y * y + z * z;
    if (d < best[7]) insert(best, d);
  }
  float sum = 0;
  for (int j = 0; j < 8; j++) sum += sqrtf(best[j]);
  out[id] = sum / 8;
}
