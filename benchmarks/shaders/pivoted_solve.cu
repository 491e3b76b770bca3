const int N = 6;

extern "C" __global__ void run(const float *a, const float *b, float *out, unsigned n) {
  unsigned id = blockIdx.x * blockDim.x + threadIdx.x;
  if (id >= n) return;
  float m[N][N + 1];
  for (unsigned i = 0; i < N; i++) {
    for (unsigned j = 0; j < N; j++) m[i][j] = a[(i * N + j) * n + id];
    m[i][N] = b[i * n + id];
  }
  for (unsigned k = 0; k < N; k++) {
    unsigned pivot = k;
    for (unsigned i = k + 1; i < N; i++) {
      if (fabsf(m[i][k]) > fabsf(m[pivot][k])) pivot = i;
    }
    for (unsigned j = k; j <= N; j++) {
      float kept = m[k][j];
      m[k][j] = m[pivot][j];
      m[pivot][j] = kept;
    }
    for (unsigned i = 0; i < N; i++) {
      if (i == k) continue;
      float factor = m[i][k] / m[k][k];
      for (unsigned j = k + 1; j <= N; j++) m[i][j] -= factor * m[k][j];
    }
  }
  for (unsigned i = 0; i < N; i++) out[i * n + id] = m[i][N] / m[i][i];
}
