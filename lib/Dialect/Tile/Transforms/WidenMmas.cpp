//===- WidenMmas.cpp - Types for the tensor cores -------------------------===//

#include "WidenMmas.h"

#include "UnitBatches.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Passes.h"

#include "mlir/IR/TypeUtilities.h"

namespace gpuc::tile {
#define GEN_PASS_DEF_WIDENMMAS
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc::tile;

/// The narrowest operand type of all MMA instructions that holds both `a` and
/// `b`.
static Type getOperandType(Type a, Type b) {
  Builder builder(a.getContext());
  auto holds = [&](Type wide) {
    return llvm::all_of(ArrayRef{a, b}, [&](Type type) {
      if (wide.isInteger())
        return type.isInteger(4) || type.isInteger(8);
      if (isa<Float8E4M3FNType, Float8E5M2Type, Float4E2M1FNType>(type) ||
          type == wide)
        return true;
      return wide.isTF32() && isa<Float16Type, BFloat16Type>(type);
    });
  };
  for (Type wide : std::initializer_list<Type>{
           builder.getI8Type(), builder.getF16Type(), builder.getBF16Type(),
           builder.getTF32Type()})
    if (holds(wide))
      return wide;
  return {};
}

static void widen(ImplicitLocOpBuilder &b, OpOperand &operand, Type element,
                  bool isUnsigned) {
  Value value = operand.get();
  Type type = cast<ShapedType>(value.getType()).clone(element);
  if (type == value.getType())
    return;
  if (isa<FloatType>(element))
    operand.set(arith::ExtFOp::create(b, type, value));
  else if (isUnsigned)
    operand.set(arith::ExtUIOp::create(b, type, value));
  else
    operand.set(arith::ExtSIOp::create(b, type, value));
}

static Type getOperandType(MmaOp mma) {
  Type sum = mma.getType().getElementType();
  if (sum.isF64())
    return sum;
  return getOperandType(getElementTypeOrSelf(mma.getA()),
                        getElementTypeOrSelf(mma.getB()));
}

void gpuc::tile::widenOperands(MmaOp mma) {
  Type element = getOperandType(mma);
  if (!element)
    return;
  ImplicitLocOpBuilder b(mma.getLoc(), mma);
  widen(b, mma.getAMutable(), element, mma.getAUnsigned());
  widen(b, mma.getBMutable(), element, mma.getBUnsigned());
}

/// A narrow integer sum wraps, as a wider one does when it is truncated.
static void widenSum(MmaOp mma) {
  RankedTensorType type = mma.getType();
  bool isInteger = type.getElementType().isInteger();
  ImplicitLocOpBuilder b(mma.getLoc(), mma);
  widen(b, mma.getAccMutable(),
        isInteger ? Type(b.getI32Type()) : b.getF32Type(),
        /*isUnsigned=*/false);
  mma.getResult().setType(mma.getAcc().getType());
  b.setInsertionPointAfter(mma);
  Value narrow = isInteger ? Value(arith::TruncIOp::create(b, type, mma))
                           : arith::TruncFOp::create(b, type, mma);
  mma.getResult().replaceAllUsesExcept(narrow, narrow.getDefiningOp());
}

static void widen(MmaOp mma) {
  Type sum = mma.getType().getElementType();
  if (mma.isScaled() || !getOperandType(mma))
    return;
  if (isa<Float16Type, BFloat16Type>(sum) || sum.isInteger(16) ||
      sum.isInteger(8))
    widenSum(mma);
  else if (!sum.isF32() && !sum.isF64() && !sum.isInteger(32))
    return;
  if (!isNativeFp8(mma))
    widenOperands(mma);
}

namespace {
struct WidenMmas : gpuc::tile::impl::WidenMmasBase<WidenMmas> {
  void runOnOperation() override {
    for (auto launch : getOperation().getOps<LaunchOp>())
      if (!launch.getTileWarps())
        launch.walk([](MmaOp mma) {
          dropUnitBatch(mma);
          widen(mma);
        });
  }
};
} // namespace
