//===- SpecialRegisters.cpp - %tid and its kin ----------------------------===//

#include "SpecialRegisters.h"

#include "Machine.h"

namespace gpuc::emulator {
namespace {

/// One thread's view of the launch.
struct View {
  const Warp &warp;
  const Geometry &geometry;
  unsigned lane;
  unsigned axis;

  uint64_t getTime() const {
    return warp.device.steps + warp.device.nanosecondsSlept;
  }
  uint64_t getSharedBytes() const { return warp.cta.shared.size; }

  /// Cooperative groups keep the state of tiles larger than a warp here.
  uint64_t reserveShared() const {
    constexpr uint64_t kBytes = 512;
    Region &region = warp.cta.reserved;
    if (region.size == 0) {
      region = {Space::Shared, kSharedBase - kBytes, kBytes, true};
      region.cta = &warp.cta;
      if (warp.device.options.checkRaces)
        region.shadow = std::make_unique<Shadow>(Space::Shared, region.base);
    }
    return region.base;
  }
};

struct SpecialRegister {
  llvm::StringLiteral name;
  bool hasAxes;
  uint64_t (*read)(const View &);
};

#define GPUC_READ(value) [](const View &v) -> uint64_t { return value; }
constexpr SpecialRegister kRegisters[] = {
    {"%tid", true,
     GPUC_READ(delinearize(v.warp.index * kWarpSize + v.lane,
                           v.geometry.block)[v.axis])},
    {"%ntid", true, GPUC_READ(v.geometry.block[v.axis])},
    {"%ctaid", true, GPUC_READ(v.warp.cta.id[v.axis])},
    {"%nctaid", true, GPUC_READ(v.geometry.grid[v.axis])},
    {"%clusterid", true,
     GPUC_READ(v.geometry.getClusterId(v.warp.cluster.index)[v.axis])},
    {"%nclusterid", true,
     GPUC_READ(v.geometry.grid[v.axis] / v.geometry.cluster[v.axis])},
    {"%cluster_ctaid", true,
     GPUC_READ(v.warp.cta.id[v.axis] % v.geometry.cluster[v.axis])},
    {"%cluster_nctaid", true, GPUC_READ(v.geometry.cluster[v.axis])},
    {"%cluster_ctarank", false, GPUC_READ(v.warp.cta.rank)},
    {"%cluster_nctarank", false, GPUC_READ(v.geometry.ctasPerCluster)},
    {"%is_explicit_cluster", false, GPUC_READ(v.geometry.ctasPerCluster > 1)},
    {"%laneid", false, GPUC_READ(v.lane)},
    {"%warpid", false, GPUC_READ(v.warp.index)},
    {"%nwarpid", false, GPUC_READ(64)},
    {"%smid", false,
     GPUC_READ(
         (v.warp.cluster.index * v.geometry.ctasPerCluster + v.warp.cta.rank) %
         std::max(v.warp.device.options.smCount, 1U))},
    {"%nsmid", false, GPUC_READ(v.warp.device.options.smCount)},
    {"%gridid", false, GPUC_READ(1)},
    {"%lanemask_eq", false, GPUC_READ(laneBit(v.lane))},
    {"%lanemask_lt", false, GPUC_READ(laneBit(v.lane) - 1)},
    {"%lanemask_le", false, GPUC_READ(2 * laneBit(v.lane) - 1)},
    {"%lanemask_ge", false, GPUC_READ(~(laneBit(v.lane) - 1))},
    {"%lanemask_gt", false, GPUC_READ(~(2 * laneBit(v.lane) - 1))},
    {"%clock", false, GPUC_READ(v.getTime() & UINT32_MAX)},
    {"%clock_hi", false, GPUC_READ(v.getTime() >> 32)},
    {"%clock64", false, GPUC_READ(v.getTime())},
    {"%globaltimer", false, GPUC_READ(v.getTime())},
    {"%globaltimer_lo", false, GPUC_READ(v.getTime() & UINT32_MAX)},
    {"%globaltimer_hi", false, GPUC_READ(v.getTime() >> 32)},
    {"%dynamic_smem_size", false, GPUC_READ(v.geometry.dynamicSharedBytes)},
    {"%total_smem_size", false,
     GPUC_READ(llvm::alignTo(v.getSharedBytes(), 128))},
    {"%aggr_smem_size", false, GPUC_READ(v.getSharedBytes() + kSharedBase)},
    {"%current_graph_exec", false, GPUC_READ(0)},
    {"%reserved_smem_offset_1", false, GPUC_READ(v.reserveShared())},
    {"%envreg1", false, GPUC_READ(kGridWorkspace >> 32)},
    {"%envreg2", false, GPUC_READ(kGridWorkspace & UINT32_MAX)},
};
#undef GPUC_READ

constexpr unsigned kAxes = 3;

} // namespace

std::optional<uint32_t> findSpecialRegister(llvm::StringRef name,
                                            llvm::StringRef component) {
  size_t axis = llvm::StringRef("xyz").find(component);
  for (auto [index, special] : llvm::enumerate(kRegisters))
    if (special.name == name && component.size() == (special.hasAxes ? 1 : 0) &&
        axis < kAxes)
      return index * kAxes + axis;
  return std::nullopt;
}

Lanes<uint64_t> readSpecialRegister(const Warp &warp, uint32_t index) {
  Lanes<uint64_t> values;
  for (unsigned lane = 0; lane < kWarpSize; ++lane)
    values[lane] = kRegisters[index / kAxes].read(
        {warp, warp.device.geometry, lane, index % kAxes});
  return values;
}

} // namespace gpuc::emulator
