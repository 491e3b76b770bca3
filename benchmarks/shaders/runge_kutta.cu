const unsigned N = 12;
struct State { float v[N]; };

__device__ State slope(State s) {
  State d;
  for (unsigned i = 0; i < N; i++) {
    d.v[i] = (s.v[(i + 1) % N] - s.v[(i + N - 2) % N]) * s.v[(i + N - 1) % N] - s.v[i] + 8;
  }
  return d;
}

__device__ State moved(State s, State d, float h) {
  State r;
  for (unsigned i = 0; i < N; i++) r.v[i] = s.v[i] + h * d.v[i];
  return r;
}

extern "C" __global__ void run(const float *x, float *out, unsigned n, unsigned steps) {
  unsigned id = blockIdx.x * blockDim.x + threadIdx.x;
  if (id >= n) return;
  State s;
  for (unsigned i = 0; i < N; i++) s.v[i] = x[i * n + id];
  const float h = 0.005f;
  for (unsigned step = 0; step < steps; step++) {
    State a = slope(s), b = slope(moved(s, a, h / 2));
    State c = slope(moved(s, b, h / 2)), d = slope(moved(s, c, h));
    for (unsigned i = 0; i < N; i++) s.v[i] += h / 6 * (a.v[i] + 2 * (b.v[i] + c.v[i]) + d.v[i]);
  }
  for (unsigned i = 0; i < N; i++) out[i * n + id] = s.v[i];
}
