//===- MmaOps.cpp - Matrix multiplication ---------------------------------===//

#include "Verifiers.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

static LogicalResult verifyShapes(MmaOp op) {
  ArrayRef<int64_t> a = op.getA().getType().getShape(),
                    b = op.getB().getType().getShape(),
                    acc = op.getType().getShape();
  if (acc.size() < 2 || a.size() != acc.size() || b.size() != acc.size())
    return op.emitOpError("needs three tiles of one rank, at least 2");
  if (a.drop_back(2) != acc.drop_back(2) || b.drop_back(2) != acc.drop_back(2))
    return op.emitOpError("needs the same batch dimensions in all three tiles");
  a = a.take_back(2);
  b = b.take_back(2);
  acc = acc.take_back(2);
  if (a[1] != b[0])
    return op.emitOpError()
           << "multiplies " << a[1] << " columns by " << b[0] << " rows";
  if (a[0] != acc[0] || b[1] != acc[1])
    return op.emitOpError()
           << "adds a " << a[0] << "x" << b[1] << " product to a " << acc[0]
           << "x" << acc[1] << " accumulator";
  return success();
}

static LogicalResult verifyFactor(MmaOp op, Type element, bool isUnsigned) {
  Type acc = op.getType().getElementType();
  if (element.isIndex() || acc.isIndex())
    return op.emitOpError("cannot multiply or accumulate 'index' elements");
  if (element.isFloat() != acc.isFloat())
    return op.emitOpError("mixes integer and floating-point tiles");
  if (isUnsigned && element.isFloat())
    return op.emitOpError() << "marks " << element << " as unsigned";
  if (element.getIntOrFloatBitWidth() > acc.getIntOrFloatBitWidth())
    return op.emitOpError() << "accumulates products of " << element
                            << " in the narrower " << acc;
  return success();
}

/// `kDim` counts from the first dimension after the batch.
static LogicalResult verifyScales(MmaOp op, StringRef name,
                                  RankedTensorType factor, Value scales,
                                  unsigned kDim) {
  if (!scales)
    return success();
  auto type = cast<RankedTensorType>(scales.getType());
  if (!isa<Float8E4M3FNType, Float8E5M2Type, Float4E2M1FNType>(
          factor.getElementType()))
    return op.emitOpError()
           << "can scale 'f8E4M3FN', 'f8E5M2' and 'f4E2M1FN', but its " << name
           << " operand has " << factor.getElementType();
  if (!isa<Float8E8M0FNUType, Float8E4M3FNType>(type.getElementType()))
    return op.emitOpError() << "needs scales of 'f8E8M0FNU' or 'f8E4M3FN', not "
                            << type.getElementType();
  if (!op.getType().getElementType().isF32())
    return op.emitOpError() << "has scales, and so accumulates in 'f32', not "
                            << op.getType().getElementType();

  int64_t rank = factor.getRank(), k = rank - 2 + kDim;
  if (type.getRank() != rank ||
      removeDims(type.getShape(), k) != removeDims(factor.getShape(), k))
    return op.emitOpError()
           << "needs scales with the shape of its " << name
           << " operand in all but dimension " << k << ", but "
           << getPlainType(factor) << " has " << getPlainType(type);
  if (factor.getDimSize(k) % type.getDimSize(k) != 0)
    return op.emitOpError()
           << "cannot cut the " << factor.getDimSize(k)
           << (kDim == 1 ? " columns" : " rows") << " of its " << name
           << " operand into " << type.getDimSize(k) << " equal blocks";
  return success();
}

/// Internal: bytes in shared memory stand for pairs of e2m1s.
static bool isPacked(MmaOp op) {
  return op.getAScales() && op.getBScales() &&
         op->getParentOfType<LaunchOp>() &&
         llvm::all_of(op->getOperands().take_front(2).getTypes(),
                      [](Type type) {
                        return isInSharedMemory(type) &&
                               getElementTypeOrSelf(type).isInteger(8);
                      });
}

LogicalResult MmaOp::verify() {
  if (isPacked(*this))
    return verifyShapes(*this);
  return success(succeeded(verifyShapes(*this)) &&
                 succeeded(verifyScales(*this, "left", getA().getType(),
                                        getAScales(), 1)) &&
                 succeeded(verifyScales(*this, "right", getB().getType(),
                                        getBScales(), 0)) &&
                 succeeded(verifyFactor(*this, getElementTypeOrSelf(getA()),
                                        getAUnsigned())) &&
                 succeeded(verifyFactor(*this, getElementTypeOrSelf(getB()),
                                        getBUnsigned())));
}
