//===- NarrowProducts.cpp - Weighted means of narrow values ---------------===//
//
// Front ends spell a weighted mean of 16-bit values in f32, and round only its
// result. That would keep its products off the tensor cores. Where nothing
// wider is stored, the weights are rounded as the result is, and the factors
// that made the operands of their exponents wide move behind those products.
//
//===----------------------------------------------------------------------===//

#include "Plan.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::fusion;

static bool isNarrow(Expr value) {
  return value->type.isF16() || value->type.isBF16();
}

/// Whether `weight` is an exponential over their sum along `axes`, or zero.
static bool isNormalized(Expr weight, AxisSet axes) {
  if (weight->is<arith::SelectOp>())
    return llvm::all_of(weight->operands.drop_front(), [&](Expr arm) {
      return getFloat(arm)
                 ? getFloat(arm)->isZero()
                 : !arm->is<arith::SelectOp>() && isNormalized(arm, axes);
    });
  if (!weight->is<arith::DivFOp>())
    return false;
  Expr power = weight->operands[0], total = weight->operands[1];
  return power->is<math::ExpOp, math::Exp2Op>() &&
         total->kind == Kind::Reduce &&
         total->getCombiningKind() == tile::CombiningKind::Add &&
         total->bound == axes && total->operands[0] == power;
}

/// `dot` with narrow operands, if each is one that was extended and scaled.
static Expr moveScales(Pool &pool, Expr dot) {
  SmallVector<Expr> operands;
  Expr scale = nullptr;
  for (Expr operand : dot->operands) {
    if (operand->is<arith::MulFOp>() && operand->type == dot->type) {
      bool isFirst = operand->operands[0]->isHost;
      Expr factor = operand->operands[!isFirst];
      if (!factor->isHost)
        return dot;
      scale = scale ? pool.make<arith::MulFOp>({scale, factor}) : factor;
      operand = skipExtensions(operand->operands[isFirst]);
    }
    operands.push_back(operand);
  }
  if (!scale || !llvm::all_of(operands, isNarrow))
    return dot;
  return pool.make<arith::MulFOp>({pool.with(dot, operands), scale});
}

void fusion::narrowProducts(Plan &plan) {
  if (!llvm::all_of(plan.formulas.stores,
                    [](const Store &store) { return isNarrow(store.value); }))
    return;
  Pool &pool = plan.pool;
  plan.formulas.rewrite(pool, [&](Expr, Expr expr) {
    if (expr->kind != Kind::Dot)
      return expr;
    bool isSecond = isNarrow(expr->operands[0]);
    Expr weight = expr->operands[isSecond], value = expr->operands[!isSecond];
    if (!weight->type.isF32() || !isNarrow(value) ||
        !isNormalized(weight, expr->bound))
      return expr;
    weight = Rewriter(pool, [&](Expr, Expr inner) {
      return inner->kind == Kind::Dot ? moveScales(pool, inner) : inner;
    })(weight);
    return pool.with(expr, {pool.convert(weight, value->type), value});
  });
}
