//===- InferNoWrap.cpp - Prove that sums do not overflow ------------------===//
//
// One pass in program order gives each integer a range, which for a tile covers
// all of its elements. What a loop carries may be anything.
//
//===----------------------------------------------------------------------===//

#include "gpuc/Dialect/Tile/Passes.h"
#include "gpuc/Dialect/Tile/Tile.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/IR/ConstantRange.h"

namespace gpuc::tile {
#define GEN_PASS_DEF_INFERNOWRAP
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc::tile;
using llvm::ConstantRange;

/// The runtime refuses an array with an extent of this or more.
static constexpr uint64_t extentLimit = uint64_t{1} << 56;

static unsigned getWidth(Value value) {
  return ConstantIntRanges::getStorageBitwidth(value.getType());
}

static bool isInteger(Value value) {
  return !isa<MemRefType>(value.getType()) &&
         getElementTypeOrSelf(value).isIntOrIndex();
}

namespace {
class Ranges {
public:
  void visit(Operation *op);

private:
  ConstantRange get(Value value) const {
    return ranges.lookup_or(value, ConstantRange::getFull(getWidth(value)));
  }
  std::optional<ConstantRange> infer(Operation *op) const;
  bool cannotWrap(Operation *op) const;

  DenseMap<Value, ConstantRange> ranges;
};
} // namespace

std::optional<ConstantRange> Ranges::infer(Operation *op) const {
  unsigned width = getWidth(op->getResult(0));
  auto upTo = [&](uint64_t end) {
    return ConstantRange(APInt(64, 0), APInt(64, end)).zextOrTrunc(width);
  };
  if (APInt value; matchPattern(op, m_ConstantInt(&value)))
    return ConstantRange(value);
  if (auto iota = dyn_cast<IotaOp>(op))
    return upTo(iota.getType().getNumElements());
  if (isa<memref::DimOp>(op))
    return upTo(extentLimit);
  if (op->getNumOperands() == 0 || !llvm::all_of(op->getOperands(), isInteger))
    return std::nullopt;

  ConstantRange x = get(op->getOperand(0)), y = get(op->getOperands().back());
  using namespace arith;
  return llvm::TypeSwitch<Operation *, std::optional<ConstantRange>>(op)
      .Case<tensor::SplatOp, BroadcastOp, ReshapeOp, TransposeOp>(
          [&](auto) { return x; })
      .Case<ExtSIOp, TruncIOp, IndexCastOp>(
          [&](auto) { return x.sextOrTrunc(width); })
      .Case<ExtUIOp, IndexCastUIOp>([&](auto) { return x.zextOrTrunc(width); })
      .Case([&](AddIOp) { return x.add(y); })
      .Case([&](SubIOp) { return x.sub(y); })
      .Case([&](MulIOp) { return x.multiply(y); })
      .Case([&](MinSIOp) { return x.smin(y); })
      .Case([&](MaxSIOp) { return x.smax(y); })
      .Case([&](MinUIOp) { return x.umin(y); })
      .Case([&](MaxUIOp) { return x.umax(y); })
      .Case([&](DivSIOp) { return x.sdiv(y); })
      .Case([&](DivUIOp) { return x.udiv(y); })
      .Case([&](CeilDivUIOp) { return x.udiv(y).add(upTo(2)); })
      .Case([&](SelectOp select) {
        return get(select.getTrueValue()).unionWith(y, ConstantRange::Signed);
      })
      .Default(std::nullopt);
}

bool Ranges::cannotWrap(Operation *op) const {
  // Twice the width holds any sum or product.
  unsigned width = getWidth(op->getResult(0));
  ConstantRange x = get(op->getOperand(0)).signExtend(2 * width);
  ConstantRange y = get(op->getOperand(1)).signExtend(2 * width);
  ConstantRange exact = isa<arith::AddIOp>(op)   ? x.add(y)
                        : isa<arith::SubIOp>(op) ? x.sub(y)
                                                 : x.multiply(y);
  return exact.getMinSignedBits() <= width;
}

void Ranges::visit(Operation *op) {
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    APInt least = get(loop.getLowerBound()).getSignedMin();
    APInt end = get(loop.getUpperBound()).getSignedMax();
    if (!loop.getUnsignedCmp() && least.slt(end))
      ranges.try_emplace(loop.getInductionVar(), least, end);
    return;
  }
  if (op->getNumResults() != 1 || !isInteger(op->getResult(0)))
    return;
  // A division by zero has no range, but gives some value.
  if (std::optional<ConstantRange> range = infer(op);
      range && !range->isEmptySet())
    ranges.try_emplace(op->getResult(0), *range);
  llvm::TypeSwitch<Operation *>(op)
      .Case<arith::AddIOp, arith::SubIOp, arith::MulIOp>([&](auto typed) {
        if (isTile(typed.getType()) && cannotWrap(op))
          typed.setOverflowFlags(typed.getOverflowFlags() |
                                 arith::IntegerOverflowFlags::nsw);
      });
}

namespace {
struct InferNoWrap : gpuc::tile::impl::InferNoWrapBase<InferNoWrap> {
  void runOnOperation() override {
    for (auto launch : getOperation().getOps<LaunchOp>()) {
      Ranges ranges;
      if (!launch.getTileWarps())
        launch.walk<WalkOrder::PreOrder>(
            [&](Operation *op) { ranges.visit(op); });
    }
  }
};
} // namespace
