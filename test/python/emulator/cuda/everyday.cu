// The ordinary instructions that any compiler's kernels are made of.

#include <cstdint>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

/// Keeps the compiler from deriving one result from another.
template <typename T>
__device__ T fresh(const T *values) {
  return static_cast<const volatile T *>(values)[threadIdx.x];
}

template <typename T>
__device__ void compute(const T *positive, const T *a, const T *b, T *out) {
  auto put = [&](T value) {
    out[threadIdx.x] = value;
    out += blockDim.x;
  };
  put(fresh(positive) / fresh(b));
  put(fresh(positive) % fresh(b));
  put(uint64_t(fresh(a)) * fresh(b));
  put(uint64_t(fresh(a)) - fresh(b));
  put(fresh(a) >> 3);
  put(uint64_t(fresh(a)) << 5);
  put(fresh(a) ^ fresh(b));
  put(~fresh(a));
  put(uint64_t(fresh(a)) * fresh(b) + fresh(a));
  put(fresh(positive) & 1 ? a[threadIdx.x] : T(7));
  put(min(fresh(a), fresh(b)));
  put(max(fresh(a), fresh(b)));
  put(fresh(a) < fresh(b));
  put(fresh(a) <= fresh(b));
  put(fresh(a) > fresh(b));
  put(fresh(a) >= fresh(b));
  put(fresh(a) == fresh(b));
  put(fresh(a) != fresh(b));
}

#define KERNEL(type)                                                           \
  extern "C" __global__ void index_##type(const type##_t *positive,            \
                                          const type##_t *a,                   \
                                          const type##_t *b, type##_t *out) {  \
    compute(positive, a, b, out);                                              \
  }

KERNEL(int32)
KERNEL(uint32)
KERNEL(int64)
KERNEL(uint64)

/// One warp. Each array has a value for each lane, and `b` no zero.
extern "C" __global__ void floats(const float *__restrict__ a, const float *b,
                                  const __nv_bfloat16 *__restrict__ narrow,
                                  const long long *__restrict__ wide,
                                  float *__restrict__ out) {
  __shared__ long long staged[32];
  int t = threadIdx.x;
  auto put = [&](float value) {
    out[t] = value;
    out += 32;
  };
  staged[t] = wide[t];
  __syncwarp();
  float4 four = reinterpret_cast<const float4 *>(a)[t / 4];
  put(four.x + four.y + four.z + four.w);
  put(a[t] / fresh(b));
  put(1 / fresh(b));
  put(rsqrtf(fabsf(fresh(b))));
  put(sqrtf(fabsf(a[t])));
  put(fminf(a[t], fresh(b)));
  put(a[t] == fresh(b));
  put(a[t] < fresh(b));
  put(a[t] > fresh(b));
  put(__bfloat162float(narrow[t]));
  put(__bfloat162float(__float2bfloat16(a[t])));
  put(__half2float(__float2half(a[t])));
  put(staged[t ^ 1]);
  put(t - 5);
  put(__shfl_up_sync(~0, a[t], 1));
  put(__shfl_down_sync(~0, a[t], 1));
}
