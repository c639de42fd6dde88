//===- MakePersistent.cpp - One CTA per SM --------------------------------===//

#include "gpuc/Dialect/Tile/Passes.h"
#include "gpuc/Dialect/Tile/Tile.h"

namespace gpuc::tile {
#define GEN_PASS_DEF_MAKEPERSISTENT
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc::tile;

/// The device divides point numbers in 32 bits, which is several times faster.
static constexpr int64_t pointLimit = int64_t{1} << 31;

/// Points are taken column by column within bands of this many rows. It is near
/// the square root of an SM count, so the points in flight form a square, which
/// touches the fewest rows and columns.
static constexpr int64_t bandRows = 16;

/// The product of `grid`, which the host checks to be below `pointLimit`.
static Value countPoints(ImplicitLocOpBuilder &b, ValueRange grid) {
  Value limit = arith::ConstantIndexOp::create(b, pointLimit);
  auto saturate = [&](Value value) {
    return b.createOrFold<arith::MinUIOp>(value, limit);
  };
  Value points = arith::ConstantIndexOp::create(b, 1);
  for (Value extent : grid)
    points = saturate(b.createOrFold<arith::MulIOp>(points, saturate(extent)));
  cf::AssertOp::create(
      b, arith::CmpIOp::create(b, arith::CmpIPredicate::ult, points, limit),
      "an 'scf.forall' must have fewer than 2^31 iterations");
  return points;
}

/// The coordinates of the `point`-th point of `grid`.
static SmallVector<Value> locatePoint(ImplicitLocOpBuilder &b, Value point,
                                      ArrayRef<Value> grid) {
  // Splits off the remainder of `number`, which keeps the quotient.
  auto split = [&](Value &number, Value divisor) -> Value {
    Value remainder = arith::RemUIOp::create(b, number, divisor);
    number = arith::DivUIOp::create(b, number, divisor);
    return remainder;
  };
  // Likewise, but the outermost dimension needs no division.
  auto take = [&](size_t dim, Value extent) {
    return dim == 0 ? point : split(point, extent);
  };

  SmallVector<Value> coordinates(grid.size());
  size_t left = grid.size();
  if (left >= 2) {
    left -= 2;
    Value rows = grid[left], columns = grid[left + 1];
    Value band = take(left, arith::MulIOp::create(b, rows, columns));
    Value fullHeight = arith::MinUIOp::create(
        b, rows, arith::ConstantIntOp::create(b, point.getType(), bandRows));
    Value column = split(band, arith::MulIOp::create(b, fullHeight, columns));
    Value top = arith::MulIOp::create(b, band, fullHeight);
    Value height = arith::MinUIOp::create(b, fullHeight,
                                          arith::SubIOp::create(b, rows, top));
    coordinates[left] = arith::AddIOp::create(b, top, split(column, height));
    coordinates[left + 1] = column;
  }
  for (size_t dim : llvm::reverse(llvm::seq(left)))
    coordinates[dim] = take(dim, grid[dim]);
  return coordinates;
}

static void makePersistent(LaunchOp old) {
  ImplicitLocOpBuilder b(old.getLoc(), old);
  Value points = countPoints(b, old.getGrid());
  Value ctas =
      arith::MinUIOp::create(b, points, SmCountOp::create(b, b.getIndexType()));
  auto launch =
      LaunchOp::create(b, ctas, ValueRange(), b.getUnitAttr(), IntegerAttr());
  Value cta = b.createBlock(&launch.getRegion())
                  ->addArgument(b.getIndexType(), b.getLoc());

  // Constants stay constants, so that a static grid divides by multiplying.
  auto capture = [&](Value value) -> Value {
    if (std::optional<int64_t> constant = getConstantIntValue(value))
      return arith::ConstantIndexOp::create(b, *constant);
    return launch.capture(value);
  };
  auto narrow = [&](Value value) -> Value {
    return arith::IndexCastUIOp::create(b, b.getI32Type(), value);
  };
  SmallVector<Value> grid;
  for (Value extent : old.getGrid())
    grid.push_back(narrow(capture(extent)));
  Value end = capture(points);
  auto loop = scf::ForOp::create(b, cta, end, launch.capture(ctas));
  loop->setAttr(kIndependentAttr, b.getUnitAttr());

  b.setInsertionPointToStart(loop.getBody());
  for (auto [argument, coordinate] :
       llvm::zip(old.getCoordinates(),
                 locatePoint(b, narrow(loop.getInductionVar()), grid)))
    argument.replaceAllUsesWith(
        arith::IndexCastUIOp::create(b, b.getIndexType(), coordinate));
  for (auto [parameter, argument] :
       llvm::zip(old.getParameters(), old.getArgs()))
    parameter.replaceAllUsesWith(launch.capture(argument));
  loop.getBody()->getOperations().splice(b.getInsertionPoint(),
                                         old.getBody()->getOperations());
  old.erase();
}

namespace {
struct MakePersistent : gpuc::tile::impl::MakePersistentBase<MakePersistent> {
  void runOnOperation() override {
    for (auto launch :
         llvm::make_early_inc_range(getOperation().getOps<LaunchOp>()))
      if (!launch.getPersistent())
        makePersistent(launch);
  }
};
} // namespace
