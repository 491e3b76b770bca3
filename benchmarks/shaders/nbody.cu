extern "C" __global__ void run(const float4 *bodies, float4 *out, unsigned n) {
  __shared__ float4 tile[256];
  unsigned t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  float4 own = bodies[i], pull = {0, 0, 0, 0};
  for (unsigned first = 0; first < n; first += 256) {
    tile[t] = bodies[first + t];
    __syncthreads();
    for (unsigned k = 0; k < 256; k++) {
      float3 d = {tile[k].x - own.x, tile[k].y - own.y, tile[k].z - own.z};
      float inverse = rsqrtf(d.x * d.x + d.y * d.y + d.z * d.z + 0.01f);
      float scale = tile[k].w * inverse * inverse * inverse;
      pull.x += d.x * scale, pull.y += d.y * scale, pull.z += d.z * scale;
    }
    __syncthreads();
  }
  out[i] = pull;
}
