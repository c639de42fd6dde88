// Products of a row-major A and a column-major B through the wmma API. One warp
// computes one tile of D = A * B + C.

#include <cuda_bf16.h>
#include <mma.h>

using namespace nvcuda::wmma;

template <int M, int N, int K, typename Element, typename Stored, typename Sum>
__device__ void multiply(const Stored *a, const Stored *b, Sum *c, int n,
                         int k) {
  fragment<matrix_a, M, N, K, Element, row_major> x;
  fragment<matrix_b, M, N, K, Element, col_major> y;
  fragment<accumulator, M, N, K, Sum> sum;
  Sum *tile = c + blockIdx.x * M * n + blockIdx.y * N;
  load_matrix_sync(sum, tile, n, mem_row_major);
  for (int i = 0; i < k; i += K) {
    load_matrix_sync(x, a + blockIdx.x * M * k + i, k);
    load_matrix_sync(y, b + blockIdx.y * N * k + i, k);
    mma_sync(sum, x, y, sum);
  }
  store_matrix_sync(tile, sum, n, mem_row_major);
}

#define KERNEL(NAME, M, N, K, ELEMENT, STORED, SUM)                            \
  extern "C" __global__ void NAME(const STORED *a, const STORED *b, SUM *c,    \
                                  int n, int k) {                              \
    multiply<M, N, K, ELEMENT>(a, b, c, n, k);                                 \
  }

KERNEL(halfSquare, 16, 16, 16, half, half, float)
KERNEL(halfWide, 8, 32, 16, half, half, half)
KERNEL(bfloatTall, 32, 8, 16, __nv_bfloat16, __nv_bfloat16, float)
KERNEL(tensorFloat, 16, 16, 8, precision::tf32, float, float)
KERNEL(bytesWide, 8, 32, 16, signed char, signed char, int)
KERNEL(doubles, 8, 8, 4, double, double, double)

// The other layouts, through shared memory: D transposed from A transposed.
extern "C" __global__ void transposed(const half *a, const half *b, float *d) {
  __shared__ alignas(32) half staged[256];
  for (int i = threadIdx.x; i < 256; i += 32)
    staged[i] = a[i];
  __syncwarp();
  fragment<matrix_a, 16, 16, 16, half, col_major> x;
  fragment<matrix_b, 16, 16, 16, half, row_major> y;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 1.0f);
  load_matrix_sync(x, staged, 16);
  load_matrix_sync(y, b, 16);
  mma_sync(sum, x, y, sum);
  store_matrix_sync(d, sum, 16, mem_col_major);
}
