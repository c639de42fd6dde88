// Kernels built on cooperative groups and CUB.

#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cuda/barrier>

namespace cg = cooperative_groups;

extern "C" __global__ void tileScans(const int *in, int *scans, float *sums) {
  auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  scans[i] = cg::inclusive_scan(tile, in[i]);
  float sum = cg::reduce(tile, float(in[i]), cg::plus<float>());
  if (tile.thread_rank() == 0)
    sums[i / 8] = sum;
}

extern "C" __global__ void twoWarpScans(const int *in, int *scans) {
  __shared__ cg::block_tile_memory<128> memory;
  auto tile = cg::tiled_partition<64>(cg::this_thread_block(memory));
  scans[threadIdx.x] = cg::inclusive_scan(tile, in[threadIdx.x]);
}

// Each round moves every value to the next block.
extern "C" __global__ void rotateAcrossGrid(int *values, int rounds) {
  auto grid = cg::this_grid();
  for (int round = 0; round < rounds; ++round) {
    int value = values[grid.thread_rank()];
    grid.sync();
    values[(grid.thread_rank() + blockDim.x) % grid.size()] = value;
    grid.sync();
  }
}

// One atomic per group of converged lanes reserves room for the whole group.
extern "C" __global__ void compactPositive(const int *in, int *out,
                                           int *count) {
  int value = in[blockIdx.x * blockDim.x + threadIdx.x];
  if (value <= 0)
    return;
  auto group = cg::coalesced_threads();
  int base = 0;
  if (group.thread_rank() == 0)
    base = atomicAdd(count, group.size());
  out[group.shfl(base, 0) + group.thread_rank()] = value;
}

extern "C" __global__ void sumByLabel(const int *labels, const int *in,
                                      int *sums) {
  auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  auto group = cg::labeled_partition(warp, labels[threadIdx.x]);
  sums[threadIdx.x] = cg::reduce(group, in[threadIdx.x], cg::plus<int>());
}

extern "C" __global__ void reverseAsync(const float *in, float *out) {
  __shared__ alignas(16) float tile[256];
  auto block = cg::this_thread_block();
  cg::memcpy_async(block, tile, in + blockIdx.x * 256,
                   cuda::aligned_size_t<16>(sizeof(tile)));
  cg::wait(block);
  for (int i = threadIdx.x; i < 256; i += blockDim.x)
    out[blockIdx.x * 256 + i] = tile[255 - i];
}

// Each CTA of a cluster holds 16 of the bins.
extern "C" __global__ void __cluster_dims__(4)
    clusterHistogram(const int *in, int *histogram) {
  __shared__ int bins[16];
  auto cluster = cg::this_cluster();
  if (threadIdx.x < 16)
    bins[threadIdx.x] = 0;
  cluster.sync();
  int value = in[blockIdx.x * blockDim.x + threadIdx.x];
  atomicAdd(cluster.map_shared_rank(bins, value / 16) + value % 16, 1);
  cluster.sync();
  if (threadIdx.x < 16)
    atomicAdd(histogram + cluster.block_rank() * 16 + threadIdx.x,
              bins[threadIdx.x]);
}

extern "C" __global__ void radixSort(float *keys) {
  using Load = cub::BlockLoad<float, 128, 4, cub::BLOCK_LOAD_TRANSPOSE>;
  using Sort = cub::BlockRadixSort<float, 128, 4>;
  using Store = cub::BlockStore<float, 128, 4, cub::BLOCK_STORE_WARP_TRANSPOSE>;
  __shared__ union {
    Load::TempStorage load;
    Sort::TempStorage sort;
    Store::TempStorage store;
  } storage;
  float items[4];
  Load(storage.load).Load(keys + blockIdx.x * 512, items);
  __syncthreads();
  Sort(storage.sort).Sort(items);
  __syncthreads();
  Store(storage.store).Store(keys + blockIdx.x * 512, items);
}

extern "C" __global__ void scanAndSum(const long long *in, long long *scans,
                                      double *sums) {
  using Scan = cub::BlockScan<long long, 160>;
  using Reduce = cub::BlockReduce<double, 160>;
  __shared__ Scan::TempStorage scanStorage;
  __shared__ Reduce::TempStorage reduceStorage;
  int i = blockIdx.x * 160 + threadIdx.x;
  Scan(scanStorage).ExclusiveSum(in[i], scans[i]);
  double sum = Reduce(reduceStorage).Sum(double(in[i]));
  if (threadIdx.x == 0)
    sums[blockIdx.x] = sum;
}
