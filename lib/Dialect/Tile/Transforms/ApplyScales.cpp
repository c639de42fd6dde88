//===- ApplyScales.cpp - Block scales without an instruction --------------===//
//
// An 8- or 4-bit float times its scale has at most 8 significant bits, so a
// bf16 holds it exactly wherever an f32 does as a normal number. The threads
// form these products, and an ordinary MMA multiplies them.
//
//===----------------------------------------------------------------------===//

#include "Parts.h"
#include "Scales.h"
#include "UnitBatches.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Passes.h"
#include "gpuc/Target/BlockScales.h"
#include "gpuc/Target/Machine.h"
#include "gpuc/Target/TensorMemory.h"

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
/// The blocks that instructions have. The short one is for 4-bit operands only.
static constexpr int64_t longBlock = 32, shortBlock = 16;

static RankedTensorType getType(Value tile) {
  return cast<RankedTensorType>(tile.getType());
}

template <typename Element>
static bool holds(Value tile) {
  return isa<Element>(getElementTypeOrSelf(tile));
}

namespace {
/// An operand of an MMA, and its scales if it has any.
struct Factor {
  MutableOperandRange elements, scales;
  int64_t kDim;

  Value getElements() const { return elements[0].get(); }
  Value getScales() const { return scales.empty() ? Value() : scales[0].get(); }
  int64_t getDepth() const { return getType(getElements()).getDimSize(kDim); }
  int64_t getBlock() const {
    return scales.empty() ? 1
                          : getDepth() / getType(getScales()).getDimSize(kDim);
  }
};
} // namespace

static std::array<Factor, 2> getFactors(MmaOp mma) {
  int64_t rank = mma.getType().getRank();
  return {Factor{mma.getAMutable(), mma.getAScalesMutable(), rank - 1},
          Factor{mma.getBMutable(), mma.getBScalesMutable(), rank - 2}};
}

/// Each element of `tile`, `times` in a row along `dim`.
static Value repeat(ImplicitLocOpBuilder &b, Value tile, int64_t dim,
                    int64_t times) {
  if (times == 1)
    return tile;
  SmallVector<int64_t> apart(getType(tile).getShape()), joined = apart;
  apart.insert(apart.begin() + dim + 1, times);
  joined[dim] *= times;
  return ReshapeOp::create(b, getType(tile).clone(joined),
                           BroadcastOp::create(b, getType(tile).clone(apart),
                                               tile,
                                               ArrayRef<int64_t>{dim + 1}));
}

static Value transpose(ImplicitLocOpBuilder &b, Value tile,
                       ArrayRef<int64_t> permutation) {
  return b.createOrFold<TransposeOp>(
      getTransposedType(getType(tile), permutation), tile, permutation);
}

//===----------------------------------------------------------------------===//
// By threads
//===----------------------------------------------------------------------===//

/// Whether f16 holds all that the elements of `factor` can count as.
static bool fitsInF16(const Factor &factor) {
  Value elements = factor.getElements();
  if (Value scales = factor.getScales())
    return (holds<Float4E2M1FNType>(elements) ||
            holds<IntegerType>(elements)) &&
           holds<Float8E4M3FNType>(scales);
  return APFloat::isRepresentableBy(
      cast<FloatType>(getElementTypeOrSelf(elements)).getFloatSemantics(),
      APFloat::IEEEhalf());
}

/// `operand` times its `scales`, whose blocks lie along `kDim`.
static Value multiply(ImplicitLocOpBuilder &b, Value operand, Value scales,
                      int64_t kDim, Type element) {
  // The MMA reads a transposition from shared memory at no cost.
  if (auto op = operand.getDefiningOp<TransposeOp>();
      op && (!holds<IntegerType>(operand) || kDim == 0)) {
    ArrayRef<int64_t> order = op.getPermutation();
    scales = transpose(b, scales, invertPermutationVector(order));
    return transpose(
        b, multiply(b, op.getSource(), scales, order[kDim], element), order);
  }
  if (holds<IntegerType>(operand) && kDim == 0)
    return transpose(b,
                     multiply(b, transpose(b, operand, {1, 0}),
                              transpose(b, scales, {1, 0}), 1, element),
                     {1, 0});
  if (ArrayRef<int64_t> bytes = getShape(operand.getType());
      holds<IntegerType>(operand))
    operand =
        BitcastOp::create(b,
                          RankedTensorType::get({bytes[0], 2 * bytes[1]},
                                                b.getType<Float4E2M1FNType>()),
                          operand);

  Value factors =
      arith::ExtFOp::create(b, getType(scales).clone(element), scales);
  if (holds<Float8E4M3FNType>(scales))
    factors = math::AbsFOp::create(b, factors);
  RankedTensorType type = getType(operand).clone(element);
  factors = repeat(b, factors, kDim,
                   type.getDimSize(kDim) / getType(scales).getDimSize(kDim));
  return arith::MulFOp::create(b, arith::ExtFOp::create(b, type, operand),
                               factors);
}

void tile::applyScales(MmaOp mma, StringRef reason) {
  ImplicitLocOpBuilder b(mma.getLoc(), mma);
  bool isHalf = llvm::all_of(getFactors(mma), fitsInF16);
  if (!reason.empty())
    recordFallback(mma,
                   Twine("threads multiply its operands by their scales, in ") +
                       (isHalf ? "f16: " : "bf16: ") + reason);
  for (Factor &factor : getFactors(mma))
    if (Value scales = factor.getScales())
      factor.elements.assign(
          multiply(b, factor.getElements(), scales, factor.kDim,
                   isHalf ? b.getF16Type() : b.getBF16Type()));
  mma.getBScalesMutable().clear();
  mma.getAScalesMutable().clear();
}

/// Runs are whole blocks, and whole swizzled rows of 16-bit elements.
static int64_t chooseRun(MmaOp mma) {
  auto [left, right] = getFactors(mma);
  int64_t bytes = 2 * (mma.getA().getType().getNumElements() +
                       mma.getB().getType().getNumElements());
  if (bytes <= runBytes)
    return left.getDepth();
  int64_t unit = std::lcm(std::lcm(left.getBlock(), right.getBlock()), 64);
  return std::max<int64_t>(left.getDepth() * runBytes / bytes / unit, 1) * unit;
}

static void applyScalesInRuns(MmaOp mma, StringRef reason) {
  int64_t depth = mma.getA().getType().getShape().back();
  Value sum = mma.getAcc();
  for (int64_t k = 0, run = chooseRun(mma); k < depth; k += run) {
    auto next = cast<MmaOp>(OpBuilder(mma).clone(*mma));
    ImplicitLocOpBuilder b(mma.getLoc(), next);
    int64_t extent = std::min(run, depth - k);
    for (Factor &factor : getFactors(next)) {
      if (int64_t block = factor.getBlock(); factor.getScales())
        factor.scales[0].set(takePart(b, factor.getScales(), factor.kDim,
                                      k / block, extent / block));
      factor.elements[0].set(
          takePart(b, factor.getElements(), factor.kDim, k, extent));
    }
    next.getAccMutable().set(sum);
    applyScales(next, k == 0 ? reason : "");
    sum = next;
  }
  mma.replaceAllUsesWith(sum);
  mma.erase();
}

//===----------------------------------------------------------------------===//
// By an instruction
//===----------------------------------------------------------------------===//

/// Gives `mma` the types and the blocks of an instruction, or says why none has
/// them.
static std::optional<StringRef> fitInstruction(MmaOp mma,
                                               const Machine &machine) {
  if (machine.tensorMemoryColumns == 0)
    return "the machine has no block-scaled MMA";
  if (mma.getType().getRank() > 2)
    return "the instruction takes no batches";
  Value scales = mma.getAScales();
  if (!scales || !mma.getBScales() ||
      getElementTypeOrSelf(scales) != getElementTypeOrSelf(mma.getBScales()))
    return "the instruction needs scales of one type for both operands";
  std::array factors = getFactors(mma);
  bool isFp4 = holds<Float4E2M1FNType>(mma.getA()) &&
               holds<Float4E2M1FNType>(mma.getB());
  int64_t common = std::gcd(factors[0].getBlock(), factors[1].getBlock());
  int64_t block = holds<Float8E8M0FNUType>(scales) && common % longBlock == 0
                      ? longBlock
                      : shortBlock;
  if (common % block != 0 || (block == shortBlock && !isFp4))
    return "the instruction takes f8E8M0FNU for multiples of 32 elements, or "
           "either type of scale for multiples of 16 if both operands have 4 "
           "bits";
  // Without scales, an accumulator that fills tensor memory can still be there.
  ArrayRef<int64_t> shape = mma.getType().getShape();
  int64_t columns = llvm::divideCeil(shape[0], tensorLanes) *
                    llvm::alignTo(shape[1], scaleGroupRows);
  if (columns >= machine.tensorMemoryColumns)
    return "its accumulator leaves no room for the scales in tensor memory";

  ImplicitLocOpBuilder b(mma.getLoc(), mma);
  for (Factor &factor : factors) {
    factor.scales[0].set(
        repeat(b, factor.getScales(), factor.kDim, factor.getBlock() / block));
    if (Value elements = factor.getElements();
        !isFp4 && holds<Float4E2M1FNType>(elements)) {
      recordFallback(mma, "threads widen its 4-bit operand to f8E4M3FN, since "
                          "the other has 8 bits");
      auto flipped = elements.getDefiningOp<TransposeOp>();
      Value source = flipped ? flipped.getSource() : elements;
      Value wide = arith::ExtFOp::create(
          b, getType(source).clone(b.getType<Float8E4M3FNType>()), source);
      factor.elements[0].set(
          flipped ? transpose(b, wide, flipped.getPermutation()) : wide);
    }
  }
  return std::nullopt;
}

namespace {
struct ApplyScales : tile::impl::ApplyScalesBase<ApplyScales> {
  void runOnOperation() override {
    for (auto launch : getOperation().getOps<LaunchOp>()) {
      const Machine *machine = getMachine(launch);
      if (!machine)
        return signalPassFailure();
      bool hasChanged = false;
      launch.walk([&](MmaOp mma) {
        if (!mma.isScaled())
          return;
        if (launch.getTileWarps()) {
          if (machine->tensorMemoryColumns == 0 || !runsOnTensorCores(mma)) {
            mma.emitOpError(
                "has scales, and layouts in which nothing applies them");
            signalPassFailure();
          }
          return;
        }
        hasChanged = true;
        dropUnitBatch(mma);
        if (std::optional<StringRef> obstacle = fitInstruction(mma, *machine))
          applyScalesInRuns(mma, *obstacle);
      });
      if (hasChanged)
        eraseUnusedWholes(launch);
    }
  }
};
} // namespace
