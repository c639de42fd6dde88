//===- NormalizeLinalg.cpp - Tensor functions in a core form --------------===//

#include "Normalizer.h"

#include "gpuc/Conversion/Passes.h"
#include "gpuc/Dialect/Tile/Inlining.h"
#include "gpuc/Dialect/Tile/Tile.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"

namespace gpuc {
#define GEN_PASS_DEF_NORMALIZELINALG
#include "gpuc/Conversion/Passes.h.inc"
} // namespace gpuc

using namespace mlir;
using namespace gpuc;
using namespace gpuc::normalize;

static constexpr uint64_t maxElements = uint64_t(1) << 56;

LogicalResult normalize::rewriteInOrder(Block &block,
                                        function_ref<Step(Operation *)> visit) {
  for (Operation *op = &block.front(); op;) {
    Operation *previous = op->getPrevNode();
    Step step = visit(op);
    if (step == Step::Failed)
      return failure();
    if (step == Step::Kept)
      op = op->getNextNode();
    else
      op = previous ? previous->getNextNode() : &block.front();
  }
  return success();
}

Step normalize::replace(Operation *op, ValueRange values) {
  op->replaceAllUsesWith(values);
  op->erase();
  return Step::Rewritten;
}

Step normalize::refuse(Operation *op, const Twine &reason) {
  InFlightDiagnostic error = emitError(op->getLoc())
                             << "'" << op->getName() << "' cannot be compiled";
  if (reason.str().empty())
    error << " in a function of tensors";
  else
    error << ": " << reason;
  return Step::Failed;
}

LogicalResult normalize::checkType(Location loc, Type type) {
  if (isa<BaseMemRefType>(type))
    return emitError(loc, "a function of tensors cannot use memrefs too");
  if (isa<UnrankedTensorType>(type))
    return emitError(loc, "a tensor must have a rank");
  if (auto tensor = dyn_cast<RankedTensorType>(type)) {
    if (tensor.getEncoding())
      return emitError(loc, "a tensor cannot have an encoding");
    uint64_t elements = 1;
    for (int64_t extent : tensor.getShape())
      elements = llvm::SaturatingMultiply<uint64_t>(
          elements, std::max<int64_t>(extent, 1));
    if (elements >= maxElements)
      return emitError(loc) << type << " has too many elements";
    type = tensor.getElementType();
  }
  if (!tile::isElementType(type))
    return emitError(loc) << "the type " << type << " is not supported";
  return success();
}

static bool isTensor(Type type) { return isa<TensorType>(type); }

static bool readsData(Operation *op, const State &state) {
  return llvm::any_of(op->getOperands(), [&](Value operand) {
    return state.data.contains(operand);
  });
}

/// Whether `condition` is computed with floating-point numbers.
static bool needsFloats(Value condition) {
  SetVector<Value> sources;
  sources.insert(condition);
  // Such a test lies near its assertion, and extents may have long histories.
  for (unsigned next = 0; next < sources.size() && next < 32; ++next) {
    if (isa<FloatType>(sources[next].getType()))
      return true;
    if (Operation *op = sources[next].getDefiningOp(); op && isArithmetic(op))
      sources.insert_range(op->getOperands());
  }
  return false;
}

static Step visitScalarOp(Operation *op, State &state) {
  if (isa<func::ReturnOp>(op))
    return Step::Kept;
  if (auto check = dyn_cast<cf::AssertOp>(op)) {
    // The host has neither elements nor floating-point arithmetic.
    if (readsData(op, state) || needsFloats(check.getArg()))
      return replace(op, {});
    state.extents.learnFact(check.getArg());
    return Step::Kept;
  }
  if (!isArithmetic(op) && !isa<tensor::DimOp, tensor::ExtractOp>(op))
    return refuse(op);
  if (isa<tensor::ExtractOp>(op) ||
      (!isa<tensor::DimOp>(op) && readsData(op, state))) {
    state.data.insert_range(op->getResults());
    return Step::Kept;
  }
  if (op->getNumResults() != 1)
    return Step::Kept;
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Value simpler = state.extents.simplify(b, op->getResult(0));
  return simpler == op->getResult(0) ? Step::Kept : replace(op, simpler);
}

static Step visit(Operation *op, State &state) {
  for (Type type : op->getResultTypes())
    if (failed(checkType(op->getLoc(), type)))
      return Step::Failed;
  if (Step step = rewriteScalarCode(op, state); step != Step::Kept)
    return step;
  if (op->getNumResults() == 0 || !llvm::all_of(op->getResultTypes(), isTensor))
    return visitScalarOp(op, state);

  Step step = isa<linalg::LinalgOp>(op) ? rewriteStructuredOp(op, state)
                                        : rewriteTensorOp(op, state);
  if (step != Step::Kept)
    return step;
  if (!isa<tensor::FromElementsOp>(op) && readsData(op, state)) {
    emitError(op->getLoc(),
              "a shape cannot depend on the elements of a tensor");
    return Step::Failed;
  }
  for (Value result : op->getResults())
    state.extents.learnShape(result);
  return Step::Kept;
}

/// An output argument is an array, so a scalar result becomes one of rank 0.
static void wrapScalarResults(func::FuncOp function) {
  Operation *exit = function.front().getTerminator();
  ImplicitLocOpBuilder b(exit->getLoc(), exit);
  for (OpOperand &result : exit->getOpOperands())
    if (Type type = result.get().getType(); type.isIntOrIndexOrFloat())
      result.set(tensor::SplatOp::create(b, result.get(),
                                         RankedTensorType::get({}, type)));
  function.setType(
      b.getFunctionType(function.getArgumentTypes(), exit->getOperandTypes()));
}

static void eraseUnused(Block &body) {
  // Pruning puts a generic in front of its op, which is visited next.
  for (Operation *op = &body.back(); op;) {
    pruneResults(op);
    Operation *previous = op->getPrevNode();
    if (isOpTriviallyDead(op))
      op->erase();
    op = previous;
  }
}

/// An argument or a result is an array, which cannot hold all that a tile can.
static LogicalResult checkArray(Location loc, Type type) {
  Type element = getElementTypeOrSelf(type);
  if (!isTensor(type) || !element.isIntOrFloat())
    return success();
  if (element.isTF32())
    return emitError(loc,
                     "an array cannot hold 'tf32'; pass 'f32' and convert it");
  if (element.getIntOrFloatBitWidth() == 4)
    return emitError(loc) << "an array cannot hold " << element
                          << "; pass two in each 'i8' and shift them";
  return success();
}

static LogicalResult normalizeFunction(func::FuncOp function) {
  Block &body = function.front();
  wrapScalarResults(function);
  State state;
  for (BlockArgument argument : body.getArguments()) {
    if (failed(checkType(argument.getLoc(), argument.getType())) ||
        failed(checkArray(argument.getLoc(), argument.getType())))
      return failure();
    if (isTensor(argument.getType()))
      state.extents.learnShape(argument);
  }
  for (Type type : function.getResultTypes())
    if (failed(checkArray(body.getTerminator()->getLoc(), type)))
      return failure();

  if (failed(rewriteInOrder(body,
                            [&](Operation *op) { return visit(op, state); })))
    return failure();

  eraseUnused(body);
  IRRewriter rewriter(function);
  DominanceInfo dominance(function);
  eliminateCommonSubExpressions(rewriter, dominance, function);
  return success();
}

namespace {
struct NormalizeLinalg : gpuc::impl::NormalizeLinalgBase<NormalizeLinalg> {
  void runOnOperation() override {
    auto functions = llvm::filter_to_vector(
        getOperation().getOps<func::FuncOp>(), [](func::FuncOp function) {
          return function.isPublic() &&
                 (llvm::any_of(function.getArgumentTypes(), isTensor) ||
                  llvm::any_of(function.getResultTypes(), isTensor));
        });
    for (func::FuncOp function : functions) {
      if (!function.getBody().hasOneBlock() ||
          !isa<func::ReturnOp>(function.front().back())) {
        function.emitError("a function must have a body of one block");
        return signalPassFailure();
      }
    }
    if (failed(
            tile::inlineCalls(getOperation(), functions, /*hasTiles=*/false)))
      return signalPassFailure();
    for (func::FuncOp function : functions)
      if (failed(normalizeFunction(function)))
        return signalPassFailure();
  }
};
} // namespace
