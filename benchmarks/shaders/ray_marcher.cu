__device__ float scene(float3 p) {
  float x = p.x - 2.0f * floorf(p.x * 0.5f) - 1.0f, z = p.z - 2.0f * floorf(p.z * 0.5f) - 1.0f;
  float sphere = sqrtf(x * x + p.y * p.y + z * z) - 0.6f;
  return fminf(sphere, p.y + 1.0f + 0.1f * sinf(p.x) * cosf(p.z));
}

extern "C" __global__ void run(float *out, unsigned n) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
  if (i >= n || j >= n) return;
  float u = (float)i / n - 0.5f, v = (float)j / n - 0.9f, scale = rsqrtf(u * u + v * v + 1.0f);
  float3 ray = {u * scale, v * scale, scale};
  float depth = 0;
  for (int k = 0; k < 128; k++) {
    float gap = scene({ray.x * depth, 2.0f + ray.y * depth, ray.z * depth});
    depth += gap;
    if (gap < 0.001f || depth > 40.0f) break;
  }
  out[j * n + i] = fminf(depth, 40.0f);
}
