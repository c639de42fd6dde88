//===- LinalgToTile.cpp - From tensors to launches ------------------------===//

#include "Emitter.h"
#include "gpuc/Conversion/Passes.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"

namespace gpuc {
#define GEN_PASS_DEF_CONVERTLINALGTOTILE
#include "gpuc/Conversion/Passes.h.inc"
} // namespace gpuc

using namespace mlir;
using namespace gpuc;
using namespace gpuc::fusion;

/// What the members of a plan would move if each were a launch.
static double countUnfusedBytes(const Graph &graph, TensorId id) {
  const Tensor &tensor = graph[id];
  if (tensor.role < Tensor::Pointwise && !tensor.result)
    return 0;
  double bytes = graph.guessBytes(id);
  for (TensorId input :
       llvm::SetVector<TensorId>(llvm::from_range, tensor.inputs)) {
    while (graph[input].role == Tensor::View &&
           graph[input].inputs.size() == 1 &&
           graph.guessBytes(graph[input].inputs.front()) <=
               graph.guessBytes(input))
      input = graph[input].inputs.front();
    if (graph[input].role <= Tensor::Constant || !graph[input].inputs.empty())
      bytes += graph.guessBytes(input);
  }
  return tensor.inputs.empty() && !tensor.result ? 0 : bytes;
}

static Attribute describe(const Graph &graph, const Grouping &grouping,
                          const Launch &launch, DenseSet<TensorId> &counted) {
  Builder b(graph.pool.getContext());
  auto count = [&](double value) {
    return b.getI64IntegerAttr(std::min(value, 1e18));
  };
  llvm::SetVector<Attribute> ops, reductions, splits;
  llvm::SetVector<TensorId> reads;
  SmallVector<Attribute> tiles, boundaries;
  double moved = 0, unfused = 0;
  bool isGuess = false;
  for (const std::unique_ptr<Plan> &plan : launch) {
    SmallVector<TensorId> members = plan->formulas.members;
    llvm::sort(members);
    for (TensorId id : members) {
      if (graph[id].role >= Tensor::Pointwise || graph[id].result)
        ops.insert(graph[id].value.getLoc());
      if (counted.insert(id).second)
        unfused += countUnfusedBytes(graph, id);
    }
    for (Operation *op : plan->fusedReductions)
      reductions.insert(op->getLoc());
    if (plan->split)
      for (Expr state : llvm::make_first_range(plan->split->partials))
        splits.insert(state->source->getLoc());
    reads.insert_range(plan->reads);
    moved += plan->cost.bytes;
    isGuess |= !plan->formulas.isStatic();
    tiles.push_back(b.getI64ArrayAttr(llvm::map_to_vector(
        plan->tiling.getOrder(plan->tiling.tiled),
        [&](unsigned axis) { return plan->tiling.sizes[axis]; })));
  }
  for (TensorId id : reads) {
    if (graph[id].role <= Tensor::Constant && !graph[id].result)
      continue;
    std::string reason = graph[id].result
                             ? "it is a result, and one launch for it and its "
                               "reader would cost more"
                             : grouping.reasons.lookup(id);
    boundaries.push_back(
        b.getDictionaryAttr({{"op", LocationAttr(graph[id].value.getLoc())},
                             {"bytes", count(graph.guessBytes(id))},
                             {"reason", b.getStringAttr(reason)}}));
  }
  return b.getDictionaryAttr(
      {{"ops", b.getArrayAttr(ops.getArrayRef())},
       {"tiles", b.getArrayAttr(tiles)},
       {"dependent_reductions", b.getArrayAttr(reductions.getArrayRef())},
       {"split_reductions", b.getArrayAttr(splits.getArrayRef())},
       {"bytes_moved", count(moved)},
       {"bytes_saved", count(std::max(0.0, unfused - moved))},
       {"extents_guessed", b.getBoolAttr(isGuess)},
       {"boundaries", b.getArrayAttr(boundaries)}});
}

static Type getArgumentType(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? MemRefType::get(tensor.getShape(), tensor.getElementType())
                : type;
}

/// Gives `function` the arguments and the ops of `body`.
static void replaceBody(func::FuncOp function, std::unique_ptr<Block> body) {
  Builder b(function.getContext());
  SmallVector<DictionaryAttr> attributes;
  function.getAllArgAttrs(attributes);
  for (unsigned number : llvm::seq(function.getNumResults())) {
    NamedAttrList own(function.getResultAttrDict(number));
    std::string name = function.getNumResults() == 1
                           ? "result"
                           : "result" + std::to_string(number);
    while (llvm::any_of(function.getArguments(), [&](BlockArgument argument) {
      return tile::getArgumentName(argument) == name;
    }))
      name += '_';
    own.set(tile::kNameAttr, b.getStringAttr(name));
    attributes.push_back(own.getDictionary(b.getContext()));
  }
  function.removeResAttrsAttr();
  function.setType(b.getFunctionType(body->getArgumentTypes(), {}));
  function.setAllArgAttrs(attributes);
  function.getBody().dropAllReferences();
  function.front().erase();
  function.push_back(body.release());

  IRRewriter rewriter(function);
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, function);
}

namespace {
struct ConvertLinalgToTile
    : gpuc::impl::ConvertLinalgToTileBase<ConvertLinalgToTile> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!function.isExternal() && function.isPublic() &&
        isOnTensors(function) && failed(convert(function)))
      signalPassFailure();
  }

  LogicalResult convert(func::FuncOp function) {
    const Machine *machine = Machine::lookup(target);
    if (!machine)
      return function.emitError("there is no target '") << target << "'";
    Graph graph(function);
    Settings settings{*machine, dependentReductions};
    if (failed(graph.read()))
      return failure();
    FailureOr<Grouping> grouping = group(graph, settings);
    if (failed(grouping))
      return failure();

    auto body = std::make_unique<Block>();
    for (BlockArgument argument : function.getArguments())
      body->addArgument(getArgumentType(argument.getType()), argument.getLoc());
    for (Value result : function.front().getTerminator()->getOperands())
      body->addArgument(getArgumentType(result.getType()), result.getLoc());
    Host host(graph, *body, function.getNumArguments());
    host.emitChecks();
    SmallVector<Attribute> groups;
    DenseSet<TensorId> counted;
    for (const Launch &launch : grouping->launches) {
      host.emit(launch);
      if (report)
        groups.push_back(describe(graph, *grouping, launch, counted));
    }
    OpBuilder b(function);
    b.setInsertionPointToEnd(body.get());
    func::ReturnOp::create(b, function.getLoc());
    replaceBody(function, std::move(body));
    if (report)
      function->setAttr(kFusionReportAttr, b.getArrayAttr(groups));
    return success();
  }
};
} // namespace
