//===- Ranges.cpp - The values that integers can take ---------------------===//

#include "gpuc/Dialect/Tile/Ranges.h"
#include "gpuc/Dialect/Tile/Tile.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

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

/// A division that has no result is lowered to a division by one.
static ConstantRange asDivisor(const ConstantRange &range) {
  unsigned width = range.getBitWidth();
  return range.contains(APInt::getZero(width)) ||
                 range.contains(APInt::getAllOnes(width))
             ? range.unionWith(APInt(width, 1))
             : range;
}

ConstantRange Ranges::get(Value value) const {
  return ranges.lookup_or(value, ConstantRange::getFull(getWidth(value)));
}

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
      .Case([&](DivSIOp) { return x.sdiv(asDivisor(y)); })
      .Case([&](DivUIOp) { return x.udiv(asDivisor(y)); })
      .Case([&](RemUIOp) { return x.urem(asDivisor(y)); })
      .Case([&](CeilDivUIOp) { return x.udiv(asDivisor(y)).add(upTo(2)); })
      .Case([&](CeilDivSIOp) { return x.sdiv(asDivisor(y)).add(upTo(2)); })
      .Case([&](FloorDivSIOp) { return x.sdiv(asDivisor(y)).sub(upTo(2)); })
      .Case([&](SelectOp select) {
        return get(select.getTrueValue()).unionWith(y, ConstantRange::Signed);
      })
      .Default(std::nullopt);
}

void Ranges::visit(Operation *op) {
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    APInt least = get(loop.getLowerBound()).getSignedMin();
    APInt end = get(loop.getUpperBound()).getSignedMax();
    if (!loop.getUnsignedCmp() && least.slt(end))
      assume(loop.getInductionVar(), {least, end});
    return;
  }
  if (op->getNumResults() != 1 || !isInteger(op->getResult(0)))
    return;
  if (std::optional<ConstantRange> range = infer(op);
      range && !range->isEmptySet())
    assume(op->getResult(0), *range);
}
