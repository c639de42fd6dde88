//===- OutlineLaunches.cpp - scf.forall to tile.launch --------------------===//

#include "gpuc/Dialect/Tile/Passes.h"
#include "gpuc/Dialect/Tile/Tile.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Interfaces/ViewLikeInterface.h"
#include "mlir/Transforms/RegionUtils.h"

namespace gpuc::tile {
#define GEN_PASS_DEF_OUTLINELAUNCHES
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc::tile;

static LogicalResult checkLaunchable(scf::ForallOp forall) {
  if (forall->getParentOfType<scf::ForallOp>() ||
      forall->getParentOfType<LaunchOp>())
    return forall.emitError(
        "an 'scf.forall' cannot be nested in another; merge "
        "their dimensions, or use 'scf.for'");
  if (!isa<func::FuncOp>(forall->getParentOp()))
    return forall.emitError("an 'scf.forall' is a launch, and cannot stand "
                            "inside host control flow");
  if (!forall.getOutputs().empty())
    return forall.emitError("an 'scf.forall' cannot have 'shared_outs'; write "
                            "its results with 'tile.store'");
  for (OpFoldResult step : forall.getMixedStep())
    if (getConstantIntValue(step).value_or(1) <= 0)
      return forall.emitError("the steps of an 'scf.forall' must be positive");
  return success();
}

/// Copies the host code that `launch` uses into it, down to the function's
/// arguments, which become its parameters.
static LogicalResult isolate(LaunchOp launch) {
  SetVector<Value> used;
  getUsedValuesDefinedAbove(launch.getRegion(), used);
  DenseSet<Operation *> needed;
  IRMapping mapping;
  for (unsigned next = 0; next < used.size(); ++next) {
    Operation *op = used[next].getDefiningOp();
    if (!op) {
      mapping.map(used[next], launch.capture(used[next]));
      continue;
    }
    if (!isMemoryEffectFree(op))
      return op->emitError()
             << "'" << op->getName()
             << "' outside an 'scf.forall' is not supported yet";
    needed.insert(op);
    used.insert_range(op->getOperands());
    getUsedValuesDefinedAbove(op->getRegions(), used);
  }

  auto builder = OpBuilder::atBlockBegin(launch.getBody());
  for (Operation &op : *launch->getBlock())
    if (needed.contains(&op))
      builder.clone(op, mapping);
  for (Value value : used)
    replaceAllUsesInRegionWith(value, mapping.lookup(value),
                               launch.getRegion());
  return success();
}

static LogicalResult outline(scf::ForallOp forall) {
  ImplicitLocOpBuilder b(forall.getLoc(), forall);
  SmallVector<Value> lows = forall.getLowerBound(b), steps = forall.getStep(b);
  Value zero = arith::ConstantIndexOp::create(b, 0);
  SmallVector<Value> grid;
  for (auto [low, high, step] :
       llvm::zip(lows, forall.getUpperBound(b), steps)) {
    cf::AssertOp::create(
        b, b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::sgt, step, zero),
        "the steps of an 'scf.forall' must be positive");
    Value span =
        arith::SubIOp::create(b, arith::MaxSIOp::create(b, high, low), low);
    grid.push_back(arith::CeilDivUIOp::create(b, span, step));
  }

  auto launch =
      LaunchOp::create(b, grid, ValueRange(), UnitAttr(), IntegerAttr());
  Block *body = b.createBlock(&launch.getRegion());
  for (auto [index, low, step] :
       llvm::zip(forall.getInductionVars(), lows, steps)) {
    Value coordinate = body->addArgument(b.getIndexType(), index.getLoc());
    index.replaceAllUsesWith(arith::AddIOp::create(
        b, low, arith::MulIOp::create(b, coordinate, step)));
  }
  forall.getTerminator().erase();
  body->getOperations().splice(body->end(), forall.getBody()->getOperations());
  forall.erase();
  return isolate(launch);
}

static void markAccessedArguments(func::FuncOp function) {
  auto mark = [&](Value memref, StringRef name) {
    while (auto view = memref.getDefiningOp<ViewLikeOpInterface>())
      memref = view.getViewSource();
    if (auto argument = dyn_cast<BlockArgument>(memref);
        argument && argument.getOwner() == &function.front())
      function.setArgAttr(argument.getArgNumber(), name,
                          UnitAttr::get(function.getContext()));
  };
  function.walk([&](LoadOp load) { mark(load.getMemref(), kReadAttr); });
  function.walk([&](StoreOp store) { mark(store.getMemref(), kWrittenAttr); });
}

namespace {
struct OutlineLaunches
    : gpuc::tile::impl::OutlineLaunchesBase<OutlineLaunches> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!function.getBody().hasOneBlock()) {
      function.emitError("a function must have a body of one block");
      return signalPassFailure();
    }
    if (function
            .walk([](scf::ForallOp forall) -> WalkResult {
              return checkLaunchable(forall);
            })
            .wasInterrupted())
      return signalPassFailure();

    markAccessedArguments(function);
    for (auto forall :
         llvm::make_early_inc_range(function.getOps<scf::ForallOp>()))
      if (failed(outline(forall)))
        return signalPassFailure();
  }
};
} // namespace
