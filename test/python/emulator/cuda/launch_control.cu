// Work stealing with libcu++'s cluster launch control. Each CTA of the grid,
// whether it is launched or cancelled, adds one to its own count, and notes
// which CTA did so.

#include <cooperative_groups.h>
#include <cuda/ptx>

namespace ptx = cuda::ptx;

template <bool Multicast>
__device__ void steal(int *counts, int *workers) {
  __shared__ uint4 response;
  __shared__ uint64_t ready;
  auto cluster = cooperative_groups::this_cluster();
  auto flatten = [](dim3 id) {
    return id.x + gridDim.x * (id.y + gridDim.y * id.z);
  };
  if (threadIdx.x == 0)
    ptx::mbarrier_init(&ready, 1);

  dim3 work = blockIdx;
  for (int phase = 0;; phase ^= 1) {
    ptx::fence_proxy_async();
    cluster.sync();
    if (threadIdx.x == 0) {
      ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cluster,
                                     ptx::space_shared, &ready,
                                     sizeof response);
      if (!Multicast)
        ptx::clusterlaunchcontrol_try_cancel(&response, &ready);
      else if (cluster.block_rank() == 0)
        ptx::clusterlaunchcontrol_try_cancel_multicast(&response, &ready);
    }
    if (threadIdx.x == blockDim.x - 1) {
      ++counts[flatten(work)];
      workers[flatten(work)] = flatten(blockIdx);
    }

    while (!ptx::mbarrier_try_wait_parity(ptx::sem_acquire, ptx::scope_cluster,
                                          &ready, phase)) {
    }
    if (!ptx::clusterlaunchcontrol_query_cancel_is_canceled(response))
      break;
    if (Multicast) {
      uint32_t first[4];
      ptx::clusterlaunchcontrol_query_cancel_get_first_ctaid(first, response);
      dim3 own = cluster.block_index();
      work = {first[0] + own.x, first[1] + own.y, first[2] + own.z};
    } else {
      work = {
          ptx::clusterlaunchcontrol_query_cancel_get_first_ctaid_x<uint32_t>(
              response),
          ptx::clusterlaunchcontrol_query_cancel_get_first_ctaid_y<uint32_t>(
              response),
          ptx::clusterlaunchcontrol_query_cancel_get_first_ctaid_z<uint32_t>(
              response)};
    }
  }
}

extern "C" __global__ void steal_ctas(int *counts, int *workers) {
  steal<false>(counts, workers);
}

extern "C" __global__ void steal_clusters(int *counts, int *workers) {
  steal<true>(counts, workers);
}
