//===- Grids.cpp - Arithmetic on grids ------------------------------------===//

#include "Grids.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace gpuc;

Value tile::countPoints(ImplicitLocOpBuilder &b, ValueRange grid) {
  Value limit = arith::ConstantIndexOp::create(b, kPointLimit);
  auto saturate = [&](Value value) {
    return b.createOrFold<arith::MinUIOp>(value, limit);
  };
  Value points = arith::ConstantIndexOp::create(b, 1);
  for (Value extent : grid)
    points = saturate(b.createOrFold<arith::MulIOp>(points, saturate(extent)));
  return points;
}

Value tile::countAndCheckPoints(ImplicitLocOpBuilder &b, ValueRange grid) {
  Value points = countPoints(b, grid);
  cf::AssertOp::create(
      b,
      arith::CmpIOp::create(b, arith::CmpIPredicate::ult, points,
                            arith::ConstantIndexOp::create(b, kPointLimit)),
      "an 'scf.forall' must have fewer than 2^31 iterations");
  return points;
}

Value tile::splitOff(ImplicitLocOpBuilder &b, Value &number, Value divisor) {
  Value remainder = arith::RemUIOp::create(b, number, divisor);
  number = arith::DivUIOp::create(b, number, divisor);
  return remainder;
}

SmallVector<Value> tile::locatePoint(ImplicitLocOpBuilder &b, Value point,
                                     ArrayRef<Value> grid) {
  SmallVector<Value> coordinates(grid.size());
  for (size_t dim : llvm::reverse(llvm::seq(grid.size())))
    coordinates[dim] = dim == 0 ? point : splitOff(b, point, grid[dim]);
  return coordinates;
}

Value tile::captureIndex(ImplicitLocOpBuilder &b, LaunchOp launch,
                         Value hostValue) {
  if (std::optional<int64_t> constant = getConstantIntValue(hostValue))
    return arith::ConstantIndexOp::create(b, *constant);
  return launch.capture(hostValue);
}
