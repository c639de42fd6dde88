// Kernels that stress divergence, calls and thread-local memory.

#include <cstdint>

static __device__ int threadId() {
  return blockIdx.x * blockDim.x + threadIdx.x;
}

extern "C" __global__ void collatz(const uint32_t *start, uint32_t *steps,
                                   int n) {
  if (threadId() >= n)
    return;
  uint32_t count = 0;
  for (uint64_t x = start[threadId()]; x != 1; ++count)
    x = x % 2 ? 3 * x + 1 : x / 2;
  steps[threadId()] = count;
}

// Each thread interprets its own program, so lanes take different cases.
extern "C" __global__ void interpret(const uint8_t *programs, int length,
                                     uint32_t *out) {
  uint32_t x = threadId();
  for (int i = 0; i < length; ++i) {
    switch (programs[threadId() * length + i]) {
    case 0:
      x += 12345;
      break;
    case 1:
      x *= 69069;
      break;
    case 2:
      x ^= x >> 7;
      break;
    case 3:
      x = __brev(x);
      break;
    case 4:
      x += __popc(x);
      break;
    case 5:
      x = __funnelshift_l(x, x, 9);
      break;
    case 6:
      x /= 7;
      break;
    case 7:
      x += x % (i + 3);
      break;
    case 8:
      x = __byte_perm(x, 0, 0x0123);
      break;
    case 9:
      x += __clz(x);
      break;
    case 10:
      x = __umulhi(x, x) + 1;
      break;
    case 11:
      ++i;
      break;
    default:
      x = ~x;
    }
  }
  out[threadId()] = x;
}

extern "C" __global__ void insertionSort(int16_t *rows, const int *lengths) {
  int16_t local[24];
  int16_t *row = rows + threadId() * 24;
  int length = lengths[threadId()];
  for (int i = 0; i < length; ++i) {
    int j = i;
    for (; j > 0 && local[j - 1] > row[i]; --j)
      local[j] = local[j - 1];
    local[j] = row[i];
  }
  for (int i = 0; i < length; ++i)
    row[i] = local[i];
}

static __device__ __noinline__ int fibonacci(int n, int *calls) {
  ++*calls;
  return n < 2 ? n : fibonacci(n - 1, calls) + fibonacci(n - 2, calls);
}

extern "C" __global__ void recurse(const int *n, int2 *out) {
  int calls = 0;
  int value = fibonacci(n[threadId()], &calls);
  out[threadId()] = {value, calls};
}

struct Moments {
  double sum;
  float largest;
  int8_t count;
};

static __device__ __noinline__ Moments accumulate(Moments moments, float x) {
  return {moments.sum + x, fmaxf(moments.largest, x),
          int8_t(moments.count + 1)};
}

extern "C" __global__ void passStructs(const float *rows, int width,
                                       double *out) {
  Moments moments{0, -1e30f, 0};
  for (int i = 0; i < width; ++i)
    if (float x = rows[threadId() * width + i]; x > -0.5f)
      moments = accumulate(moments, x);
  out[threadId()] =
      moments.count ? moments.sum / moments.count + moments.largest : 0;
}

struct Shape {
  __device__ virtual float area(float size) const = 0;
};
struct Square : Shape {
  __device__ float area(float size) const override { return size * size; }
};
struct Triangle : Shape {
  float height;
  __device__ explicit Triangle(float height) : height(height) {}
  __device__ float area(float size) const override { return size * height / 2; }
};

static __device__ float negate(float x) { return -x; }
static __device__ float twice(float x) { return 2 * x; }
static __device__ float increment(float x) { return x + 1; }
__device__ float (*finishers[3])(float) = {negate, twice, increment};
__constant__ float offsets[4] = {0.5f, 1.5f, 2.5f, 3.5f};

extern "C" __global__ void callIndirectly(const float *sizes, float *out) {
  int i = threadId();
  Square square;
  Triangle triangle(i);
  const Shape *shapes[] = {&square, &triangle};
  out[i] = finishers[i % 3](shapes[i / 3 % 2]->area(sizes[i])) + offsets[i % 4];
}

// Lanes of one warp compete for the lock, which needs independent progress.
extern "C" __global__ void spinLock(int *lock, int *order, int *count) {
  while (atomicCAS(lock, 0, 1) != 0)
    ;
  __threadfence();
  order[(*count)++] = threadId();
  __threadfence();
  atomicExch(lock, 0);
}

// The last block to finish adds up what all blocks left in global memory.
__device__ unsigned finishedBlocks = 0;

extern "C" __global__ void lastBlockSums(const int *in, int *partial,
                                         int *total) {
  __shared__ int sum;
  __shared__ bool isLast;
  if (threadIdx.x == 0)
    sum = 0;
  __syncthreads();
  atomicAdd(&sum, in[threadId()]);
  __syncthreads();
  if (threadIdx.x == 0) {
    partial[blockIdx.x] = sum;
    __threadfence();
    isLast = atomicInc(&finishedBlocks, gridDim.x) == gridDim.x - 1;
    __threadfence();
  }
  __syncthreads();
  if (isLast && threadIdx.x < gridDim.x)
    atomicAdd(total, partial[threadIdx.x]);
}

extern "C" __global__ void wideArithmetic(const unsigned __int128 *a,
                                          const unsigned __int128 *b,
                                          unsigned __int128 *out) {
  int i = threadId();
  out[i] = a[i] * b[i] + a[i] / (b[i] >> i % 100 | 1) - (a[i] << i % 128);
}

extern "C" __global__ void doubleMath(const double *in, double *out) {
  double x = in[threadId()];
  double values[] = {sin(x * 1e9),    cos(x),          tan(x),
                     exp(x),          log(fabs(x)),    cbrt(x),
                     atan(x),         pow(fabs(x), x), fmod(x * 99, 3.0),
                     rsqrt(fabs(x)),  sinh(x),         erf(x),
                     lgamma(fabs(x)), hypot(x, 2.0)};
  for (int i = 0; i < 14; ++i)
    out[threadId() * 14 + i] = values[i];
}
