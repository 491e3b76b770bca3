extern "C" __global__ void run(const unsigned *x, const unsigned *text, unsigned *out, unsigned n,
                               unsigned letters) {
  unsigned id = blockIdx.x * blockDim.x + threadIdx.x;
  if (id >= n) return;
  unsigned word[32], row[33];
  for (unsigned j = 0; j < 32; j++) word[j] = x[j * n + id];
  for (unsigned j = 0; j <= 32; j++) row[j] = j;
  for (unsigned i = 0; i < letters; i++) {
    unsigned letter = text[i], diagonal = row[0];
    row[0] = i + 1;
    for (unsigned j = 1; j <= 32; j++) {
      unsigned above = row[j];
      row[j] = min(min(above, row[j - 1]) + 1, diagonal + (word[j - 1] != letter));
      diagonal = above;
    }
  }
  out[id] = row[32];
}
