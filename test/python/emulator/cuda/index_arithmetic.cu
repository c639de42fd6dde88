// The integer operations that address arithmetic is made of, in each type.

#include <cstdint>

/// Keeps the compiler from deriving one result from another.
template <typename T> __device__ T fresh(const T *values) {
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
