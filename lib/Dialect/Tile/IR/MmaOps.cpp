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

LogicalResult MmaOp::verify() {
  return success(succeeded(verifyShapes(*this)) &&
                 succeeded(verifyFactor(*this, getElementTypeOrSelf(getA()),
                                        getAUnsigned())) &&
                 succeeded(verifyFactor(*this, getElementTypeOrSelf(getB()),
                                        getBUnsigned())));
}
