//===- ReductionOps.cpp - Reductions and scans ----------------------------===//

#include "Verifiers.h"

#include "mlir/IR/Builders.h"
#include "mlir/Interfaces/CallInterfaces.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

static bool appliesTo(CombiningKind kind, Type element) {
  switch (kind) {
  case CombiningKind::Add:
  case CombiningKind::Mul:
    return true;
  case CombiningKind::MinNumF:
  case CombiningKind::MaxNumF:
  case CombiningKind::MinimumF:
  case CombiningKind::MaximumF:
    return element.isFloat();
  default:
    return element.isIntOrIndex();
  }
}

/// Checks an op that combines along `dims`, which its results keep or drop.
template <typename Op>
static LogicalResult verifyCombining(Op op, ArrayRef<int64_t> dims,
                                     bool keepsDims) {
  OperandRange sources = op.getSources();
  if (sources.empty() || sources.size() != op->getNumResults())
    return op.emitOpError("needs at least one source, and a result for each");
  auto first = cast<RankedTensorType>(sources.front().getType());
  if (failed(verifyDims(op, dims, first.getRank())))
    return failure();
  SmallVector<int64_t> shape =
      removeDims(first.getShape(), keepsDims ? ArrayRef<int64_t>() : dims);
  for (auto [source, result] : llvm::zip(sources, op.getResults())) {
    if (getShape(source.getType()) != first.getShape())
      return op.emitOpError()
             << "has sources of different shapes, " << getPlainType(first)
             << " and " << getPlainType(source.getType());
    if (failed(verifyResult(result, shape, source)))
      return failure();
  }

  std::optional<CombiningKind> kind = op.getKind();
  if (kind.has_value() != op.getCombiner().empty())
    return op.emitOpError("needs either a kind or a region");
  if (kind && sources.size() != 1)
    return op.emitOpError("needs a region to combine several sources");
  if (kind && !appliesTo(*kind, first.getElementType()))
    return op.emitOpError() << "has no '" << stringifyEnum(*kind) << "' for "
                            << first.getElementType();
  return success();
}

/// Calls pass, since what they do shows once they are inlined.
static LogicalResult verifyScalarCode(Operation *op) {
  if (!llvm::all_of(op->getResultTypes(), isElementType))
    return op->emitOpError("must give scalars, as it is in a combining region");
  if (op->getNumRegions() == 0 && !isa<CallOpInterface>(op) &&
      !isMemoryEffectFree(op))
    return op->emitOpError(
        "has effects, so it cannot be in a combining region");
  return success();
}

static LogicalResult verifyCombiner(Operation *op, Region &region) {
  if (region.empty())
    return success();
  auto elements = llvm::map_to_vector(op->getOperandTypes(), [](Type type) {
    return getElementTypeOrSelf(type);
  });
  SmallVector<Type> both(elements);
  llvm::append_range(both, elements);
  if (!llvm::equal(region.getArgumentTypes(), both))
    return op->emitOpError() << "needs a region that takes " << both;
  auto yield = dyn_cast<YieldOp>(region.front().back());
  if (!yield || !llvm::equal(yield.getOperandTypes(), elements))
    return op->emitOpError()
           << "needs a region that ends in a 'tile.yield' of " << elements;
  return failure(region
                     .walk([](Operation *nested) {
                       return WalkResult(verifyScalarCode(nested));
                     })
                     .wasInterrupted());
}

/// Where nothing is combined, the results are the sources.
static LogicalResult foldTrivial(Operation *op,
                                 SmallVectorImpl<OpFoldResult> &results) {
  if (!llvm::equal(op->getOperandTypes(), op->getResultTypes()))
    return failure();
  llvm::append_range(results, op->getOperands());
  return success();
}

void ReduceOp::build(OpBuilder &builder, OperationState &state,
                     CombiningKind kind, Value source, ArrayRef<int64_t> dims) {
  auto type =
      RankedTensorType::get(removeDims(getShape(source.getType()), dims),
                            getElementTypeOrSelf(source));
  build(builder, state, TypeRange(type), ValueRange(source), dims,
        CombiningKindAttr::get(builder.getContext(), kind));
}

LogicalResult ReduceOp::verify() {
  return verifyCombining(*this, getDims(), /*keepsDims=*/false);
}

LogicalResult ReduceOp::verifyRegions() {
  return verifyCombiner(*this, getCombiner());
}

LogicalResult ReduceOp::fold(FoldAdaptor /*adaptor*/,
                             SmallVectorImpl<OpFoldResult> &results) {
  return foldTrivial(*this, results);
}

LogicalResult ScanOp::verify() {
  return verifyCombining(*this, getDimAttr().getInt(), /*keepsDims=*/true);
}

LogicalResult ScanOp::verifyRegions() {
  return verifyCombiner(*this, getCombiner());
}

LogicalResult ScanOp::fold(FoldAdaptor /*adaptor*/,
                           SmallVectorImpl<OpFoldResult> &results) {
  if (getShape(getSources().front().getType())[getDim()] != 1)
    return failure();
  return foldTrivial(*this, results);
}
