// One tile of D = A * B^T for several tcgen05 atoms. CuTe makes every layout,
// descriptor and tensor-memory address, and the synchronisation follows the PTX
// manual to the letter.

#include <cute/tensor.hpp>

#include <cuda/ptx>
#include <cute/arch/cluster_sm90.hpp>
#include <cute/arch/tmem_allocator_sm100.hpp>
#include <cutlass/arch/barrier.h>
#include <cutlass/detail/sm100_blockscaled_layout.hpp>

using namespace cute;
namespace ptx = cuda::ptx;

extern __shared__ __align__(1024) char memory[];

template <class T, class Layout>
__device__ auto shared_tensor(int offset, Layout layout) {
  return make_tensor(make_smem_ptr<T>(memory + offset), layout);
}

template <class From, class To>
__device__ void stage(const From &from, To to) {
#pragma unroll 1
  for (int i = threadIdx.x; i < size(to); i += blockDim.x)
    to(i) = from(i);
}

template <class Op, class From, class To>
__device__ void copy_to_tensor_memory(From from, To to) {
  auto tiled = make_utccp_copy(Op{}, to);
  auto slice = tiled.get_slice(0);
  copy(tiled, get_utccp_smem_desc_tensor<Op>(slice.partition_S(from)),
       slice.partition_D(to));
}

// Stages the scales of `Rows` rows, which lie in row-major order, as `layout`
// says.
template <int Rows, int K, class Mma, class Layout>
__device__ auto stage_scales(const void *scales, int offset, Layout layout) {
  using Scale = typename Mma::ValTypeSFA;
  auto staged = shared_tensor<Scale>(offset, layout);
#pragma unroll 1
  for (int i = threadIdx.x; i < Rows * K / Mma::SFVecSize; i += blockDim.x) {
    int k = i * Mma::SFVecSize % K;
    staged(make_coord(i * Mma::SFVecSize / K, k % Mma::K), 0, k / Mma::K) =
        static_cast<const Scale *>(scales)[i];
  }
  return filter_zeros(staged);
}

// `Copy` moves A, or else the scales, to tensor memory.
template <class Atom, template <class> class LayoutA,
          template <class> class LayoutB, int K, class Load, class Copy = void>
__device__ void multiply(const void *a, const void *b, const void *a_scales,
                         const void *b_scales, void *d) {
  auto mma = make_tiled_mma(Atom{});
  using Mma = decltype(mma);
  using A = typename Mma::ValTypeA;
  using B = typename Mma::ValTypeB;
  using D = typename Mma::ValTypeD;
  constexpr int M = size<0>(typename Mma::Shape_MNK{}),
                N = size<1>(typename Mma::Shape_MNK{});
  constexpr bool pair = size(typename Mma::AtomThrID{}) == 2;
  constexpr bool a_in_tensor_memory =
      is_base_of_v<UMMA::tmem_frg_base, typename Mma::FrgTypeA>;
  constexpr bool scaled = !a_in_tensor_memory && !is_void_v<Copy>;
  // Elements of 4 bits are moved in pairs.
  constexpr int packing = sizeof_bits_v<A> == 4 ? 2 : 1;
  using Unit = uint_bit_t<sizeof_bits_v<A> * packing>;

  auto cta = mma.get_slice(blockIdx.x);
  auto matrix = [](auto data, auto rows, auto columns) {
    return make_tensor(data, make_shape(rows, columns), LayoutRight{});
  };
  auto gA = cta.partition_A(matrix(make_gmem_ptr<A>(a), Int<M>{}, Int<K>{}));
  auto gB = cta.partition_B(matrix(make_gmem_ptr<B>(b), Int<N>{}, Int<K>{}));
  auto gD = cta.partition_C(matrix(make_gmem_ptr<D>(d), Int<M>{}, Int<N>{}));
  auto sA =
      shared_tensor<A>(8192, UMMA::tile_to_mma_shape(LayoutA<A>{}, shape(gA)));
  auto sB =
      shared_tensor<B>(40960, UMMA::tile_to_mma_shape(LayoutB<B>{}, shape(gB)));
  stage(recast<const Unit>(gA), recast<Unit>(sA));
  stage(recast<const Unit>(gB), recast<Unit>(sB));

  auto scales = [&] {
    if constexpr (scaled) {
      using Config = cutlass::detail::Sm1xxBlockScaledConfig<Mma::SFVecSize>;
      using Tile = Shape<Int<M>, Int<N>, Int<K>>;
      auto own = static_cast<const char *>(a_scales) +
                 blockIdx.x * 128 * K / Mma::SFVecSize;
      return make_tuple(
          stage_scales<128, K, Mma>(own, 1024,
                                    Config::deduce_smem_layoutSFA(mma, Tile{})),
          stage_scales<N, K, Mma>(b_scales, 4096,
                                  Config::deduce_smem_layoutSFB(mma, Tile{})));
    } else {
      return 0;
    }
  }();

  auto &done = *reinterpret_cast<uint64_t *>(memory);
  auto &base = *reinterpret_cast<uint32_t *>(memory + 8);
  conditional_t<pair, TMEM::Allocator2Sm, TMEM::Allocator1Sm> allocator;
  if (threadIdx.x == 0)
    initialize_barrier(done);
  if (threadIdx.x < 32)
    allocator.allocate(256, &base);
  cutlass::arch::fence_view_async_shared();
  cluster_sync();

  auto tD = cta.make_fragment_C(gD);
  tD.data() = base;
  if (threadIdx.x < 32 && blockIdx.x == 0) {
    auto rA = [&] {
      if constexpr (a_in_tensor_memory) {
        auto tA = make_tensor<typename Mma::FrgTypeA>(shape(gA));
        tA.data() = base + 128;
        if (elect_one_sync())
          copy_to_tensor_memory<Copy>(sA, tA);
        return tA;
      } else {
        return cta.make_fragment_A(sA);
      }
    }();
    auto rB = cta.make_fragment_B(sB);
    mma.accumulate_ = UMMA::ScaleOut::Zero;
    if constexpr (scaled) {
      using Config = cutlass::detail::Sm1xxBlockScaledConfig<Mma::SFVecSize>;
      using Tile = Shape<Int<M>, Int<N>, Int<K>>;
      auto tSA = make_tensor<typename Mma::FrgTypeSFA>(
          shape(Config::deduce_smem_layoutSFA(mma, Tile{})));
      auto tSB = make_tensor<typename Mma::FrgTypeSFB>(
          shape(Config::deduce_smem_layoutSFB(mma, Tile{})));
      tSA.data() = base + 128;
      tSB.data() = base + 192;
      if (elect_one_sync()) {
        copy_to_tensor_memory<Copy>(get<0>(scales), filter_zeros(tSA));
        copy_to_tensor_memory<Copy>(get<1>(scales), filter_zeros(tSB));
      }
      for (int k = 0; k < size<2>(rB);
           ++k, mma.accumulate_ = UMMA::ScaleOut::One)
        gemm(mma.with(mma.accumulate_, tSA(_, _, k), tSB(_, _, k)), rA(_, _, k),
             rB(_, _, k), tD);
    } else {
      for (int k = 0; k < size<2>(rB);
           ++k, mma.accumulate_ = UMMA::ScaleOut::One)
        gemm(mma, rA(_, _, k), rB(_, _, k), tD);
    }
    if constexpr (pair)
      cutlass::arch::umma_arrive_multicast_2x1SM(&done, 0b11);
    else
      cutlass::arch::umma_arrive(&done);
  }

  wait_barrier(done, 0);
  ptx::tcgen05_fence_after_thread_sync();
  auto load = make_tmem_copy(Load{}, tD);
  auto thread = load.get_slice(threadIdx.x);
  auto rD = make_tensor<D>(shape(thread.partition_D(gD)));
  copy(load, thread.partition_S(tD), rD);
  ptx::tcgen05_wait_ld();
  ptx::tcgen05_fence_before_thread_sync();
  copy(rD, thread.partition_D(gD));
  cluster_sync();
  if (threadIdx.x < 32) {
    allocator.release_allocation_lock();
    allocator.free(base, 256);
  }
}

#define KERNEL(name, ...)                                                      \
  extern "C" __global__ void name(const void *a, const void *b,                \
                                  const void *a_scales, const void *b_scales,  \
                                  void *d) {                                   \
    multiply<__VA_ARGS__>(a, b, a_scales, b_scales, d);                        \
  }

using namespace UMMA;
using e2m1 = float_e2m1_t;
using tf32 = tfloat32_t;
constexpr Major K = Major::K, MN = Major::MN;

KERNEL(tf32_transposed,
       SM100_MMA_TF32_SS<tf32, tf32, float, 64, 32, MN, MN, ScaleIn::Neg>,
       Layout_MN_SW128_32B_Atom, Layout_MN_SW128_32B_Atom, 16,
       SM100_TMEM_LOAD_16dp256b1x)
KERNEL(unswizzled,
       SM100_MMA_F16BF16_SS<bfloat16_t, bfloat16_t, float, 128, 48, K, MN>,
       Layout_K_SW32_Atom, Layout_MN_INTER_Atom, 32, SM100_TMEM_LOAD_32dp32b16x)
KERNEL(bytes_unswizzled,
       SM100_MMA_S8_SS<int8_t, uint8_t, int32_t, 128, 48, K, MN>,
       Layout_K_SW64_Atom, Layout_MN_INTER_Atom, 64, SM100_TMEM_LOAD_32dp32b8x)
KERNEL(pair_unswizzled,
       SM100_MMA_F16BF16_2x1SM_SS_SCALED<half_t, half_t, half_t, 128, 96, MN, K,
                                         1>,
       Layout_MN_INTER_Atom, Layout_K_INTER_Atom, 32,
       SM100_TMEM_LOAD_16dp128b2x_16b)
KERNEL(pair_copied_a,
       SM100_MMA_S8_2x1SM_TS<uint8_t, int8_t, int32_t, 256, 64, K, MN>,
       Layout_K_SW64_Atom, Layout_MN_SW32_Atom, 64, SM100_TMEM_LOAD_16dp64b8x,
       SM100_UTCCP_128dp256bit_2cta)
KERNEL(pair_nvfp4,
       SM100_MMA_MXF4_2x1SM_SS<e2m1, e2m1, float, float_ue4m3_t, 256, 128, 16,
                               K, K>,
       Layout_K_SW64_Atom, Layout_K_SW64_Atom, 128, SM100_TMEM_LOAD_32dp32b32x,
       SM100_UTCCP_4x32dp128bit_2cta)
KERNEL(pair_mxfp8,
       SM100_MMA_MXF8F6F4_2x1SM_SS<float_e5m2_t, float_e4m3_t, float,
                                   float_ue8m0_t, 256, 128, MN, MN>,
       Layout_MN_SW128_Atom, Layout_MN_SW64_Atom, 128,
       SM100_TMEM_LOAD_32dp32b32x, SM100_UTCCP_4x32dp128bit_2cta)
KERNEL(pair_mxfp4,
       SM100_MMA_MXF4_2x1SM_SS<e2m1, e2m1, float, float_ue8m0_t, 256, 128, 32,
                               K, K>,
       Layout_K_SW32_Atom, Layout_K_SW32_Atom, 128, SM100_TMEM_LOAD_32dp32b32x,
       SM100_UTCCP_4x32dp128bit_2cta)
KERNEL(pair_short_powers,
       SM100_MMA_MXF4_2x1SM_SS<e2m1, e2m1, float, float_ue8m0_t, 256, 128, 16,
                               K, K>,
       Layout_K_SW32_Atom, Layout_K_SW32_Atom, 64, SM100_TMEM_LOAD_32dp32b32x,
       SM100_UTCCP_4x32dp128bit_2cta)
KERNEL(short_powers,
       SM100_MMA_MXF4_SS<e2m1, e2m1, float, float_ue8m0_t, 128, 128, 16, K, K>,
       Layout_K_SW32_Atom, Layout_K_SW32_Atom, 64, SM100_TMEM_LOAD_32dp32b32x,
       SM100_UTCCP_4x32dp128bit_1cta)
