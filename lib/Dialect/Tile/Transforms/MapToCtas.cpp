//===- MapToCtas.cpp - From points to CTAs --------------------------------===//

#include "Grids.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Passes.h"

namespace gpuc::tile {
#define GEN_PASS_DEF_MAPTOCTAS
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc::tile;

/// Without the tensor cores, about this many CTAs fit on an SM.
static constexpr int64_t lightCtasPerSm = 8;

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
static void distribute(scf::ForallOp forall, Value cta, Value ctas) {
  ImplicitLocOpBuilder b(forall.getLoc(), forall);
  SmallVector<Value> grid = forall.getUpperBound(b);
  Value points = arith::ConstantIndexOp::create(b, 1);
  for (Value extent : grid)
    points = b.createOrFold<arith::MulIOp>(points, extent);
  Value point = loopOverPoints(b, cta, points, ctas);
  for (auto [index, coordinate] :
       llvm::zip(forall.getInductionVars(), locatePoint(b, point, grid)))
    index.replaceAllUsesWith(coordinate);
  forall.getTerminator().erase();
  moveBody(b, forall.getBody());
  forall.erase();
}

static void mapToCtas(LaunchOp old) {
  bool isHeavy = isWorthWgmma(old);
  auto foralls = llvm::to_vector(old.getOps<scf::ForallOp>());

  ImplicitLocOpBuilder b(old.getLoc(), old);
  Value points = countAndCheckPoints(b, old.getGrid()), ctas = points;
  Value sms = SmCountOp::create(b, b.getIndexType());
  if (!foralls.empty())
    ctas = arith::MulIOp::create(
        b, b.createOrFold<arith::MulIOp>(sms, points),
        arith::ConstantIndexOp::create(b, isHeavy ? 1 : lightCtasPerSm));
  else if (isHeavy)
    ctas = arith::MinUIOp::create(b, points, sms);
  auto launch =
      LaunchOp::create(b, ctas, ValueRange(), b.getUnitAttr(), IntegerAttr());
  launch->setDiscardableAttrs(old->getDiscardableAttrDictionary());
  Value cta = b.createBlock(&launch.getRegion())
                  ->addArgument(b.getIndexType(), b.getLoc());

  auto narrow = [&](Value value) -> Value {
    return arith::IndexCastUIOp::create(b, b.getI32Type(), value);
  };
  SmallVector<Value> grid;
  for (Value extent : old.getGrid())
    grid.push_back(narrow(captureIndex(b, launch, extent)));
  Value point = cta;
  if (isHeavy && foralls.empty()) {
    Value end = captureIndex(b, launch, points);
    point = loopOverPoints(b, cta, end, launch.capture(ctas));
  }

  for (auto [argument, coordinate] :
       llvm::zip(old.getCoordinates(), locatePoint(b, narrow(point), grid)))
    argument.replaceAllUsesWith(
        arith::IndexCastUIOp::create(b, b.getIndexType(), coordinate));
  for (auto [parameter, argument] :
       llvm::zip(old.getParameters(), old.getArgs()))
    parameter.replaceAllUsesWith(launch.capture(argument));
  moveBody(b, old.getBody());
  old.erase();
  for (scf::ForallOp forall : foralls)
    distribute(forall, cta, launch.capture(ctas));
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
