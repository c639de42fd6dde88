// Clusters, bulk copies and system calls, as libcu++ spells them.

#include <cassert>
#include <cooperative_groups.h>
#include <cstdio>
#include <cuda.h>
#include <cuda/ptx>

namespace cg = cooperative_groups;
namespace ptx = cuda::ptx;

constexpr int kWords = 64;
constexpr int kBytes = kWords * sizeof(int);

static __device__ void await(uint64_t *barrier, int parity) {
  while (!ptx::mbarrier_try_wait_parity(ptx::sem_acquire, ptx::scope_cluster,
                                        barrier, parity)) {
  }
}

static __device__ void expect(uint64_t *barrier, int bytes) {
  ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta,
                                 ptx::space_shared, barrier, uint32_t(bytes));
}

static __device__ void publishBarriers() {
  ptx::fence_mbarrier_init(ptx::sem_release, ptx::scope_cluster);
  ptx::barrier_cluster_arrive(ptx::sem_relaxed);
  ptx::barrier_cluster_wait();
}

/// Sums the rows of `in`, in each of two CTAs. The last warp of each CTA
/// multicasts half of every row into a ring; the two warps before it add.
extern "C" __global__ void __cluster_dims__(2)
    multicastRing(const int *in, int rows, int *out) {
  constexpr int kStages = 2;
  __shared__ alignas(16) int ring[kStages][kWords];
  __shared__ alignas(16) int staged[kWords];
  __shared__ uint64_t full[kStages], empty[kStages];
  cg::cluster_group cluster = cg::this_cluster();
  int rank = cluster.block_rank();
  if (threadIdx.x == 0) {
#pragma unroll 1
    for (int slot = 0; slot < kStages; ++slot) {
      ptx::mbarrier_init(&full[slot], 1);
      ptx::mbarrier_init(&empty[slot], 4);
    }
  }
  publishBarriers();

  if (threadIdx.x == kWords) {
#pragma unroll 1
    for (int row = 0; row < rows + kStages; ++row) {
      int slot = row % kStages;
      await(&empty[slot], row / kStages % 2 ^ 1);
      if (row >= rows)
        continue;
      expect(&full[slot], kBytes);
      int half = rank * kWords / 2;
      ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global,
                         &ring[slot][half], in + row * kWords + half,
                         kBytes / 2, &full[slot], uint16_t{0b11});
    }
  } else if (threadIdx.x < kWords) {
    int sum = 0;
#pragma unroll 1
    for (int row = 0; row < rows; ++row) {
      int slot = row % kStages;
      await(&full[slot], row / kStages % 2);
      sum += ring[slot][threadIdx.x];
      ptx::fence_proxy_async(ptx::space_shared);
      __syncwarp();
      if (threadIdx.x % 32 < 2)
        ptx::mbarrier_arrive(
            ptx::sem_release, ptx::scope_cluster, ptx::space_cluster,
            cluster.map_shared_rank(&empty[slot], threadIdx.x % 32));
    }
    staged[threadIdx.x] = sum;
    ptx::fence_proxy_async(ptx::space_shared);
    __barrier_sync_count(1, kWords);
    if (threadIdx.x == 0) {
      ptx::cp_reduce_async_bulk(ptx::space_global, ptx::space_shared,
                                ptx::op_add, out, staged, kBytes);
      ptx::cp_async_bulk_commit_group();
      ptx::cp_async_bulk_wait_group_read(ptx::n32_t<0>());
    }
  }
}

/// Each of four CTAs sends its words to the next in three ways, and writes out
/// the sum of what it gets.
extern "C" __global__ void __cluster_dims__(4)
    passAround(const int *in, int *out) {
  __shared__ alignas(16) int own[kWords], copied[kWords], stored[kWords],
      reduced[kWords];
  __shared__ uint64_t arrived;
  cg::cluster_group cluster = cg::this_cluster();
  int next = (cluster.block_rank() + 1) % 4;
  int t = threadIdx.x;
  int value = in[blockIdx.x * kWords + t];
  own[t] = value;
  reduced[t] = 1000;
  if (t == 0)
    ptx::mbarrier_init(&arrived, 1);
  ptx::fence_proxy_async(ptx::space_shared);
  cluster.sync();

  uint64_t *theirs = cluster.map_shared_rank(&arrived, next);
  if (t == 0) {
    expect(&arrived, 3 * kBytes);
    ptx::cp_async_bulk(ptx::space_cluster, ptx::space_shared,
                       cluster.map_shared_rank(copied, next), own, kBytes,
                       theirs);
  }
  ptx::st_async(cluster.map_shared_rank(&stored[t], next), 10 * value, theirs);
  ptx::red_async(ptx::op_add, cluster.map_shared_rank(&reduced[t], next),
                 100 * value, theirs);
  await(&arrived, 0);
  out[blockIdx.x * kWords + t] = copied[t] + stored[t] + reduced[t];
  cluster.sync();
}

/// Loads eight rows of 128 bytes, and undoes the swizzle as the programming
/// guide describes it.
extern "C" __global__ void loadBox(const __grid_constant__ CUtensorMap map,
                                   int row, int *out) {
  __shared__ alignas(1024) int box[8][8][4];
  __shared__ uint64_t loaded;
  int t = threadIdx.x;
  if (t == 0) {
    ptx::mbarrier_init(&loaded, 1);
    expect(&loaded, sizeof box);
    int32_t corner[] = {0, row};
    ptx::cp_async_bulk_tensor(ptx::space_shared, ptx::space_global, box, &map,
                              corner, &loaded);
  }
  __syncthreads();
  await(&loaded, 0);
  for (int y = 0; y < 8; ++y)
    out[32 * y + t] = box[y][t / 4 ^ y][t % 4];
}

enum class Relay { Copy, Multicast, Add };

/// Moves two boxes of 1024 bytes, which are neighbours in the outermost
/// dimension. CTA r of two stores box r, which under multicast the other loads.
template <int Rank, Relay Kind>
static __device__ void relay(const CUtensorMap &from, const CUtensorMap &to,
                             int step) {
  __shared__ alignas(1024) char boxes[2][1024];
  __shared__ uint64_t loaded;
  int rank = cg::this_cluster().block_rank();
  int32_t own[Rank] = {};
  int32_t other[Rank] = {};
  own[Rank - 1] = rank * step;
  other[Rank - 1] = (1 - rank) * step;
  ptx::mbarrier_init(&loaded, 1);
  publishBarriers();

  if constexpr (Kind == Relay::Multicast) {
    expect(&loaded, sizeof boxes);
    ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global,
                              boxes[1 - rank], &from, other, &loaded,
                              uint16_t{0b11});
  } else {
    expect(&loaded, sizeof boxes[rank]);
    ptx::cp_async_bulk_tensor(ptx::space_shared, ptx::space_global, boxes[rank],
                              &from, own, &loaded);
  }
  await(&loaded, 0);
  if constexpr (Kind == Relay::Add)
    ptx::cp_reduce_async_bulk_tensor(ptx::space_global, ptx::space_shared,
                                     ptx::op_add, &to, own, boxes[rank]);
  else
    ptx::cp_async_bulk_tensor(ptx::space_global, ptx::space_shared, &to, own,
                              boxes[rank]);
  ptx::cp_async_bulk_commit_group();
  ptx::cp_async_bulk_wait_group_read(ptx::n32_t<0>());
  cg::this_cluster().sync();
}

#define RELAY(Kind, Rank)                                                      \
  extern "C" __global__ void __cluster_dims__(2)                               \
      relay##Kind##Rank(const __grid_constant__ CUtensorMap from,              \
                        const __grid_constant__ CUtensorMap to, int step) {    \
    relay<Rank, Relay::Kind>(from, to, step);                                  \
  }
RELAY(Copy, 4)
RELAY(Multicast, 2)
RELAY(Multicast, 4)
RELAY(Add, 5)

extern "C" __global__ void report(int limit) {
  printf("%d: %5.2f %-4s| %llx %c 100%%\n", threadIdx.x, threadIdx.x / 4.0,
         "ok", 1ULL << 40, 'a' + threadIdx.x);
  assert(threadIdx.x < limit);
}
