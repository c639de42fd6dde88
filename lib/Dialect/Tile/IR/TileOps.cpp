//===- TileOps.cpp - Verifiers and folders --------------------------------===//

#include "gpuc/Dialect/Tile/Tile.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

/// The padding has the memref's element type, which is not spelled again.
static ParseResult
parsePaddingType(OpAsmParser &parser,
                 const std::optional<OpAsmParser::UnresolvedOperand> &padding,
                 Type memref, Type &type) {
  if (padding)
    type = cast<MemRefType>(memref).getElementType();
  return success();
}

static void printPaddingType(OpAsmPrinter &, Operation *, Value, Type, Type) {}

#define GET_OP_CLASSES
#include "gpuc/Dialect/Tile/TileOps.cpp.inc"

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

static LogicalResult verifyAccess(Operation *op, RankedTensorType tile,
                                  MemRefType memref, size_t indices) {
  if (std::cmp_not_equal(indices, memref.getRank()))
    return op->emitOpError() << "needs " << memref.getRank()
                             << " indices, one for each dimension of the "
                                "memref, but has "
                             << indices;
  if (tile.getRank() > memref.getRank())
    return op->emitOpError() << "has a tile of rank " << tile.getRank()
                             << " for a memref of rank " << memref.getRank();
  if (tile.getElementType() != memref.getElementType())
    return op->emitOpError() << "has a tile of " << tile.getElementType()
                             << " for a memref of " << memref.getElementType();
  if (llvm::is_contained(tile.getShape(), 0))
    return op->emitOpError("has an empty tile");
  return success();
}

LogicalResult LoadOp::verify() {
  if (getPadding() && getPadding().getType() != getType().getElementType())
    return emitOpError() << "pads a tile of " << getType().getElementType()
                         << " with " << getPadding().getType();
  return verifyAccess(*this, getType(), getMemref().getType(),
                      getIndices().size());
}

LogicalResult StoreOp::verify() {
  return verifyAccess(*this, getValue().getType(), getMemref().getType(),
                      getIndices().size());
}

//===----------------------------------------------------------------------===//
// MmaOp
//===----------------------------------------------------------------------===//

LogicalResult MmaOp::verify() {
  RankedTensorType a = getA().getType(), b = getB().getType(), acc = getType();
  if (a.getRank() != 2 || b.getRank() != 2 || acc.getRank() != 2)
    return emitOpError("needs tiles of rank 2");
  if (a.getDimSize(1) != b.getDimSize(0))
    return emitOpError() << "multiplies " << a.getDimSize(1) << " columns by "
                         << b.getDimSize(0) << " rows";
  if (a.getDimSize(0) != acc.getDimSize(0) ||
      b.getDimSize(1) != acc.getDimSize(1))
    return emitOpError() << "adds a " << a.getDimSize(0) << "x"
                         << b.getDimSize(1) << " product to a "
                         << acc.getDimSize(0) << "x" << acc.getDimSize(1)
                         << " accumulator";
  auto isFloat = [](ShapedType type) {
    return isa<FloatType>(type.getElementType());
  };
  if (isFloat(a) != isFloat(acc) || isFloat(b) != isFloat(acc))
    return emitOpError("mixes integer and floating-point tiles");
  return success();
}

//===----------------------------------------------------------------------===//
// Shapes and layouts
//===----------------------------------------------------------------------===//

LogicalResult TransposeOp::verify() {
  RankedTensorType source = getSource().getType();
  if (std::cmp_not_equal(getPermutation().size(), source.getRank()) ||
      !isPermutationVector(getPermutation()))
    return emitOpError() << "must list each of the " << source.getRank()
                         << " dimensions once";
  RankedTensorType expected = getTransposedType(source, getPermutation());
  if (getType() != expected)
    return emitOpError() << "gives " << expected << ", not " << getType();
  return success();
}

OpFoldResult TransposeOp::fold(FoldAdaptor adaptor) {
  if (isIdentityPermutation(getPermutation()))
    return getSource();
  auto inner = getSource().getDefiningOp<TransposeOp>();
  if (inner && isIdentityPermutation(
                   applyPermutation(inner.getPermutation(), getPermutation())))
    return inner.getSource();
  return {};
}

LogicalResult ConvertOp::verify() {
  Type source = getSource().getType();
  if ((isInRegisters(source) && isInSharedMemory(getType())) ||
      (isInSharedMemory(source) && isInRegisters(getType())))
    return success();
  return emitOpError("needs one tile in registers and one in shared memory");
}

//===----------------------------------------------------------------------===//
// LaunchOp
//===----------------------------------------------------------------------===//

LogicalResult LaunchOp::verify() {
  if (!llvm::equal(getBody()->getArgumentTypes(), getOperandTypes()))
    return emitOpError(
        "needs a block argument for each grid dimension and each "
        "argument, of the same type");
  if (getPersistent() && getGrid().size() != 1)
    return emitOpError("is persistent, so its grid must have one dimension");
  if (getOperation()->getParentOfType<LaunchOp>())
    return emitOpError("cannot be nested");
  return success();
}

Value LaunchOp::getHostValue(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument || argument.getOwner() != getBody() ||
      argument.getArgNumber() < getGrid().size())
    return {};
  return getOperand(argument.getArgNumber());
}

Value LaunchOp::capture(Value hostValue) {
  for (auto [argument, parameter] : llvm::zip(getArgs(), getParameters()))
    if (argument == hostValue)
      return parameter;
  getArgsMutable().append(hostValue);
  return getBody()->addArgument(hostValue.getType(), hostValue.getLoc());
}

void LaunchOp::eraseUnusedParameters() {
  for (unsigned index : llvm::reverse(llvm::seq<unsigned>(getArgs().size()))) {
    BlockArgument parameter = getParameters()[index];
    if (!parameter.use_empty())
      continue;
    getBody()->eraseArgument(parameter.getArgNumber());
    getArgsMutable().erase(index);
  }
}
