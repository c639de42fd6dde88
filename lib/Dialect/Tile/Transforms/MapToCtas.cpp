//===- MapToCtas.cpp - From points to CTAs --------------------------------===//

#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Passes.h"

namespace gpuc::tile {
#define GEN_PASS_DEF_MAPTOCTAS
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc::tile;

/// The most CTAs in a grid. Below it, point numbers also divide in 32 bits,
/// which is several times faster.
static constexpr int64_t pointLimit = int64_t{1} << 31;

/// Near the square root of an SM count, so that the points in flight form a
/// square, which touches the fewest rows and columns.
static constexpr int64_t bandRows = 16;

/// Without the tensor cores, about this many CTAs fit on an SM.
static constexpr int64_t lightCtasPerSm = 8;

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

/// The coordinates of the `point`-th point of `grid`. With `inBands`, the last
/// two dimensions are walked column by column within bands of rows.
static SmallVector<Value> locatePoint(ImplicitLocOpBuilder &b, Value point,
                                      ArrayRef<Value> grid, bool inBands) {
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
  if (inBands && left >= 2) {
    left -= 2;
    Value rows = grid[left], columns = grid[left + 1];
    Value band = take(left, arith::MulIOp::create(b, rows, columns));
    Value fullHeight = arith::MinUIOp::create(
        b, rows,
        arith::ConstantOp::create(b,
                                  b.getIntegerAttr(point.getType(), bandRows)));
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

/// Starts a loop over every `ctas`-th point, and moves `b` into it.
static Value loopOverPoints(ImplicitLocOpBuilder &b, Value cta, Value points,
                            Value ctas) {
  auto loop = scf::ForOp::create(b, cta, points, ctas);
  loop->setAttr(kIndependentAttr, b.getUnitAttr());
  b.setInsertionPointToStart(loop.getBody());
  return loop.getInductionVar();
}

static void moveBody(ImplicitLocOpBuilder &b, Block *body) {
  b.getInsertionBlock()->getOperations().splice(b.getInsertionPoint(),
                                                body->getOperations());
}

/// Shares out a grid that only the device knows.
static void distribute(scf::ForallOp forall, Value cta, Value ctas,
                       bool inBands) {
  ImplicitLocOpBuilder b(forall.getLoc(), forall);
  SmallVector<Value> grid = forall.getUpperBound(b);
  Value points = arith::ConstantIndexOp::create(b, 1);
  for (Value extent : grid)
    points = b.createOrFold<arith::MulIOp>(points, extent);
  Value point = loopOverPoints(b, cta, points, ctas);
  for (auto [index, coordinate] : llvm::zip(
           forall.getInductionVars(), locatePoint(b, point, grid, inBands)))
    index.replaceAllUsesWith(coordinate);
  forall.getTerminator().erase();
  moveBody(b, forall.getBody());
  forall.erase();
}

static void mapToCtas(LaunchOp old) {
  bool isHeavy = old.walk([](MmaOp mma) {
                      return suitsTensorCores(mma) ? WalkResult::interrupt()
                                                   : WalkResult::advance();
                    })
                     .wasInterrupted();
  auto foralls = llvm::to_vector(old.getOps<scf::ForallOp>());

  ImplicitLocOpBuilder b(old.getLoc(), old);
  Value points = countPoints(b, old.getGrid()), ctas = points;
  Value sms = SmCountOp::create(b, b.getIndexType());
  if (!foralls.empty())
    ctas = arith::MulIOp::create(
        b, sms,
        arith::ConstantIndexOp::create(b, isHeavy ? 1 : lightCtasPerSm));
  else if (isHeavy)
    ctas = arith::MinUIOp::create(b, points, sms);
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
  Value point = cta;
  if (isHeavy && foralls.empty()) {
    Value end = capture(points);
    point = loopOverPoints(b, cta, end, launch.capture(ctas));
  }

  for (auto [argument, coordinate] : llvm::zip(
           old.getCoordinates(), locatePoint(b, narrow(point), grid, isHeavy)))
    argument.replaceAllUsesWith(
        arith::IndexCastUIOp::create(b, b.getIndexType(), coordinate));
  for (auto [parameter, argument] :
       llvm::zip(old.getParameters(), old.getArgs()))
    parameter.replaceAllUsesWith(launch.capture(argument));
  moveBody(b, old.getBody());
  old.erase();
  for (scf::ForallOp forall : foralls)
    distribute(forall, cta, launch.capture(ctas), isHeavy);
}

namespace {
struct MapToCtas : gpuc::tile::impl::MapToCtasBase<MapToCtas> {
  void runOnOperation() override {
    for (auto launch :
         llvm::make_early_inc_range(getOperation().getOps<LaunchOp>()))
      if (!launch.getPersistent())
        mapToCtas(launch);
  }
};
} // namespace
