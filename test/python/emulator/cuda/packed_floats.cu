// Blackwell's arithmetic on pairs of floats.

extern "C" __global__ void packed(const float2 *in, float2 *out) {
  unsigned i = threadIdx.x, n = blockDim.x;
  float2 a = in[i], b = in[n + i], c = in[2 * n + i];
  out[i] = __fadd2_rn(a, b);
  out[n + i] = __fadd2_rd(a, b);
  out[2 * n + i] = __fmul2_rn(a, b);
  out[3 * n + i] = __ffma2_rn(a, b, c);
}
