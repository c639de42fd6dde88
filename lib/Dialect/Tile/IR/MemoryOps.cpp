//===- MemoryOps.cpp - Loads, stores and atomics --------------------------===//

#include "Verifiers.h"
#include "gpuc/Dialect/Tile/Rounding.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

/// Checks the indices by themselves, and gives the first that is a tile.
static FailureOr<RankedTensorType> verifyIndices(AccessOpInterface op) {
  int64_t rank = op.getMemref().getType().getRank();
  if (std::cmp_not_equal(op.getIndices().size(), rank))
    return op.emitOpError() << "needs " << rank
                            << " indices, one for each dimension of the "
                               "memref, but has "
                            << op.getIndices().size();
  RankedTensorType first;
  for (Type type : op.getIndices().getTypes()) {
    if (type.isIndex())
      continue;
    auto tile = dyn_cast<RankedTensorType>(type);
    if (!tile || !tile.getElementType().isIntOrIndex() ||
        tile.getElementType().isInteger(1))
      return op.emitOpError() << "needs each index to be an 'index' or a tile "
                                 "of signed integers, not "
                              << getPlainType(type);
    if (first && first.getShape() != tile.getShape())
      return op.emitOpError()
             << "has index tiles of different shapes, " << getPlainType(first)
             << " and " << getPlainType(tile);
    if (!first)
      first = tile;
  }
  return first;
}

static LogicalResult verifyAccess(AccessOpInterface op) {
  MemRefType memref = op.getMemref().getType();
  Type moved = op.getAccessType(), element = memref.getElementType();
  if (element.isInteger(4) || isa<Float4E2M1FNType>(element))
    return op.emitOpError() << "cannot address " << element
                            << " in memory; use a memref of 'i8' and "
                               "'tile.bitcast'";
  if (getElementTypeOrSelf(moved) != element &&
      !(isa<LoadOp>(op) && isRoundedByCopy(memref, moved)))
    return op.emitOpError() << "moves " << getElementTypeOrSelf(moved)
                            << " elements, but the memref holds " << element;
  FailureOr<RankedTensorType> indexTile = verifyIndices(op);
  if (failed(indexTile))
    return failure();

  ArrayRef<int64_t> shape = getShape(moved), points = op.getIndexShape();
  if (shape.take_front(points.size()) != points)
    return op.emitOpError() << "moves " << getPlainType(moved)
                            << ", whose shape does not start with that of the "
                               "index tile "
                            << getPlainType(*indexTile);
  auto trailing = static_cast<int64_t>(shape.size() - points.size());
  if (trailing > memref.getRank())
    return op.emitOpError()
           << "covers " << trailing << " dimensions of a memref of rank "
           << memref.getRank();
  for (int64_t dim : llvm::seq(memref.getRank() - trailing, memref.getRank()))
    if (isTile(op.getIndices()[dim].getType()))
      return op.emitOpError()
             << "covers dimension " << dim
             << " of the memref, so its index must be a scalar";

  if (!op.getMask())
    return success();
  Type bit = IntegerType::get(op.getContext(), 1);
  return verifyType(op, "a mask", op.getMask().getType(),
                    *indexTile ? indexTile->clone(bit) : bit);
}

template <typename Op>
static LogicalResult verifyRead(Op op) {
  if (op.getPadding() &&
      failed(verifyType(op, "padding", op.getPadding().getType(),
                        op.getMemref().getType().getElementType())))
    return failure();
  return verifyAccess(op);
}

LogicalResult LoadOp::verify() { return verifyRead(*this); }
LogicalResult GatherOp::verify() { return verifyRead(*this); }
LogicalResult StoreOp::verify() { return verifyAccess(*this); }
LogicalResult ScatterOp::verify() { return verifyAccess(*this); }

static bool appliesTo(AtomicKind kind, Type element) {
  bool isInteger = element.isInteger() && !element.isInteger(1);
  bool isFloat =
      isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(element);
  switch (kind) {
  case AtomicKind::Add:
  case AtomicKind::Exchange:
  case AtomicKind::Cas:
    return isInteger || isFloat;
  case AtomicKind::MinNumF:
  case AtomicKind::MaxNumF:
    return isFloat;
  default:
    return isInteger;
  }
}

LogicalResult AtomicOp::verify() {
  if (failed(verifyAccess(*this)))
    return failure();
  Type type = getAccessType(), element = getElementTypeOrSelf(type);
  if (!appliesTo(getKind(), element))
    return emitOpError() << "has no '" << stringifyEnum(getKind()) << "' for "
                         << element;
  if ((getKind() == AtomicKind::Cas) != static_cast<bool>(getCompare()))
    return emitOpError("takes a 'compare' operand exactly if it is a 'cas'");
  if (getCompare() && failed(verifyType(*this, "a 'compare' operand",
                                        getCompare().getType(), type)))
    return failure();
  return getResult()
             ? verifyType(*this, "a result", getResult().getType(), type)
             : success();
}

void AtomicOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  effects.emplace_back(MemoryEffects::Read::get(), &getMemrefMutable());
  effects.emplace_back(MemoryEffects::Write::get(), &getMemrefMutable());
  // Other accesses, to whatever memory, must not move across an ordered one.
  if (getOrder() != AtomicOrder::Relaxed) {
    effects.emplace_back(MemoryEffects::Read::get());
    effects.emplace_back(MemoryEffects::Write::get());
  }
}
