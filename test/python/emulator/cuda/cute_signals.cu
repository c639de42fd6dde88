// Operations that signal a barrier in another CTA, as CUTLASS issues them.

#include <cute/arch/cluster_sm90.hpp>
#include <cute/arch/copy_sm100_tma.hpp>
#include <cutlass/arch/barrier.h>

using namespace cute;

constexpr int boxWords = 8 * 32;

// Each CTA of a pair loads one box, and the even one awaits both.
extern "C" __global__ void pair_load(const __grid_constant__ TmaDescriptor map,
                                     int *out) {
  __shared__ alignas(128) int box[boxWords];
  __shared__ uint64_t full;
  if (threadIdx.x == 0) {
    initialize_barrier(full);
    cutlass::arch::fence_barrier_init();
  }
  cluster_sync();
  if (threadIdx.x == 0) {
    if (blockIdx.x == 0)
      set_barrier_transaction_bytes(full, 2 * sizeof(box));
    SM100_TMA_2SM_LOAD_2D::copy(
        &map, &full, static_cast<uint64_t>(TMA::CacheHintSm100::EVICT_NORMAL),
        box, 0, 8 * blockIdx.x);
    if (blockIdx.x == 0)
      wait_barrier(full, 0);
  }
  __syncwarp();
  cluster_sync();
  for (int i = threadIdx.x; i < boxWords; i += blockDim.x)
    out[blockIdx.x * boxWords + i] = box[i];
}

// Each CTA's commit arrives at both, so each barrier has two arrivals.
extern "C" __global__ void shared_release(int *out) {
  __shared__ uint64_t empty;
  if (threadIdx.x == 0) {
    initialize_barrier(empty, 2);
    cutlass::arch::fence_barrier_init();
  }
  cluster_sync();
  cutlass::arch::umma_arrive_multicast(&empty, 0b11);
  wait_barrier(empty, 0);
  if (threadIdx.x == 0)
    out[blockIdx.x] = 1;
  cluster_sync();
}
