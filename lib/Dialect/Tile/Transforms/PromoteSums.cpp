//===- PromoteSums.cpp - Accurate sums of 8-bit floats --------------------===//
//
// Hopper's MMAs on 8-bit floats run twice as fast as those on 16 bits, but keep
// only about 14 bits of their sums, so that small products vanish beside a
// large accumulator. Short runs of products are therefore summed from zero, and
// added to the real accumulator by ordinary instructions.
//
//===----------------------------------------------------------------------===//

#include "WidenMmas.h"
#include "gpuc/Dialect/Tile/LaunchAnalysis.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Passes.h"
#include "gpuc/Target/Registers.h"

#include "mlir/IR/Iterators.h"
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

/// Whether `tile` is not known to lie in memory across `axis`.
static bool mayLieAlong(Value tile, unsigned axis) {
  if (auto transpose = tile.getDefiningOp<TransposeOp>())
    return mayLieAlong(transpose.getSource(), transpose.getPermutation()[axis]);
  auto access = tile.getDefiningOp<AccessOpInterface>();
  return !access || getContiguousAxis(access).value_or(axis) == axis;
}

/// Why the operands of `mma` are better widened, if they are.
static std::optional<StringRef> findObstacle(MmaOp mma,
                                             const Machine &machine) {
  if (!mayLieAlong(mma.getA(), 1) || !mayLieAlong(mma.getB(), 0))
    return "wgmma takes them only if both are contiguous along K";
  // Two warpgroups have the most room: each further one needs its own scalars.
  constexpr unsigned groups = 2;
  int64_t room =
      int64_t{groups} * threadsPerGroup * splitRegisters(machine, groups).tiles;
  RankedTensorType type = mma.getType();
  int64_t rows = llvm::alignTo(type.getDimSize(0), 64);
  if (needsPromotion(mma) && 2 * rows * type.getDimSize(1) > room)
    return "an accurate sum needs a second accumulator, which does not fit in "
           "the registers; use a smaller tile or fastmath<afn>";
  return std::nullopt;
}

/// `extent` rows or columns of `tile` from `first`. Part of a loaded tile is
/// loaded by itself, so that it can still go straight to shared memory.
static Value takePart(ImplicitLocOpBuilder &b, Value tile, unsigned axis,
                      int64_t first, int64_t extent) {
  auto whole = cast<RankedTensorType>(tile.getType());
  if (extent == whole.getDimSize(axis))
    return tile;
  SmallVector<int64_t> shape(whole.getShape());
  shape[axis] = extent;
  RankedTensorType type = whole.clone(shape);
  if (auto transpose = tile.getDefiningOp<TransposeOp>()) {
    ArrayRef<int64_t> order = transpose.getPermutation();
    return TransposeOp::create(
        b, type, takePart(b, transpose.getSource(), order[axis], first, extent),
        order);
  }
  if (auto load = tile.getDefiningOp<LoadOp>()) {
    ImplicitLocOpBuilder at(load.getLoc(), load);
    SmallVector<Value> indices = load.getIndices();
    Value &index = MutableArrayRef(indices).take_back(2)[axis];
    index = at.createOrFold<arith::AddIOp>(
        index, arith::ConstantIndexOp::create(at, first));
    return LoadOp::create(at, type, load.getMemref(), indices,
                          load.getPadding());
  }
  SmallVector<OpFoldResult> offsets(2, b.getIndexAttr(0));
  offsets[axis] = b.getIndexAttr(first);
  return SliceOp::create(b, type, tile, offsets);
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
    if (std::optional<StringRef> obstacle = findObstacle(mma, machine)) {
      recordFallback(mma, "8-bit floats are widened to f16: " + *obstacle);
      return widenOperands(mma);
    }
    if (needsPromotion(mma))
      promote(mma);
  });
  launch.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isa<LoadOp, TransposeOp>(op) && op->use_empty())
      op->erase();
  });
}

namespace {
struct PromoteSums : tile::impl::PromoteSumsBase<PromoteSums> {
  void runOnOperation() override {
    for (auto launch : getOperation().getOps<LaunchOp>()) {
      const Machine *machine = getMachine(launch);
      if (!machine)
        return signalPassFailure();
      if (!launch.getTileWarps())
        promoteSums(launch, *machine);
    }
  }
};
} // namespace
