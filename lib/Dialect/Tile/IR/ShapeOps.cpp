//===- ShapeOps.cpp - Ops that rearrange elements -------------------------===//

#include "Verifiers.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

/// Folds an op that only moves the elements of `source`, whose value is
/// `constant` if known. `keepsPlaces` says that an op whose result has the
/// source's shape moves nothing.
static OpFoldResult foldMove(Value source, Attribute constant,
                             RankedTensorType type, bool keepsPlaces = true) {
  if (keepsPlaces && source.getType() == type)
    return source;
  if (auto splat = dyn_cast_if_present<SplatElementsAttr>(constant))
    return splat.resizeSplat(type);
  return {};
}

LogicalResult IotaOp::verify() {
  Type element = getType().getElementType();
  if (getType().getRank() != 1)
    return emitOpError("gives a tile of rank 1; broadcast or reshape that");
  if (!element.isIntOrIndex())
    return emitOpError() << "gives integers, not " << element;
  int64_t last = getType().getDimSize(0) - 1;
  if (element.isInteger() &&
      !llvm::isUIntN(element.getIntOrFloatBitWidth(), last))
    return emitOpError() << "cannot count to " << last << " in " << element;
  return success();
}

LogicalResult BroadcastOp::verify() {
  if (failed(verifyDims(*this, getDims(), getType().getRank())))
    return failure();
  return verifyType(
      *this, "a source", getSource().getType(),
      getType().clone(removeDims(getType().getShape(), getDims())));
}

OpFoldResult BroadcastOp::fold(FoldAdaptor adaptor) {
  return foldMove(getSource(), adaptor.getSource(), getType());
}

LogicalResult ReshapeOp::verify() {
  int64_t count = getSource().getType().getNumElements();
  if (count != getType().getNumElements())
    return emitOpError() << "cannot turn " << count << " elements into "
                         << getType().getNumElements();
  return verifyResult(getResult(), getType().getShape(), getSource());
}

OpFoldResult ReshapeOp::fold(FoldAdaptor adaptor) {
  // With layouts, one reshape may not be able to do the work of two.
  if (auto inner = getSource().getDefiningOp<ReshapeOp>()) {
    if (inner.getSource().getType() == getType())
      return inner.getSource();
    if (!getType().getEncoding()) {
      getSourceMutable().assign(inner.getSource());
      return getResult();
    }
  }
  return foldMove(getSource(), adaptor.getSource(), getType());
}

LogicalResult TransposeOp::verify() {
  RankedTensorType source = getSource().getType();
  if (std::cmp_not_equal(getPermutation().size(), source.getRank()) ||
      !isPermutationVector(getPermutation()))
    return emitOpError() << "must list each of the " << source.getRank()
                         << " dimensions once";
  return verifyResult(getResult(),
                      applyPermutation(source.getShape(), getPermutation()),
                      getSource());
}

OpFoldResult TransposeOp::fold(FoldAdaptor adaptor) {
  auto inner = getSource().getDefiningOp<TransposeOp>();
  if (inner && inner.getSource().getType() == getType() &&
      isIdentityPermutation(
          applyPermutation(inner.getPermutation(), getPermutation())))
    return inner.getSource();
  return foldMove(getSource(), adaptor.getSource(), getType(),
                  isIdentityPermutation(getPermutation()));
}

//===----------------------------------------------------------------------===//
// SliceOp and InsertOp
//===----------------------------------------------------------------------===//

/// The first dimension in which `offsets` put `block` outside `whole`.
static std::optional<unsigned> findOverhang(ArrayRef<int64_t> offsets,
                                            RankedTensorType block,
                                            RankedTensorType whole) {
  for (auto [dim, offset] : llvm::enumerate(offsets)) {
    int64_t room = whole.getDimSize(dim) - block.getDimSize(dim);
    if (room < 0 ||
        (ShapedType::isStatic(offset) && (offset < 0 || offset > room)))
      return dim;
  }
  return std::nullopt;
}

template <typename Op>
static LogicalResult verifyWindow(Op op, RankedTensorType block,
                                  RankedTensorType whole) {
  ArrayRef<int64_t> offsets = op.getStaticOffsets();
  if (block.getRank() != whole.getRank())
    return op.emitOpError() << "has a block of rank " << block.getRank()
                            << " in a tile of rank " << whole.getRank();
  if (block.getElementType() != whole.getElementType())
    return op.emitOpError() << "has a block of " << block.getElementType()
                            << " in a tile of " << whole.getElementType();
  if (std::cmp_not_equal(offsets.size(), whole.getRank()))
    return op.emitOpError() << "needs " << whole.getRank()
                            << " offsets, but has " << offsets.size();
  if (std::cmp_not_equal(llvm::count_if(offsets, ShapedType::isDynamic),
                         op.getOffsets().size()))
    return op.emitOpError("needs one operand for each dynamic offset");
  std::optional<unsigned> dim = findOverhang(offsets, block, whole);
  if (!dim)
    return success();
  InFlightDiagnostic error = op.emitOpError();
  error << "has a block of extent " << block.getDimSize(*dim);
  if (ShapedType::isStatic(offsets[*dim]))
    error << " at offset " << offsets[*dim];
  return error << ", outside dimension " << *dim << " of extent "
               << whole.getDimSize(*dim);
}

/// Turns constant offsets into literals, unless the op would become invalid:
/// it may be in code that never runs.
template <typename Op>
static bool foldOffsets(Op op, RankedTensorType block, RankedTensorType whole) {
  SmallVector<OpFoldResult> mixed = op.getMixedOffsets();
  if (failed(foldDynamicIndexList(mixed, /*onlyNonNegative=*/true)))
    return false;
  auto [literals, values] = decomposeMixedValues(mixed);
  if (findOverhang(literals, block, whole))
    return false;
  op.setStaticOffsets(literals);
  op.getOffsetsMutable().assign(values);
  return true;
}

void SliceOp::build(OpBuilder &builder, OperationState &state, Type type,
                    Value source, ArrayRef<OpFoldResult> offsets) {
  auto [literals, values] = decomposeMixedValues(offsets);
  build(builder, state, type, source, values, literals);
}

SmallVector<OpFoldResult> SliceOp::getMixedOffsets() {
  return getMixedValues(getStaticOffsets(), getOffsets(), getContext());
}

LogicalResult SliceOp::verify() {
  return verifyWindow(*this, getType(), getSource().getType());
}

OpFoldResult SliceOp::fold(FoldAdaptor adaptor) {
  if (foldOffsets(*this, getType(), getSource().getType()))
    return getResult();
  auto insert = getSource().getDefiningOp<InsertOp>();
  if (insert && insert.getSource().getType() == getType() &&
      insert.getMixedOffsets() == getMixedOffsets())
    return insert.getSource();
  return foldMove(getSource(), adaptor.getSource(), getType());
}

void InsertOp::build(OpBuilder &builder, OperationState &state, Value source,
                     Value dest, ArrayRef<OpFoldResult> offsets) {
  auto [literals, values] = decomposeMixedValues(offsets);
  build(builder, state, dest.getType(), source, dest, values, literals);
}

SmallVector<OpFoldResult> InsertOp::getMixedOffsets() {
  return getMixedValues(getStaticOffsets(), getOffsets(), getContext());
}

LogicalResult InsertOp::verify() {
  if (failed(verifyWindow(*this, getSource().getType(), getDest().getType())))
    return failure();
  return verifyType(*this, "a result", getType(), getDest().getType());
}

OpFoldResult InsertOp::fold(FoldAdaptor /*adaptor*/) {
  if (getSource().getType() == getType())
    return getSource();
  if (foldOffsets(*this, getSource().getType(), getType()))
    return getResult();
  return {};
}

//===----------------------------------------------------------------------===//
// ConcatenateOp, TakeOp and BitcastOp
//===----------------------------------------------------------------------===//

static bool agreeOutside(int64_t dim, ShapedType a, ShapedType b) {
  return a.getRank() == b.getRank() &&
         removeDims(a.getShape(), dim) == removeDims(b.getShape(), dim);
}

LogicalResult ConcatenateOp::verify() {
  if (getSources().empty())
    return emitOpError("needs at least one source");
  auto first = cast<RankedTensorType>(getSources().front().getType());
  int64_t dim = getDimAttr().getInt();
  if (failed(verifyDims(*this, dim, first.getRank())))
    return failure();
  SmallVector<int64_t> shape(first.getShape());
  for (Value source : getSources().drop_front()) {
    auto type = cast<RankedTensorType>(source.getType());
    if (!agreeOutside(dim, first, type) ||
        type.getElementType() != first.getElementType())
      return emitOpError() << "cannot join " << getPlainType(first) << " and "
                           << getPlainType(type) << " along dimension " << dim;
    if (llvm::AddOverflow(shape[dim], type.getDimSize(dim), shape[dim]))
      return emitOpError("gives a tile that is too large");
  }
  return verifyResult(getResult(), shape, getSources().front());
}

OpFoldResult ConcatenateOp::fold(FoldAdaptor /*adaptor*/) {
  Value first = getSources().front();
  return first.getType() == getType() ? first : Value();
}

LogicalResult TakeOp::verify() {
  RankedTensorType source = getSource().getType(),
                   indices = getIndices().getType();
  int64_t dim = getDimAttr().getInt();
  if (failed(verifyDims(*this, dim, source.getRank())))
    return failure();
  Type index = indices.getElementType();
  if (!index.isIntOrIndex() || index.isInteger(1))
    return emitOpError() << "needs signed integers as indices, not " << index;
  if (!agreeOutside(dim, source, indices))
    return emitOpError() << "needs indices of the source's shape, except along "
                            "dimension "
                         << dim;
  return verifyResult(getResult(), indices.getShape(), getSource());
}

LogicalResult BitcastOp::verify() {
  RankedTensorType source = getSource().getType(), result = getType();
  for (Type element : {source.getElementType(), result.getElementType()})
    if (element.isIndex() || element.isTF32())
      return emitOpError() << "cannot regroup the bits of " << element;
  if (!agreeOutside(source.getRank() - 1, source, result))
    return emitOpError("can change only the last extent");
  auto countBits = [](RankedTensorType type) {
    return llvm::SaturatingMultiply<uint64_t>(
        type.getRank() == 0 ? 1 : type.getShape().back(),
        type.getElementTypeBitWidth());
  };
  if (countBits(source) != countBits(result))
    return emitOpError() << "cannot turn rows of " << countBits(source)
                         << " bits into rows of " << countBits(result);
  return success();
}

OpFoldResult BitcastOp::fold(FoldAdaptor /*adaptor*/) {
  if (getSource().getType() == getType())
    return getSource();
  auto inner = getSource().getDefiningOp<BitcastOp>();
  if (inner && inner.getSource().getType() == getType())
    return inner.getSource();
  return {};
}
