//===- Indices.h - Indices and extents as polynomials -----------*- C++ -*-===//
//
// An index is a sum of products of *atoms*: axes, extents, quotients and any
// other formula of type `index`. Equal polynomials are the same `Expr`, so a
// reshape and its inverse cancel, also where extents are dynamic.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_LINALGTOTILE_INDICES_H
#define GPUC_LIB_CONVERSION_LINALGTOTILE_INDICES_H

#include "Expr.h"

#include "mlir/IR/AffineExpr.h"

namespace gpuc::fusion {

Expr sum(Pool &pool, ArrayRef<Expr> terms);
Expr subtract(Pool &pool, Expr left, Expr right);
Expr multiply(Pool &pool, Expr left, Expr right);
Expr product(Pool &pool, ArrayRef<Expr> factors);

/// These round down, and the divisor is positive wherever the result is used.
Expr divide(Pool &pool, Expr dividend, Expr divisor);
Expr remainder(Pool &pool, Expr dividend, Expr divisor);
/// Null unless each term of `dividend` is a multiple of `divisor`.
Expr divideExactly(Pool &pool, Expr dividend, Expr divisor);

/// The terms whose sum is `index`.
SmallVector<Expr> listTerms(Expr index);

/// A term that is one axis times something that has no axes.
struct LinearTerm {
  unsigned axis;
  Expr stride;
};
std::optional<LinearTerm> matchLinearTerm(Pool &pool, Expr term);

/// Whether these can be proved for all positions within the axes' extents.
bool isNonNegative(Pool &pool, Expr index);
bool isWithin(Pool &pool, Expr index, Expr extent);

/// The value of a signed integer as an index.
Expr asIndex(Pool &pool, Expr integer);

/// The index that `expr` gives at the positions `loops`.
Expr evaluateAffine(Pool &pool, mlir::AffineExpr expr, ArrayRef<Expr> loops);

/// The normal form of `op`, or null if it is no index arithmetic.
Expr simplifyIndexArithmetic(Pool &pool, const ExprNode &op);

} // namespace gpuc::fusion

#endif // GPUC_LIB_CONVERSION_LINALGTOTILE_INDICES_H
