//===- HostFloats.cpp - Comparisons of floats on the host -----------------===//

#include "HostFloats.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <limits>

using namespace mlir;
using arith::CmpIPredicate;

namespace {
/// A float as an integer of the same order, in which both zeros are 0.
struct Ordered {
  Ordered(ImplicitLocOpBuilder &b, Value number) {
    auto type = cast<FloatType>(number.getType());
    Type integer = b.getIntegerType(type.getWidth());
    auto constant = [&](const APInt &value) -> Value {
      return arith::ConstantIntOp::create(b, integer, value);
    };
    Value bits = b.createOrFold<arith::BitcastOp>(integer, number);
    Value size = arith::AndIOp::create(
        b, bits, constant(APInt::getSignedMaxValue(type.getWidth())));
    Value zero = constant(APInt::getZero(type.getWidth()));
    key = arith::SelectOp::create(
        b, arith::CmpIOp::create(b, CmpIPredicate::slt, bits, zero),
        arith::SubIOp::create(b, zero, size), size);
    isNan = arith::CmpIOp::create(
        b, CmpIPredicate::sgt, size,
        constant(APFloat::getInf(type.getFloatSemantics()).bitcastToAPInt()));
  }

  Value key, isNan;
};
} // namespace

static void expand(arith::CmpFOp op) {
  if (!isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(
          op.getLhs().getType()))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Ordered lhs(b, op.getLhs()), rhs(b, op.getRhs());
  auto resultFor = [&](double left) -> Value {
    return arith::ConstantOp::create(
        b, b.getBoolAttr(arith::applyCmpPredicate(
               op.getPredicate(), APFloat(left), APFloat(0.0))));
  };
  Value result = resultFor(0);
  auto unless = [&](Value condition, double left) {
    result = arith::SelectOp::create(b, condition, resultFor(left), result);
  };
  unless(arith::CmpIOp::create(b, CmpIPredicate::slt, lhs.key, rhs.key), -1);
  unless(arith::CmpIOp::create(b, CmpIPredicate::sgt, lhs.key, rhs.key), 1);
  unless(arith::OrIOp::create(b, lhs.isNan, rhs.isNan),
         std::numeric_limits<double>::quiet_NaN());
  op.replaceAllUsesWith(result);
  op.erase();
}

void gpuc::expandFloatComparisons(func::FuncOp function) {
  function.walk(expand);
  function.walk([](arith::ConstantOp constant) {
    if (constant.use_empty())
      constant.erase();
  });
}
