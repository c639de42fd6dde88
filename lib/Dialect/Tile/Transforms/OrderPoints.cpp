//===- OrderPoints.cpp - Number the points of a grid ----------------------===//

#include "ChooseOrder.h"
#include "Grids.h"
#include "gpuc/Dialect/Tile/Passes.h"
#include "gpuc/Dialect/Tile/PointOrder.h"
#include "gpuc/Dialect/Tile/Ranges.h"
#include "gpuc/Target/Machine.h"

#include "llvm/Support/FormatVariadic.h"

namespace gpuc::tile {
#define GEN_PASS_DEF_ORDERPOINTS
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;
using Kind = PointOrder::Kind;

/// Points are sorted by length in groups of about this many. That is enough for
/// the short ones to even out the long, and few enough to stay in L2.
static constexpr int64_t groupPoints = 3 * kPointsInFlight;

static Value getConstant(ImplicitLocOpBuilder &b, Value like, int64_t value) {
  return arith::ConstantOp::create(b, b.getIntegerAttr(like.getType(), value));
}

static Value multiply(ImplicitLocOpBuilder &b, Value one, ValueRange factors) {
  for (Value factor : factors)
    one = b.createOrFold<arith::MulIOp>(one, factor);
  return one;
}

/// The row and the column of `point`, going column by column within bands.
static std::pair<Value, Value> locateInBands(ImplicitLocOpBuilder &b,
                                             Value point, Value rows,
                                             Value columns, Value bandHeight) {
  Value fullHeight = arith::MinUIOp::create(b, rows, bandHeight);
  Value inBand =
      splitOff(b, point, arith::MulIOp::create(b, fullHeight, columns));
  Value top = arith::MulIOp::create(b, point, fullHeight);
  Value height = arith::MinUIOp::create(b, fullHeight,
                                        arith::SubIOp::create(b, rows, top));
  Value row = arith::AddIOp::create(b, top, splitOff(b, inBand, height));
  return {row, inBand};
}

/// The coordinates of the `point`-th point of `grid`.
static SmallVector<Value> locate(ImplicitLocOpBuilder &b, Value point,
                                 ArrayRef<Value> grid,
                                 const PointOrder &order) {
  SmallVector<unsigned> rest;
  for (unsigned dim : llvm::seq<unsigned>(grid.size()))
    if (dim != order.dim && (order.kind != Kind::Banded || dim != order.across))
      rest.push_back(dim);
  if (auto *paired = llvm::find(rest, order.paired); paired != rest.end())
    std::rotate(paired, paired + 1, rest.end());
  auto extents =
      llvm::map_to_vector(rest, [&](unsigned dim) { return grid[dim]; });

  SmallVector<Value> coordinates(grid.size());
  Value extent = grid[order.dim], one = getConstant(b, point, 1);
  Value &along = coordinates[order.dim];
  auto mirror = [&](Value index, Value count) -> Value {
    return arith::SubIOp::create(b, arith::SubIOp::create(b, count, one),
                                 index);
  };
  if (order.kind == Kind::Along) {
    along = splitOff(b, point, extent);
  } else if (order.kind == Kind::Banded) {
    Value columns = grid[order.across], inPlane = point;
    if (!rest.empty())
      inPlane = splitOff(b, point, arith::MulIOp::create(b, extent, columns));
    std::tie(along, coordinates[order.across]) = locateInBands(
        b, inPlane, extent, columns, getConstant(b, point, order.bandHeight));
  } else {
    // Counting backwards puts the one short group first, where it does no harm.
    Value rows = multiply(b, one, extents);
    // A group must not part a pair.
    int64_t unit = order.paired ? 2 : 1;
    Value height = b.createOrFold<arith::MulIOp>(
        arith::AddIOp::create(
            b,
            arith::DivUIOp::create(b, getConstant(b, point, groupPoints / unit),
                                   extent),
            one),
        getConstant(b, point, unit));
    std::tie(point, along) =
        locateInBands(b, mirror(point, arith::MulIOp::create(b, rows, extent)),
                      rows, extent, height);
    if (order.kind == Kind::LongestFirst)
      along = mirror(along, extent);
    // This changes no value, but gives a range to the trip counts that follow.
    along = arith::MinUIOp::create(b, along, extent);
  }
  for (auto [dim, coordinate] : llvm::zip(rest, locatePoint(b, point, extents)))
    coordinates[dim] = coordinate;
  return coordinates;
}

/// The paired extent and the coordinates are results of ops that do nothing
/// else.
static void markPairs(const PointOrder &order, ArrayRef<Value> grid,
                      ArrayRef<Value> coordinates) {
  if (!order.paired)
    return;
  Value extent = grid[*order.paired];
  auto unit = UnitAttr::get(extent.getContext());
  extent.getDefiningOp()->setAttr(kPairedExtentAttr, unit);
  for (auto [dim, coordinate] : llvm::enumerate(coordinates))
    coordinate.getDefiningOp()->setAttr(
        dim == order.paired ? kPairedCoordinateAttr : kSameInPairAttr, unit);
}

static void orderOnHost(LaunchOp launch, const PointOrder &order) {
  ImplicitLocOpBuilder b(launch.getLoc(), launch);
  SmallVector<Value> hostGrid = launch.getGrid();
  Value points = countPoints(b, hostGrid);

  b.setInsertionPointToStart(launch.getBody());
  auto narrow = [&](Value value) -> Value {
    return arith::IndexCastUIOp::create(b, b.getI32Type(), value);
  };
  auto grid = llvm::map_to_vector(hostGrid, [&](Value extent) {
    return narrow(captureIndex(b, launch, extent));
  });

  auto old = llvm::to_vector(launch.getCoordinates());
  Value point =
      launch.getBody()->insertArgument(0U, b.getIndexType(), b.getLoc());
  SmallVector<Value> coordinates = locate(b, narrow(point), grid, order);
  for (auto [dim, argument, coordinate] : llvm::enumerate(old, coordinates)) {
    // The slowest coordinate is a quotient, which would not fold.
    if (dim != order.paired && isOneInteger(hostGrid[dim]))
      argument.replaceAllUsesWith(arith::ConstantIndexOp::create(b, 0));
    coordinate = arith::IndexCastUIOp::create(b, b.getIndexType(), coordinate);
    argument.replaceAllUsesWith(coordinate);
  }
  markPairs(order, grid, coordinates);
  launch.getBody()->eraseArguments(1, old.size());
  launch.getGridMutable().assign(points);
}

static void orderOnDevice(scf::ForallOp old, const PointOrder &order) {
  ImplicitLocOpBuilder b(old.getLoc(), old);
  SmallVector<Value> grid = old.getUpperBound(b);
  Value zero = arith::ConstantIndexOp::create(b, 0);
  // The maxima change nothing, and tell later passes so.
  if (order.paired)
    grid[*order.paired] = arith::MaxSIOp::create(b, grid[*order.paired], zero);
  auto forall = scf::ForallOp::create(
      b, OpFoldResult(multiply(b, getConstant(b, zero, 1), grid)), ValueRange(),
      std::nullopt);
  b.setInsertionPointToStart(forall.getBody());
  SmallVector<Value> coordinates =
      locate(b, forall.getInductionVar(0), grid, order);
  for (auto [index, coordinate] :
       llvm::zip(old.getInductionVars(), coordinates)) {
    coordinate = arith::MaxSIOp::create(b, coordinate, zero);
    index.replaceAllUsesWith(coordinate);
  }
  markPairs(order, grid, coordinates);
  old.getTerminator().erase();
  forall.getBody()->getOperations().splice(b.getInsertionPoint(),
                                           old.getBody()->getOperations());
  old.erase();
}

static std::string describe(const PointOrder &order) {
  switch (order.kind) {
  case Kind::Along:
    return llvm::formatv("dimension {0} fastest", order.dim);
  case Kind::Banded:
    return llvm::formatv("bands of {0} along dimension {1}, across {2}",
                         order.bandHeight, order.dim, order.across);
  case Kind::LongestLast:
    return llvm::formatv("longest first, down dimension {0}", order.dim);
  case Kind::LongestFirst:
    return llvm::formatv("longest first, up dimension {0}", order.dim);
  case Kind::Backwards:
    return llvm::formatv("down dimension {0}", order.dim);
  }
  llvm_unreachable("unknown order");
}

/// Whether each point of `launch` is sure to have an SM from the start.
static bool isOneWave(LaunchOp launch, const Machine &machine) {
  Ranges ranges;
  for (Operation &op :
       llvm::make_range(launch->getBlock()->begin(), launch->getIterator()))
    ranges.visit(&op);
  uint64_t points = 1;
  for (Value extent : launch.getGrid())
    points = llvm::SaturatingMultiply(
        points, ranges.get(extent).getUnsignedMax().getZExtValue());
  return std::cmp_less_equal(points, machine.multiprocessors.value);
}

static void orderPoints(LaunchOp launch, const Machine &machine) {
  // A grid that only the device knows is a forall in a launch of one point.
  auto foralls = launch.getOps<scf::ForallOp>();
  scf::ForallOp forall = foralls.empty() ? nullptr : *foralls.begin();
  SmallVector<Value> coordinates =
      forall ? forall.getInductionVars()
             : llvm::to_vector_of<Value>(launch.getCoordinates());
  // Without MMAs little is loaded twice, and rows suit the memory best.
  if (coordinates.empty() || !containsOp<MmaOp>(launch))
    return;

  PointOrder order =
      forall ? chooseOrder(forall, coordinates, forall.getMixedUpperBound(),
                           machine)
             : chooseOrder(launch, coordinates,
                           getAsOpFoldResult(launch.getGrid()), machine);
  Builder b(launch);
  launch->setAttr(kPointOrderAttr, b.getStringAttr(describe(order)));
  if (order.isUneven && (forall || !isOneWave(launch, machine)))
    launch->setAttr(kUnevenAttr, b.getUnitAttr());
  if (forall)
    orderOnDevice(forall, order);
  else
    orderOnHost(launch, order);
}

namespace {
struct OrderPoints : gpuc::tile::impl::OrderPointsBase<OrderPoints> {
  void runOnOperation() override {
    for (auto launch : getOperation().getOps<LaunchOp>()) {
      if (launch.getPersistent() || launch->hasAttr(kPointOrderAttr))
        continue;
      const Machine *machine = getMachine(launch);
      if (!machine)
        return signalPassFailure();
      orderPoints(launch, *machine);
    }
  }
};
} // namespace
