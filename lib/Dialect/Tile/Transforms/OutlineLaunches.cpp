//===- OutlineLaunches.cpp - scf.forall to tile.launch --------------------===//

#include "gpuc/Dialect/Tile/LaunchAnalysis.h"
#include "gpuc/Dialect/Tile/Passes.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

namespace gpuc::tile {
#define GEN_PASS_DEF_OUTLINELAUNCHES
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc::tile;

static LogicalResult checkLaunchable(scf::ForallOp forall) {
  if (forall->getParentOfType<scf::ForallOp>())
    return forall.emitError(
        "an 'scf.forall' cannot be nested in another; merge "
        "their dimensions, or use 'scf.for'");
  if (!isa<func::FuncOp, LaunchOp>(forall->getParentOp()))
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

/// Extends `values` by all that they are computed from, down to the function's
/// arguments and scratch memory.
static void addSources(SetVector<Value> &values) {
  for (unsigned next = 0; next < values.size(); ++next) {
    Operation *op = values[next].getDefiningOp();
    if (!op || isa<memref::AllocOp>(op))
      continue;
    values.insert_range(op->getOperands());
    getUsedValuesDefinedAbove(op->getRegions(), values);
  }
}

/// A host load moves into `launch`, so nothing up to its end may write there.
static LogicalResult checkSinkable(LoadOp load, LaunchOp launch) {
  Value read = getRootMemRef(load.getMemref());
  for (Operation *op = load; op != launch->getNextNode();
       op = op->getNextNode()) {
    WalkResult result = op->walk([&](AccessOpInterface access) -> WalkResult {
      Value written = getRootMemRef(access.getMemref());
      if (auto earlier = dyn_cast<LaunchOp>(op);
          earlier && earlier.getHostValue(written))
        written = getRootMemRef(earlier.getHostValue(written));
      if (!writes(access) || !mayAlias(written, read))
        return WalkResult::advance();
      InFlightDiagnostic error =
          load.emitError("a load outside an 'scf.forall' is made by the "
                         "launches that use it, so "
                         "its memref cannot be written until they end");
      error.attachNote(access.getLoc()) << "it is written here";
      return error;
    });
    if (result.wasInterrupted())
      return failure();
  }
  return success();
}

/// Copies the host code that `launch` uses into it. What that starts from
/// becomes its parameters.
static LogicalResult isolate(LaunchOp launch) {
  SetVector<Value> used;
  getUsedValuesDefinedAbove(launch.getRegion(), used);
  addSources(used);
  DenseSet<Operation *> needed;
  IRMapping mapping;
  for (Value value : used) {
    Operation *op = value.getDefiningOp();
    if (!op || isa<memref::AllocOp>(op)) {
      mapping.map(value, launch.capture(value));
      continue;
    }
    if (auto load = dyn_cast<LoadOp>(op)) {
      if (failed(checkSinkable(load, launch)))
        return failure();
    } else if (!isMemoryEffectFree(op)) {
      return op->emitError()
             << "'" << op->getName() << "' must be inside an 'scf.forall'";
    }
    needed.insert(op);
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

static bool isReadOnDevice(ValueRange bounds) {
  SetVector<Value> sources(bounds.begin(), bounds.end());
  addSources(sources);
  return llvm::any_of(
      sources, [](Value value) { return value.getDefiningOp<LoadOp>(); });
}

static LogicalResult outline(scf::ForallOp forall) {
  ImplicitLocOpBuilder b(forall.getLoc(), forall);
  SmallVector<Value> lows = forall.getLowerBound(b), steps = forall.getStep(b);
  Value zero = arith::ConstantIndexOp::create(b, 0);
  SmallVector<Value> grid;
  for (auto [low, high, step] :
       llvm::zip(lows, forall.getUpperBound(b), steps)) {
    if (!isReadOnDevice(step))
      cf::AssertOp::create(
          b,
          b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::sgt, step, zero),
          "the steps of an 'scf.forall' must be positive");
    Value span =
        arith::SubIOp::create(b, arith::MaxSIOp::create(b, high, low), low);
    grid.push_back(arith::CeilDivUIOp::create(b, span, step));
  }

  // A grid that the host cannot know stays a forall, inside a launch of one
  // point, or of none if the host knows an extent to be zero.
  bool isOnDevice = isReadOnDevice(grid);
  SmallVector<Value> hostGrid = grid;
  if (isOnDevice) {
    llvm::erase_if(hostGrid,
                   [](Value extent) { return isReadOnDevice(extent); });
    for (Value &extent : hostGrid)
      extent = arith::MinUIOp::create(b, extent,
                                      arith::ConstantIndexOp::create(b, 1));
  }
  auto launch =
      LaunchOp::create(b, hostGrid, ValueRange(), UnitAttr(), IntegerAttr());
  launch->setDiscardableAttrs(forall->getDiscardableAttrDictionary());
  Block *body = b.createBlock(&launch.getRegion());
  if (isOnDevice) {
    for (Value extent : hostGrid)
      body->addArgument(b.getIndexType(), extent.getLoc());
    body = scf::ForallOp::create(b, getAsOpFoldResult(grid), ValueRange(),
                                 std::nullopt)
               .getBody();
    b.setInsertionPointToStart(body);
  } else {
    for (Value index : forall.getInductionVars())
      body->addArgument(b.getIndexType(), index.getLoc());
  }
  for (auto [index, coordinate, low, step] :
       llvm::zip(forall.getInductionVars(), body->getArguments(), lows, steps))
    index.replaceAllUsesWith(arith::AddIOp::create(
        b, low, arith::MulIOp::create(b, coordinate, step)));
  forall.getTerminator().erase();
  body->getOperations().splice(b.getInsertionPoint(),
                               forall.getBody()->getOperations());
  forall.erase();
  return isolate(launch);
}

/// Which memory an access touches decides how it is ordered with others and how
/// a call is checked, so that must be plain before anything is folded.
static LogicalResult markAccessedArgument(func::FuncOp function,
                                          AccessOpInterface access) {
  Value root = getRootMemRef(access.getMemref());
  if (access->getParentOfType<LaunchOp>() ||
      root.getDefiningOp<memref::AllocOp>())
    return success();
  auto argument = dyn_cast<BlockArgument>(root);
  if (!argument || argument.getOwner() != &function.front())
    return emitError(
        root.getLoc(),
        "a memref must be an argument, scratch memory or a view of one; to "
        "choose between arrays, choose between accesses");
  auto unit = UnitAttr::get(function.getContext());
  if (reads(access))
    function.setArgAttr(argument.getArgNumber(), kReadAttr, unit);
  if (writes(access))
    function.setArgAttr(argument.getArgNumber(), kWrittenAttr, unit);
  return success();
}

/// Whether `view` only fixes the first dimensions of its parent, and so has the
/// same bounds in the others.
static bool keepsBounds(memref::SubViewOp view) {
  MemRefType parent = view.getSourceType();
  int64_t fixed = parent.getRank() - view.getType().getRank();
  llvm::SmallBitVector dropped = view.getDroppedDims();
  for (auto [dim, offset, size, stride] :
       llvm::enumerate(view.getMixedOffsets(), view.getMixedSizes(),
                       view.getMixedStrides())) {
    auto axis = static_cast<int64_t>(dim);
    if (axis < fixed && dropped[dim])
      continue;
    auto value = dyn_cast<Value>(size);
    auto extent = value ? value.getDefiningOp<memref::DimOp>() : nullptr;
    bool isWhole = extent
                       ? extent.getSource() == view.getSource() &&
                             extent.getConstantIndex() == axis
                       : !parent.isDynamicDim(dim) &&
                             isConstantIntValue(size, parent.getDimSize(dim));
    if (dropped[dim] || !isWhole || !isZeroInteger(offset) ||
        !isOneInteger(stride))
      return false;
  }
  return true;
}

/// Such a view would cost a tensor map two more dimensions, and each access a
/// 64-bit offset.
template <typename Op>
static void accessParent(Op access) {
  while (auto view =
             access.getMemref().template getDefiningOp<memref::SubViewOp>()) {
    if (!keepsBounds(view))
      return;
    ImplicitLocOpBuilder b(view.getLoc(), access);
    SmallVector<OpFoldResult> offsets = view.getMixedOffsets();
    SmallVector<Value> indices;
    // The maximum changes nothing, as a view lies inside its parent, and tells
    // later passes so.
    for (OpFoldResult offset :
         ArrayRef(offsets).drop_back(view.getType().getRank()))
      indices.push_back(arith::MaxSIOp::create(
          b, getValueOrCreateConstantIndexOp(b, b.getLoc(), offset),
          arith::ConstantIndexOp::create(b, 0)));
    llvm::append_range(indices, access.getIndices());
    access.getMemrefMutable().assign(view.getSource());
    access.getIndicesMutable().assign(indices);
  }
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

    if (function
            .walk([&](AccessOpInterface access) -> WalkResult {
              return markAccessedArgument(function, access);
            })
            .wasInterrupted())
      return signalPassFailure();
    function.walk([](Operation *op) {
      TypeSwitch<Operation *>(op).Case<LoadOp, StoreOp>(
          [](auto access) { accessParent(access); });
    });
    for (auto forall :
         llvm::make_early_inc_range(function.getOps<scf::ForallOp>()))
      if (failed(outline(forall)))
        return signalPassFailure();
  }
};
} // namespace
