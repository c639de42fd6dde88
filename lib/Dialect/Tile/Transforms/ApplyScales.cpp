//===- ApplyScales.cpp - Block scales without an instruction --------------===//
//
// An 8- or 4-bit float times its scale has at most 8 significant bits, so a
// bf16 holds it exactly wherever an f32 does as a normal number. The threads
// form these products, and an ordinary MMA multiplies them.
//
//===----------------------------------------------------------------------===//

#include "Parts.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Passes.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

#include <numeric>

namespace gpuc::tile {
#define GEN_PASS_DEF_APPLYSCALES
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

/// The most that the widened operands of one MMA should take.
static constexpr int64_t runBytes = 64 * 1024;

static RankedTensorType getType(Value tile) {
  return cast<RankedTensorType>(tile.getType());
}

/// Whether f16 holds all that `operand` can count as.
static bool fitsInF16(Value operand, Value scales) {
  Type element = getElementTypeOrSelf(operand);
  if (scales)
    return isa<Float4E2M1FNType>(element) &&
           isa<Float8E4M3FNType>(getElementTypeOrSelf(scales));
  return APFloat::isRepresentableBy(
      cast<FloatType>(element).getFloatSemantics(), APFloat::IEEEhalf());
}

static Value transpose(ImplicitLocOpBuilder &b, Value tile,
                       ArrayRef<int64_t> permutation) {
  return b.createOrFold<TransposeOp>(
      getTransposedType(getType(tile), permutation), tile, permutation);
}

/// `operand` times its `scales`, whose blocks lie along `kDim`.
static Value multiply(ImplicitLocOpBuilder &b, Value operand, Value scales,
                      int64_t kDim, Type element) {
  // The MMA reads a transposition from shared memory at no cost.
  if (auto op = operand.getDefiningOp<TransposeOp>()) {
    ArrayRef<int64_t> order = op.getPermutation();
    scales = transpose(b, scales, invertPermutationVector(order));
    return transpose(
        b, multiply(b, op.getSource(), scales, order[kDim], element), order);
  }

  Value factors =
      arith::ExtFOp::create(b, getType(scales).clone(element), scales);
  if (isa<Float8E4M3FNType>(getElementTypeOrSelf(scales)))
    factors = math::AbsFOp::create(b, factors);
  RankedTensorType type = getType(operand).clone(element);
  SmallVector<int64_t> blocks(getType(scales).getShape());
  blocks.insert(&blocks[kDim] + 1, type.getDimSize(kDim) / blocks[kDim]);
  factors = BroadcastOp::create(b, type.clone(blocks), factors,
                                ArrayRef<int64_t>{kDim + 1});
  factors = ReshapeOp::create(b, type, factors);
  return arith::MulFOp::create(b, arith::ExtFOp::create(b, type, operand),
                               factors);
}

namespace {
/// An operand of an MMA, with its scales if it has any.
struct Factor {
  Value elements, scales;
  int64_t kDim;

  int64_t getDepth() const { return getType(elements).getDimSize(kDim); }
  int64_t getBlock() const {
    return scales ? getDepth() / getType(scales).getDimSize(kDim) : 1;
  }

  /// What `extent` elements along K from `first` count as.
  Value takeRun(ImplicitLocOpBuilder &b, int64_t first, int64_t extent,
                Type element) const {
    Value run = takePart(b, elements, kDim, first, extent);
    if (!scales)
      return run;
    return multiply(
        b, run,
        takePart(b, scales, kDim, first / getBlock(), extent / getBlock()),
        kDim, element);
  }
};
} // namespace

/// Runs are whole blocks, and whole swizzled rows of 16-bit elements.
static int64_t chooseRun(const Factor &left, const Factor &right) {
  int64_t unit = std::lcm(std::lcm(left.getBlock(), right.getBlock()), 64);
  int64_t bytes = 2 * (getType(left.elements).getNumElements() +
                       getType(right.elements).getNumElements());
  if (bytes <= runBytes)
    return left.getDepth();
  return std::max<int64_t>(left.getDepth() * runBytes / bytes / unit, 1) * unit;
}

static void applyScales(MmaOp mma) {
  ImplicitLocOpBuilder b(mma.getLoc(), mma);
  bool isHalf = fitsInF16(mma.getA(), mma.getAScales()) &&
                fitsInF16(mma.getB(), mma.getBScales());
  Type element = isHalf ? b.getF16Type() : b.getBF16Type();
  recordFallback(mma,
                 Twine("threads multiply its operands by their scales, in ") +
                     (isHalf ? "f16" : "bf16") +
                     ": the machine has no block-scaled MMA");
  int64_t rank = mma.getType().getRank();
  Factor left{mma.getA(), mma.getAScales(), rank - 1},
      right{mma.getB(), mma.getBScales(), rank - 2};
  Value sum = mma.getAcc();
  for (int64_t k = 0, run = chooseRun(left, right); k < left.getDepth();
       k += run) {
    int64_t extent = std::min(run, left.getDepth() - k);
    Value x = left.takeRun(b, k, extent, element);
    Value y = right.takeRun(b, k, extent, element);
    auto next = MmaOp::create(b, sum.getType(), x, y, sum);
    next->setDiscardableAttrs(mma->getDiscardableAttrDictionary());
    sum = next;
  }
  mma.replaceAllUsesWith(sum);
  mma.erase();
}

namespace {
struct ApplyScales : tile::impl::ApplyScalesBase<ApplyScales> {
  void runOnOperation() override {
    for (auto launch : getOperation().getOps<LaunchOp>()) {
      if (launch.getTileWarps())
        continue;
      launch.walk([](MmaOp mma) {
        if (mma.isScaled())
          applyScales(mma);
      });
      eraseUnusedWholes(launch);
    }
  }
};
} // namespace
