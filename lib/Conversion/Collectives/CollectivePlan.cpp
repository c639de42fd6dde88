//===- CollectivePlan.cpp - How an op's elements change threads -----------===//

#include "gpuc/Conversion/CollectivePlan.h"

#include "gpuc/Conversion/Scratch.h"
#include "gpuc/Dialect/Tile/Lowering.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace gpuc;

static const Layout &layoutOf(Value tile) {
  return *tile::getLayout(tile.getType());
}

static unsigned bytesOf(Value tile) {
  return tile::getStorageBits(tile.getType()) / 8;
}

static Move convert(Value tile, const Layout &layout) {
  return {MoveSide(layoutOf(tile)), MoveSide(layout), bytesOf(tile)};
}

/// The slots of `layout` in a space of `shape`, but for the `ignored` axes,
/// along which all have coordinate 0.
static MoveSide placeIn(ArrayRef<int64_t> shape, const Layout &layout,
                        ArrayRef<unsigned> ignored = {}) {
  Modes steps;
  for (unsigned axis : llvm::seq<unsigned>(shape.size()))
    steps.push_back({1, llvm::is_contained(ignored, axis) ? 0 : 1, axis});
  return MoveSide(mapAxes(layout, steps, shape));
}

/// The slots of `layout`, in the coordinates of a window of it.
static MoveSide placeWindow(ArrayRef<int64_t> shape, const Layout &layout,
                            ArrayRef<OpFoldResult> offsets,
                            ArrayRef<unsigned> ignored = {}) {
  MoveSide side = placeIn(shape, layout, ignored);
  for (auto [axis, offset] : llvm::enumerate(offsets)) {
    if (llvm::is_contained(ignored, axis))
      continue;
    if (isa<Attribute>(offset))
      side.offsets[axis] = -cast<IntegerAttr>(cast<Attribute>(offset)).getInt();
    else
      side.dynamicAxes.push_back(axis);
  }
  return side;
}

static MoveSide flatten(const Layout &layout) {
  Modes steps;
  for (int64_t stride : computeStrides(layout.shape()))
    steps.push_back({1, stride, 0});
  return MoveSide(mapAxes(layout, steps, llvm::product_of(layout.shape())));
}

//===----------------------------------------------------------------------===//
// Ops that rearrange
//===----------------------------------------------------------------------===//

static CollectivePlan plan(tile::IotaOp) { return {}; }

static CollectivePlan plan(tile::ConvertOp op) {
  return {{convert(op.getSource(), layoutOf(op))}};
}

static CollectivePlan plan(tile::TransposeOp op) {
  auto inverse = llvm::to_vector_of<unsigned>(
      invertPermutationVector(op.getPermutation()));
  return {{convert(op.getSource(), layoutOf(op).permuteOutputs(inverse))}};
}

static CollectivePlan plan(tile::BroadcastOp op) {
  Modes steps;
  unsigned kept = 0;
  for (int64_t axis : llvm::seq(op.getType().getRank()))
    steps.push_back(
        llvm::is_contained(op.getDims(), axis) ? Mode{} : Mode{1, 1, kept++});
  ArrayRef<int64_t> shape = layoutOf(op.getSource()).shape();
  return {{convert(op.getSource(), mapAxes(layoutOf(op), steps, shape))}};
}

static CollectivePlan plan(tile::ReshapeOp op) {
  const Layout &from = layoutOf(op.getSource()), &to = layoutOf(op);
  if (std::optional<Layout> same = reshapeLayout(from, to.shape()))
    return {{{MoveSide(*same), MoveSide(to), bytesOf(op)}}};
  if (std::optional<Layout> same = reshapeLayout(to, from.shape()))
    return {{convert(op.getSource(), *same)}};
  Move move{flatten(from), flatten(to), bytesOf(op)};
  // Flattened, the dead slots at the end of a row fall on the next row.
  move.from.irregular = llvm::any_of(
      llvm::seq<unsigned>(from.shape().size()), [&](unsigned axis) {
        return axis > 0 && from.span(axis) > from.shape()[axis];
      });
  return {{move}};
}

/// What moves are elements of the narrower type, which are whole parts of the
/// wider ones.
static CollectivePlan plan(tile::BitcastOp op) {
  unsigned from = op.getSource().getType().getElementTypeBitWidth();
  unsigned to = op.getType().getElementTypeBitWidth();
  unsigned part = std::min(from, to);
  return {{{MoveSide(splitElements(layoutOf(op.getSource()), from / part)),
            MoveSide(splitElements(layoutOf(op), to / part)),
            std::max(1U, part / 8)}}};
}

static CollectivePlan plan(tile::SliceOp op) {
  const Layout &to = layoutOf(op);
  return {
      {{placeWindow(to.shape(), layoutOf(op.getSource()), op.getMixedOffsets()),
        MoveSide(to), bytesOf(op)}}};
}

static CollectivePlan plan(tensor::ExtractOp op) {
  const Layout &from = layoutOf(op.getTensor());
  Coordinates shape(from.shape().size(), 1);
  SmallVector<OpFoldResult> offsets = getAsOpFoldResult(op.getIndices());
  // An index outside the tile has no defined result, but must not crash.
  for (auto [offset, index, extent] :
       llvm::zip_equal(offsets, op.getIndices(), from.shape()))
    if (std::optional<int64_t> known = getConstantIntValue(offset);
        known && (*known < 0 || *known >= extent))
      offset = index;
  Layout everywhere({{Input::Lane, {{lanesPerWarp, 0}}},
                     {Input::Warp, {{from.size(Input::Warp), 0}}}},
                    shape);
  return {{{placeWindow(shape, from, offsets), MoveSide(everywhere),
            bytesOf(op.getTensor())}}};
}

/// The move of `source` to a window of a tile in the layout `to`.
static Move moveToWindow(Value source, const Layout &to,
                         ArrayRef<OpFoldResult> offsets) {
  const Layout &from = layoutOf(source);
  Move move{MoveSide(from), placeWindow(from.shape(), to, offsets),
            bytesOf(source)};
  if (planRoute(move))
    return move;
  // Wherever a single row lands, it is the same row: a broadcast will do.
  SmallVector<unsigned> units;
  for (auto [axis, extent] : llvm::enumerate(from.shape()))
    if (extent == 1)
      units.push_back(axis);
  move.to = placeWindow(from.shape(), to, offsets, units);
  return move;
}

static CollectivePlan plan(tile::InsertOp op) {
  return {{moveToWindow(op.getSource(), layoutOf(op), op.getMixedOffsets()),
           convert(op.getDest(), layoutOf(op))}};
}

static CollectivePlan plan(tile::ConcatenateOp op) {
  CollectivePlan result;
  Coordinates start(op.getType().getRank(), 0);
  for (Value source : op.getSources()) {
    result.operands.push_back(moveToWindow(
        source, layoutOf(op), getAsIndexOpFoldResult(op.getContext(), start)));
    start[op.getDim()] += layoutOf(source).shape()[op.getDim()];
  }
  return result;
}

static CollectivePlan plan(tile::TakeOp op) {
  const Layout &from = layoutOf(op.getSource());
  unsigned axis = op.getDim();
  Move move{MoveSide(from), placeIn(from.shape(), layoutOf(op), axis),
            bytesOf(op)};
  move.to.dynamicAxes = {axis};
  move.to.irregular = true;
  return {{move, convert(op.getIndices(), layoutOf(op))}};
}

//===----------------------------------------------------------------------===//
// Ops that combine
//===----------------------------------------------------------------------===//

static unsigned getWidestElement(ValueRange tiles) {
  return *llvm::max_element(llvm::map_to_vector(tiles, bytesOf));
}

/// The plan for an op that takes its sources in the layout `from`, and leaves
/// its results in `to`.
static CollectivePlan planAround(Operation *op, const Layout &from,
                                 const Layout &to) {
  CollectivePlan result;
  for (Value source : op->getOperands())
    result.operands.push_back(convert(source, from));
  for (Value tile : op->getResults())
    result.results.push_back(
        {MoveSide(to), MoveSide(layoutOf(tile)), bytesOf(tile)});
  return result;
}

static CollectivePlan plan(tile::ReduceOp op) {
  const Layout &layout = layoutOf(op.getSources().front());
  auto axes = llvm::to_vector_of<unsigned>(op.getDims());
  std::optional<Move> gather = planWarpGather(
      layout, axes, getWidestElement(op.getSources()), op.getNumResults());
  CollectivePlan result = planAround(
      op, layout, dropAxes(gather ? gather->to.layout : layout, axes));
  result.warpGather = std::move(gather);
  return result;
}

static CollectivePlan plan(tile::ScanOp op) {
  // A reverse scan may need one more plane, to tell dead slots from live ones.
  ScanPlan scan = planScan(layoutOf(op.getSources().front()), op.getDim(),
                           getWidestElement(op.getSources()),
                           op.getNumResults() + op.getReverse());
  CollectivePlan result = planAround(op, scan.layout, scan.layout);
  result.scanSteps = std::move(scan.steps);
  return result;
}

static CollectivePlan plan(tile::MmaOp op) {
  CollectivePlan result{{convert(op.getAcc(), layoutOf(op))}};
  result.product = planProduct(layoutOf(op.getA()), layoutOf(op.getB()),
                               layoutOf(op), bytesOf(op.getA()),
                               bytesOf(op.getB()), tile::hasWarpMmaTypes(op));
  return result;
}

static bool hasRegisterTiles(Operation *op) {
  std::optional<int64_t> warps;
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults())) {
    if (!tile::isTile(value.getType()))
      continue;
    if (!tile::isInRegisters(value.getType()))
      return false;
    const Layout &layout = layoutOf(value);
    if (!warps)
      warps = layout.size(Input::Warp);
    if (layout.size(Input::Lane) != lanesPerWarp ||
        layout.size(Input::Warp) != warps || layout.size(Input::CTA) != 1 ||
        layout.swizzle() || !layout.coversExactly())
      return false;
  }
  return true;
}

std::optional<CollectivePlan> gpuc::planCollective(Operation *op) {
  return llvm::TypeSwitch<Operation *, std::optional<CollectivePlan>>(op)
      .Case<tensor::ExtractOp, tile::BitcastOp, tile::BroadcastOp,
            tile::ConcatenateOp, tile::ConvertOp, tile::InsertOp, tile::IotaOp,
            tile::MmaOp, tile::ReduceOp, tile::ReshapeOp, tile::ScanOp,
            tile::SliceOp, tile::TakeOp, tile::TransposeOp>([](auto typed) {
        return hasRegisterTiles(typed) ? std::optional(plan(typed))
                                       : std::nullopt;
      })
      .Default(std::nullopt);
}

int64_t gpuc::getScratchBytes(Operation *op) {
  std::optional<CollectivePlan> plan = planCollective(op);
  if (!plan)
    return 0;
  int64_t bytes = plan->product ? plan->product->getScratchBytes() : 0;
  auto include = [&](const std::optional<Move> &move) {
    if (move)
      bytes = std::max(bytes, getScratchBytes(*move));
  };
  llvm::for_each(plan->operands, include);
  llvm::for_each(plan->results, include);
  include(plan->warpGather);
  for (const ScanStep &step : plan->scanSteps)
    include(step.gather);
  return bytes;
}
