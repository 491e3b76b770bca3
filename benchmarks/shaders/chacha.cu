__device__ unsigned rotated(unsigned v, unsigned by) { return (v << by) | (v >> (32 - by)); }

__device__ void quarter_round(unsigned *s, unsigned a, unsigned b, unsigned c, unsigned d) {
  s[a] += s[b]; s[d] = rotated(s[d] ^ s[a], 16);
  s[c] += s[d]; s[b] = rotated(s[b] ^ s[c], 12);
  s[a] += s[b]; s[d] = rotated(s[d] ^ s[a], 8);
  s[c] += s[d]; s[b] = rotated(s[b] ^ s[c], 7);
}

extern "C" __global__ void run(const unsigned *x, unsigned *out, unsigned n) {
  unsigned id = blockIdx.x * blockDim.x + threadIdx.x;
  if (id >= n) return;
  unsigned first[16], s[16];
  for (unsigned i = 0; i < 16; i++) first[i] = x[i];
  first[12] = id;
  for (unsigned i = 0; i < 16; i++) s[i] = first[i];
  for (unsigned round = 0; round < 10; round++) {
    for (unsigned i = 0; i < 4; i++) quarter_round(s, i, 4 + i, 8 + i, 12 + i);
    for (unsigned i = 0; i < 4; i++) {
      quarter_round(s, i, 4 + (i + 1) % 4, 8 + (i + 2) % 4, 12 + (i + 3) % 4);
    }
  }
  for (unsigned i = 0; i < 16; i++) out[i * n + id] = s[i] + first[i];
}
