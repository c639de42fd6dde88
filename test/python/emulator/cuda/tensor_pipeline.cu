// C = A * B^T in f16, as a pipeline with only the synchronisation that the PTX
// manual asks for. Warps 0 to 3 store results, warp 4 loads operands and warp 5
// multiplies. One CTA, or one pair, computes all the tiles of a column of C.

#include <cuda.h>
#include <cuda/ptx>

namespace ptx = cuda::ptx;

constexpr int kRows = 128, kColumns = 32, kDepth = 16, kStages = 2;

struct Shared {
  alignas(1024) short a[kStages][kRows * kDepth];
  short b[kStages][kColumns * kDepth];
  uint64_t loaded[kStages], consumed[kStages], summed[2], drained[2];
  uint32_t cells;
};

__device__ void wait(uint64_t *barrier, int parity) {
  while (!ptx::mbarrier_try_wait_parity(ptx::sem_acquire, ptx::scope_cluster,
                                        barrier, parity)) {
  }
}

// K-major, with the 32-byte swizzle.
__device__ uint64_t describe(const void *matrix) {
  return (__cvta_generic_to_shared(matrix) >> 4 & 0x3fff) | 16ull << 32 |
         1ull << 46 | 6ull << 61;
}

template <class Group>
__device__ void run(const CUtensorMap *a, const CUtensorMap *b, float *c,
                    int tiles, int steps) {
  constexpr Group group;
  constexpr int kCtas = Group::value == ptx::dot_cta_group::cta_group_2 ? 2 : 1;
  constexpr uint16_t kEveryone = (1 << kCtas) - 1;
  constexpr int kBytes = 2 * kDepth * (kCtas * kRows + kColumns);
  __shared__ Shared s;
  int warp = threadIdx.x / 32, rank = blockIdx.x;
  auto in_leader = [](uint64_t *barrier) {
    return static_cast<uint64_t *>(__cluster_map_shared_rank(barrier, 0));
  };

  if (threadIdx.x == 0) {
#pragma unroll 1
    for (int i = 0; i < 2; ++i) {
      ptx::mbarrier_init(&s.loaded[i], 1);
      ptx::mbarrier_init(&s.consumed[i], 1);
      ptx::mbarrier_init(&s.summed[i], 1);
      ptx::mbarrier_init(&s.drained[i], 128 * kCtas);
    }
  }
  if (warp == 5)
    ptx::tcgen05_alloc(group, &s.cells, 2 * kColumns);
  ptx::barrier_cluster_arrive();
  ptx::barrier_cluster_wait();
  uint32_t cells = s.cells;

  if (threadIdx.x == 4 * 32) {
    // The last rounds only wait, so that no commit outlives the CTA.
#pragma unroll 1
    for (int i = 0; i < tiles * steps + kStages; ++i) {
      int stage = i % kStages, k = i % steps * kDepth;
      wait(&s.consumed[stage], ~(i / kStages) & 1);
      if (i >= tiles * steps)
        continue;
      if (rank == 0)
        ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta,
                                       ptx::space_shared, &s.loaded[stage],
                                       kBytes);
      int a_at[] = {k, (i / steps * kCtas + rank) * kRows},
          b_at[] = {k, rank * kColumns / kCtas};
      uint64_t *loaded = in_leader(&s.loaded[stage]);
      ptx::cp_async_bulk_tensor(ptx::space_shared, ptx::space_global, group,
                                s.a[stage], a, a_at, loaded);
      ptx::cp_async_bulk_tensor(ptx::space_shared, ptx::space_global, group,
                                s.b[stage], b, b_at, loaded);
    }
  } else if (threadIdx.x == 5 * 32 && rank == 0) {
    constexpr uint32_t kShape =
        1 << 4 | kColumns / 8 << 17 | kCtas * kRows / 16 << 24;
#pragma unroll 1
    for (int tile = 0, i = 0; tile < tiles; ++tile) {
      wait(&s.drained[tile % 2], ~(tile / 2) & 1);
      ptx::tcgen05_fence_after_thread_sync();
#pragma unroll 1
      for (int step = 0; step < steps; ++step, ++i) {
        int stage = i % kStages;
        wait(&s.loaded[stage], i / kStages & 1);
        ptx::tcgen05_mma(ptx::kind_f16, group, cells + tile % 2 * kColumns,
                         describe(s.a[stage]), describe(s.b[stage]), kShape,
                         step != 0);
        ptx::tcgen05_commit_multicast(group, &s.consumed[stage], kEveryone);
      }
      ptx::tcgen05_commit_multicast(group, &s.summed[tile % 2], kEveryone);
    }
  } else if (warp < 4) {
#pragma unroll 1
    for (int tile = 0; tile < tiles; ++tile) {
      uint32_t row[kColumns];
      wait(&s.summed[tile % 2], tile / 2 & 1);
      ptx::tcgen05_fence_after_thread_sync();
      ptx::tcgen05_ld_32x32b(row,
                             cells + (warp * 32 << 16) + tile % 2 * kColumns);
      ptx::tcgen05_wait_ld();
      ptx::tcgen05_fence_before_thread_sync();
      ptx::mbarrier_arrive(ptx::sem_release, ptx::scope_cluster,
                           ptx::space_cluster, in_leader(&s.drained[tile % 2]));
      for (int column = 0; column < kColumns; ++column)
        c[((tile * kCtas + rank) * kRows + threadIdx.x) * kColumns + column] =
            __uint_as_float(row[column]);
    }
  }

  __syncwarp();
  ptx::barrier_cluster_arrive();
  ptx::barrier_cluster_wait();
  if (warp == 5)
    ptx::tcgen05_dealloc(group, cells, 2 * kColumns);
}

#define KERNEL(name, Group)                                                    \
  extern "C" __global__ void name(const __grid_constant__ CUtensorMap a,       \
                                  const __grid_constant__ CUtensorMap b,       \
                                  float *c, int tiles, int steps) {            \
    run<Group>(&a, &b, c, tiles, steps);                                       \
  }

KERNEL(single, ptx::cta_group_1_t)
KERNEL(pair, ptx::cta_group_2_t)
