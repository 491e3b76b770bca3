const int N = 10;

extern "C" __global__ void run(const float *a, const float *b, float *out, unsigned n) {
  unsigned id = blockIdx.x * blockDim.x + threadIdx.x;
  if (id >= n) return;
  float l[N][N], y[N];
  for (unsigned i = 0; i < N; i++) {
    for (unsigned j = 0; j <= i; j++) {
      float sum = a[(i * N + j) * n + id];
      for (unsigned k = 0; k < j; k++) sum -= l[i][k] * l[j][k];
      if (i == j) l[i][j] = sqrtf(sum); else l[i][j] = sum / l[j][j];
    }
  }
  for (unsigned i = 0; i < N; i++) {
    float sum = b[i * n + id];
    for (unsigned k = 0; k < i; k++) sum -= l[i][k] * y[k];
    y[i] = sum / l[i][i];
  }
  for (int i = N - 1; i >= 0; i--) {
    for (int k = i + 1; k < N; k++) y[i] -= l[k][i] * y[k];
    y[i] /= l[i][i];
    out[i * n + id] = y[i];
  }
}
