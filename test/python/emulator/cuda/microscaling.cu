// The casts of the block-scaled formats, each on a pair of numbers.

#include <cuda_fp4.h>
#include <cuda_fp8.h>
#include <initializer_list>

extern "C" __global__ void casts(const float2 *in, float2 *out) {
  float2 x = in[threadIdx.x], size = {fabsf(x.x), fabsf(x.y)};
  auto put = [&](float2 value) {
    out[threadIdx.x] = value;
    out += blockDim.x;
  };
  put(__half22float2(__nv_cvt_fp4x2_to_halfraw2(
      __nv_cvt_float2_to_fp4x2(x, __NV_E2M1, cudaRoundNearest), __NV_E2M1)));
  for (cudaRoundMode mode : {cudaRoundZero, cudaRoundPosInf})
    put(__bfloat1622float2(__nv_cvt_e8m0x2_to_bf162raw(
        __nv_cvt_float2_to_e8m0x2(size, __NV_SATFINITE, mode))));
}
