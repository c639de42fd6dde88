//===- PromoteSums.cpp - Accurate sums of 8-bit floats --------------------===//
//
// Hopper's MMAs on 8-bit floats run twice as fast as those on 16 bits, but keep
// only about 14 bits of their sums, so that small products vanish beside a
// large accumulator. Short runs of products are therefore summed from zero, and
// added to the real accumulator by ordinary instructions.
//
//===----------------------------------------------------------------------===//

#include "PromoteSums.h"

#include "Parts.h"
#include "Rewriting.h"
#include "WidenMmas.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Passes.h"
#include "gpuc/Target/Registers.h"

#include "mlir/IR/Matchers.h"

namespace gpuc::tile {
#define GEN_PASS_DEF_PROMOTESUMS
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

/// The most products that the tensor cores sum by themselves.
static constexpr int64_t longestRun = 128;

static int64_t getDepth(MmaOp mma) {
  return mma.getA().getType().getDimSize(1);
}

static bool needsPromotion(MmaOp mma) {
  return !arith::bitEnumContainsAll(mma.getFastmath(),
                                    arith::FastMathFlags::afn) &&
         (getDepth(mma) > longestRun ||
          !matchPattern(mma.getAcc(), m_AnyZeroFloat()));
}

bool tile::wantsPromotion(MmaOp mma, const Machine &machine) {
  // `tcgen05.mma` sums in f32.
  return machine.tensorMemoryColumns == 0 && isNativeFp8(mma) &&
         needsPromotion(mma);
}

int64_t tile::countTileRegisters(const Machine &machine) {
  // Two warpgroups have the most room: each further one needs its own scalars.
  constexpr unsigned groups = 2;
  return int64_t{groups} * threadsPerGroup *
         splitRegisters(machine, groups).tiles;
}

static bool hasRoomToPromote(MmaOp mma, const Machine &machine) {
  RankedTensorType type = mma.getType();
  int64_t rows = llvm::alignTo(type.getDimSize(0), 64);
  return 2 * rows * type.getDimSize(1) <= countTileRegisters(machine);
}

static void promote(MmaOp mma) {
  ImplicitLocOpBuilder b(mma.getLoc(), mma);
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(mma.getType()));
  Value sum = mma.getAcc();
  for (int64_t k = 0, depth = getDepth(mma); k < depth; k += longestRun) {
    int64_t extent = std::min(longestRun, depth - k);
    Value x = takePart(b, mma.getA(), 1, k, extent);
    Value y = takePart(b, mma.getB(), 0, k, extent);
    Value run = MmaOp::create(b, zero.getType(), x, y, zero,
                              /*a_unsigned=*/false, /*b_unsigned=*/false);
    sum = matchPattern(sum, m_AnyZeroFloat())
              ? run
              : arith::AddFOp::create(b, sum, run).getResult();
  }
  mma.replaceAllUsesWith(sum);
  mma.erase();
}

static void promoteSums(LaunchOp launch, const Machine &machine) {
  bool usesWgmma = isWorthWgmma(launch);
  launch.walk([&](MmaOp mma) {
    if (!isNativeFp8(mma))
      return;
    if (!usesWgmma)
      return widenOperands(mma);
    if (!wantsPromotion(mma, machine))
      return;
    if (hasRoomToPromote(mma, machine))
      return promote(mma);
    recordFallback(mma, "8-bit floats are widened to f16: an accurate sum "
                        "needs a second accumulator, which does not fit in the "
                        "registers; use a smaller tile or fastmath<afn>");
    widenOperands(mma);
  });
  eraseUnusedWholes(launch);
}

namespace {
struct PromoteSums : tile::impl::PromoteSumsBase<PromoteSums> {
  void runOnOperation() override {
    if (failed(rewriteSourceLaunches(getOperation(), promoteSums)))
      signalPassFailure();
  }
};
} // namespace
