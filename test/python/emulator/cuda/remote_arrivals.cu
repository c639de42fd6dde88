// Arrivals on the barriers of the even CTA of a pair, as CUTLASS and libcu++
// make them. Each CTA copies half of `in`, and the even one sums both halves.

#include <cuda/ptx>
#include <cute/arch/cluster_sm90.hpp>
#include <cutlass/arch/barrier.h>

namespace ptx = cuda::ptx;

extern "C" __global__ void remote_arrivals(const int *in, int *out) {
  using Barrier = cutlass::arch::ClusterTransactionBarrier;
  constexpr int words = 4;
  __shared__ alignas(16) int copied[2][words];
  __shared__ int written[2];
  __shared__ uint64_t full, published, read;
  auto even = [](auto *own) {
    return static_cast<decltype(own)>(__cluster_map_shared_rank(own, 0));
  };
  for (uint64_t *barrier : {&full, &published, &read})
    Barrier::init(barrier, 2);
  cutlass::arch::fence_barrier_init();
  cute::cluster_sync();

  Barrier::arrive_and_expect_tx(&full, sizeof copied[0], /*cta_id=*/0, true);
  ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global,
                     even(&copied[blockIdx.x][0]), in + blockIdx.x * words,
                     sizeof copied[0], even(&full));
  *even(&written[blockIdx.x]) = 10 + blockIdx.x;
  ptx::mbarrier_arrive(ptx::sem_release, ptx::scope_cluster, ptx::space_cluster,
                       even(&published));
  cutlass::arch::ClusterBarrier::arrive(&read, /*cta_id=*/0, true);

  if (blockIdx.x == 0) {
    for (uint64_t *barrier : {&full, &published, &read})
      while (!ptx::mbarrier_try_wait_parity(ptx::sem_acquire,
                                            ptx::scope_cluster, barrier, 0)) {
      }
    for (int i = 0; i < words; ++i)
      out[i] = copied[0][i] + copied[1][i] + written[i % 2];
  }
  cute::cluster_sync();
}
