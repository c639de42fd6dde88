//===- WidenMmas.cpp - Types for the tensor cores -------------------------===//

#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Passes.h"

#include "mlir/IR/TypeUtilities.h"

namespace gpuc::tile {
#define GEN_PASS_DEF_WIDENMMAS
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc::tile;

/// The narrowest operand type of the tensor cores that holds both `a` and `b`.
/// Hopper's 8-bit floats are not on offer, as they sum with too few bits.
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

static void widen(MmaOp mma) {
  RankedTensorType type = mma.getType();
  Type operand = getOperandType(getElementTypeOrSelf(mma.getA()),
                                getElementTypeOrSelf(mma.getB()));
  bool hasHalfAcc = isa<Float16Type, BFloat16Type>(type.getElementType());
  if (!operand || type.getRank() != 2 ||
      !(hasHalfAcc || type.getElementTypeBitWidth() == 32))
    return;

  ImplicitLocOpBuilder b(mma.getLoc(), mma);
  widen(b, mma.getAMutable(), operand, mma.getAUnsigned());
  widen(b, mma.getBMutable(), operand, mma.getBUnsigned());
  if (!hasHalfAcc)
    return;
  widen(b, mma.getAccMutable(), b.getF32Type(), /*isUnsigned=*/false);
  mma.getResult().setType(mma.getAcc().getType());
  b.setInsertionPointAfter(mma);
  auto narrow = arith::TruncFOp::create(b, type, mma);
  mma.getResult().replaceAllUsesExcept(narrow, narrow);
}

namespace {
struct WidenMmas : gpuc::tile::impl::WidenMmasBase<WidenMmas> {
  void runOnOperation() override {
    for (auto launch : getOperation().getOps<LaunchOp>())
      if (!launch.getTileWarps())
        launch.walk([](MmaOp mma) { widen(mma); });
  }
};
} // namespace
