//===- Generics.cpp - Structured ops as plain generics --------------------===//

#include "Normalizer.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/SmallBitVector.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::normalize;
using linalg::GenericOp;

static Step generalize(linalg::LinalgOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto generic = GenericOp::create(b, op->getResultTypes(), op.getDpsInputs(),
                                   op.getDpsInits(), op.getIndexingMapsArray(),
                                   op.getIteratorTypesArray());
  generic.getRegion().takeBody(op->getRegion(0));
  return replace(op, generic.getResults());
}

/// Adds `tensor` as the last input of `op`, and gives its element.
static Value addInput(GenericOp op, Value tensor, AffineMap map) {
  unsigned position = op.getNumDpsInputs();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  maps.insert(maps.begin() + position, map);
  op.setIndexingMapsAttr(Builder(op).getAffineMapArrayAttr(maps));
  op.getInputsMutable().append(tensor);
  return op.getBody()->insertArgument(position, getElementTypeOrSelf(tensor),
                                      tensor.getLoc());
}

static void captureScalarInputs(GenericOp op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  for (int64_t position = op.getNumDpsInputs() - 1; position >= 0; --position) {
    Value input = op.getInputs()[position];
    if (isa<ShapedType>(input.getType()))
      continue;
    op.getBody()->getArgument(position).replaceAllUsesWith(input);
    op.getBody()->eraseArgument(position);
    op.getInputsMutable().erase(position);
    maps.erase(maps.begin() + position);
  }
  op.setIndexingMapsAttr(Builder(op).getAffineMapArrayAttr(maps));
}

//===----------------------------------------------------------------------===//
// Bodies
//===----------------------------------------------------------------------===//

/// Copies into the body what it uses of `State::data`, and says whether there
/// is any.
static bool sinkData(GenericOp op, const State &state) {
  SetVector<Value> used;
  getUsedValuesDefinedAbove(op.getRegion(), used);
  SetVector<Operation *> needed;
  for (unsigned next = 0; next < used.size(); ++next) {
    if (!state.data.contains(used[next]))
      continue;
    needed.insert(used[next].getDefiningOp());
    used.insert_range(used[next].getDefiningOp()->getOperands());
  }
  auto ordered = needed.takeVector();
  llvm::sort(ordered,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  auto b = OpBuilder::atBlockBegin(op.getBody());
  IRMapping mapping;
  for (Operation *original : ordered)
    b.clone(*original, mapping);
  for (Value value : used)
    if (Value copy = mapping.lookupOrNull(value))
      replaceAllUsesInRegionWith(value, copy, op.getRegion());
  return !ordered.empty();
}

static std::optional<Polynomial> getTrips(GenericOp op, unsigned loop,
                                          Extents &extents) {
  Value operand;
  unsigned dim = 0;
  if (failed(op.mapIterationSpaceDimToOperandDim(loop, operand, dim)))
    return std::nullopt;
  return extents.get(operand, dim);
}

/// A broadcast of a dynamic extent reads at `extent == 1 ? 0 : index`. That is
/// the index if it counts to that very extent.
static Step dropBroadcastTest(arith::SelectOp select, GenericOp op,
                              Extents &extents) {
  auto test = select.getCondition().getDefiningOp<arith::CmpIOp>();
  auto index = select.getFalseValue().getDefiningOp<linalg::IndexOp>();
  if (!test || !index || test.getPredicate() != arith::CmpIPredicate::eq ||
      !extents.knows(test.getLhs()) || !matchPattern(test.getRhs(), m_One()) ||
      !matchPattern(select.getTrueValue(), m_Zero()) ||
      getTrips(op, index.getDim(), extents) != extents.get(test.getLhs()))
    return Step::Kept;
  return replace(select, index.getResult());
}

/// An extraction that an indexing map can express becomes an input.
static Step extractToInput(tensor::ExtractOp extract, GenericOp op,
                           Extents &extents) {
  Builder b(op);
  Value source = extract.getTensor();
  SmallVector<AffineExpr> exprs;
  for (auto [dim, position] : llvm::enumerate(extract.getIndices())) {
    auto index = position.getDefiningOp<linalg::IndexOp>();
    std::optional<int64_t> constant = getConstantIntValue(position);
    if (index &&
        getTrips(op, index.getDim(), extents) == extents.get(source, dim))
      exprs.push_back(b.getAffineDimExpr(index.getDim()));
    else if (constant == 0 &&
             extract.getTensor().getType().getDimSize(dim) == 1)
      exprs.push_back(b.getAffineConstantExpr(0));
    else
      return Step::Kept;
  }
  auto map = AffineMap::get(op.getNumLoops(), 0, exprs, op.getContext());
  return replace(extract, addInput(op, source, map));
}

static Step rewriteInBody(Operation *nested, GenericOp op, State &state) {
  if (isa<linalg::YieldOp>(nested))
    return Step::Kept;
  if (llvm::any_of(nested->getResultTypes(), llvm::IsaPred<ShapedType>))
    return refuse(nested, "the body of a linalg op computes on scalars");
  if (Step step = rewriteScalarCode(nested, state); step != Step::Kept)
    return step;
  for (Type type : nested->getResultTypes())
    if (failed(checkType(nested->getLoc(), type)))
      return Step::Failed;

  // Front ends guard gathers so. Ours cannot fault, and a kernel that can
  // assert is slower.
  if (isa<cf::AssertOp>(nested))
    return replace(nested, {});
  if (auto dim = dyn_cast<tensor::DimOp>(nested)) {
    ImplicitLocOpBuilder b(dim.getLoc(), op);
    return replace(
        dim, tensor::DimOp::create(b, dim.getSource(), *dim.getConstantIndex())
                 .getResult());
  }
  if (auto select = dyn_cast<arith::SelectOp>(nested))
    return dropBroadcastTest(select, op, state.extents);
  if (auto extract = dyn_cast<tensor::ExtractOp>(nested))
    return extractToInput(extract, op, state.extents);
  return isArithmetic(nested) || isa<linalg::IndexOp>(nested) ? Step::Kept
                                                              : refuse(nested);
}

static void eraseDeadOps(Block &body) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

//===----------------------------------------------------------------------===//
// Results
//===----------------------------------------------------------------------===//

/// Adds to `results` those whose running values they read.
static void addDependences(GenericOp op, llvm::SmallBitVector &results) {
  Operation *yield = op.getBody()->getTerminator();
  SetVector<Value> needed;
  for (unsigned result : results.set_bits())
    needed.insert(yield->getOperand(result));
  for (unsigned next = 0; next < needed.size(); ++next) {
    Value value = needed[next];
    if (value.getParentBlock() != op.getBody())
      continue;
    if (Operation *definition = value.getDefiningOp()) {
      needed.insert_range(definition->getOperands());
      continue;
    }
    int64_t result =
        cast<BlockArgument>(value).getArgNumber() - op.getNumDpsInputs();
    if (result >= 0) {
      results.set(result);
      needed.insert(yield->getOperand(result));
    }
  }
}

/// Builds in front of `op` a generic that computes only the results `kept`, and
/// gives it their uses. The other outputs become unread inputs if they are what
/// gives a loop its extent.
static void splitOff(GenericOp op, const llvm::SmallBitVector &kept) {
  SmallVector<OpOperand *> operands = op.getDpsInputOperands(), outputs;
  for (unsigned result : kept.set_bits())
    outputs.push_back(op.getDpsInitOperand(result));
  auto spansLoops = [&] {
    SmallVector<AffineMap> maps;
    for (OpOperand *operand : llvm::concat<OpOperand *>(operands, outputs))
      maps.push_back(op.getMatchingIndexingMap(operand));
    return !!inversePermutation(concatAffineMaps(maps, op.getContext()));
  };
  for (OpOperand &init : op.getDpsInitsMutable())
    if (!llvm::is_contained(outputs, &init) && !spansLoops())
      operands.push_back(&init);
  llvm::append_range(operands, outputs);

  SmallVector<Value> values;
  SmallVector<AffineMap> maps;
  for (OpOperand *operand : operands) {
    values.push_back(operand->get());
    maps.push_back(op.getMatchingIndexingMap(operand));
  }
  ValueRange inits = ValueRange(values).take_back(outputs.size());
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto part = GenericOp::create(
      b, inits.getTypes(), ValueRange(values).drop_back(outputs.size()), inits,
      maps, op.getIteratorTypesArray(),
      [&](OpBuilder &inner, Location loc, ValueRange arguments) {
        IRMapping mapping;
        for (auto [operand, argument] : llvm::zip(operands, arguments))
          mapping.map(op.getMatchingBlockArgument(operand), argument);
        for (Operation &nested : op.getBody()->without_terminator())
          inner.clone(nested, mapping);
        SmallVector<Value> yielded;
        for (OpOperand *output : outputs)
          yielded.push_back(
              mapping.lookupOrDefault(op.getMatchingYieldValue(output)->get()));
        linalg::YieldOp::create(inner, loc, yielded);
      });
  // What reads the running values of the other results is dead.
  eraseDeadOps(*part.getBody());
  for (auto [output, result] : llvm::zip(outputs, part.getResults()))
    op.getTiedOpResult(output).replaceAllUsesWith(result);
}

void normalize::pruneResults(Operation *generic) {
  auto op = dyn_cast<GenericOp>(generic);
  if (!op)
    return;
  llvm::SmallBitVector needed(op.getNumResults());
  for (OpResult result : op.getResults())
    needed[result.getResultNumber()] = !result.use_empty();
  addDependences(op, needed);
  if (needed.any() && !needed.all())
    splitOff(op, needed);
}

static llvm::SmallBitVector getOutputLoops(GenericOp op, unsigned result) {
  llvm::SmallBitVector loops(op.getNumLoops());
  for (AffineExpr expr :
       op.getMatchingIndexingMap(op.getDpsInitOperand(result)).getResults())
    if (auto dim = dyn_cast<AffineDimExpr>(expr))
      loops.set(dim.getPosition());
  return loops;
}

/// Results that span different loops get generics of their own.
static Step splitByLoops(GenericOp op) {
  llvm::SmallBitVector alike(op.getNumResults());
  for (unsigned result = 0; result < op.getNumResults(); ++result)
    alike[result] = getOutputLoops(op, result) == getOutputLoops(op, 0);
  if (alike.all())
    return Step::Kept;
  llvm::SmallBitVector first = alike, second = ~alike;
  addDependences(op, first);
  addDependences(op, second);
  if (first.anyCommon(second))
    return refuse(op, "one result reads the running value of another that "
                      "spans other loops");
  splitOff(op, first);
  splitOff(op, second);
  op.erase();
  return Step::Rewritten;
}

/// A reduction that keeps its dimensions writes at index 0 of each. It becomes
/// one that drops them, between reshapes.
static Step dropUnitOutputDims(GenericOp op, OpOperand &init) {
  AffineMap map = op.getMatchingIndexingMap(&init);
  if (map.isProjectedPermutation())
    return Step::Kept;
  if (!map.isProjectedPermutation(/*allowZeroInResults=*/true))
    return refuse(op, "an output's indices must be distinct loops, or 0");

  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto type = cast<RankedTensorType>(init.get().getType());
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(b, op.getLoc(), init.get());
  SmallVector<int64_t> shape(type.getShape());
  SmallVector<AffineExpr> exprs;
  SmallVector<ReassociationIndices> groups(1);
  for (auto [dim, expr] : llvm::enumerate(map.getResults())) {
    if (isa<AffineDimExpr>(expr)) {
      if (!exprs.empty())
        groups.emplace_back();
      exprs.push_back(expr);
    } else if (shape[dim] == 1 || type.isDynamicDim(dim)) {
      sizes[dim] = b.getIndexAttr(shape[dim] = 1);
    } else {
      return refuse(op, "it writes only a part of an output");
    }
    groups.back().push_back(dim);
  }
  if (exprs.empty())
    groups.clear();

  Type unit = type.clone(shape);
  init.set(tensor::CollapseShapeOp::create(
      b, b.createOrFold<tensor::CastOp>(unit, init.get()), groups));
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  maps[init.getOperandNumber()] =
      AffineMap::get(map.getNumDims(), 0, exprs, op.getContext());
  op.setIndexingMapsAttr(b.getAffineMapArrayAttr(maps));
  OpResult result = op.getTiedOpResult(&init);
  result.setType(init.get().getType());
  b.setInsertionPointAfter(op);
  auto expanded = tensor::ExpandShapeOp::create(b, unit, result, groups, sizes);
  result.replaceAllUsesExcept(b.createOrFold<tensor::CastOp>(type, expanded),
                              expanded);
  return Step::Rewritten;
}

/// Without a reduction, an output gives only a shape, or is one more input.
static Step detachOutput(GenericOp op, unsigned result) {
  Value init = op.getDpsInits()[result];
  Value element = op.getRegionOutputArgs()[result];
  if (element.use_empty() && init.getDefiningOp<tensor::EmptyOp>())
    return Step::Kept;
  if (!element.use_empty())
    element.replaceAllUsesWith(addInput(
        op, init, op.getMatchingIndexingMap(op.getDpsInitOperand(result))));

  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto type = cast<RankedTensorType>(init.getType());
  SmallVector<Value> sizes;
  for (int64_t dim = 0; dim < type.getRank(); ++dim)
    if (type.isDynamicDim(dim))
      sizes.push_back(tensor::DimOp::create(b, init, dim));
  op.setDpsInitOperand(result, tensor::EmptyOp::create(b, type, sizes));
  return Step::Rewritten;
}

static Step rewriteOutputs(GenericOp op) {
  if (Step step = splitByLoops(op); step != Step::Kept)
    return step;
  for (OpOperand &init : op.getDpsInitsMutable())
    if (Step step = dropUnitOutputDims(op, init); step != Step::Kept)
      return step;

  // The loops mean the same whatever they are declared as.
  llvm::SmallBitVector parallel = getOutputLoops(op, 0);
  SmallVector<Attribute> iterators;
  for (unsigned loop = 0; loop < parallel.size(); ++loop)
    iterators.push_back(linalg::IteratorTypeAttr::get(
        op.getContext(), parallel[loop] ? utils::IteratorType::parallel
                                        : utils::IteratorType::reduction));
  op.setIteratorTypesAttr(Builder(op).getArrayAttr(iterators));
  if (parallel.all())
    for (unsigned result = 0; result < op.getNumResults(); ++result)
      if (Step step = detachOutput(op, result); step != Step::Kept)
        return step;
  return Step::Kept;
}

Step normalize::rewriteStructuredOp(Operation *structured, State &state) {
  if (structured->getNumResults() == 0)
    return refuse(structured, "it has no results");
  auto op = dyn_cast<GenericOp>(structured);
  if (!op)
    return generalize(cast<linalg::LinalgOp>(structured));

  Operation *previous = op->getPrevNode();
  captureScalarInputs(op);

  if (failed(rewriteInOrder(*op.getBody(), [&](Operation *nested) {
        return rewriteInBody(nested, op, state);
      })))
    return Step::Failed;
  eraseDeadOps(*op.getBody());
  if (sinkData(op, state) || op->getPrevNode() != previous)
    return Step::Rewritten;
  return rewriteOutputs(op);
}
