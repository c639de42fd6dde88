//===- Recurrence.h - What the body of a reduction does ---------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_LINALGTOTILE_RECURRENCE_H
#define GPUC_LIB_CONVERSION_LINALGTOTILE_RECURRENCE_H

#include "Expr.h"

namespace gpuc::fusion {

/// A reduction as the source has it: at each position along `bound`, in order,
/// the `carried` values are replaced by the `updates`.
struct Recurrence {
  AxisSet bound = 0;
  /// How many positions come before this one.
  Expr position = nullptr;
  SmallVector<Expr> initial, carried, updates;
};

/// The last value of state `number`, in the form that leaves the most freedom:
/// a `Dot`, a `Reduce`, a `Choice`, or else a `Fold`. The latter is null unless
/// `mayFold` is set.
Expr solve(Pool &pool, const Recurrence &recurrence, unsigned number,
           bool mayFold);

mlir::OperationName getCombiningOp(tile::CombiningKind kind, mlir::Type type);
Expr getIdentity(Pool &pool, tile::CombiningKind kind, mlir::Type type);
bool isMaximum(tile::CombiningKind kind);
bool isMinimum(tile::CombiningKind kind);

/// The payload with which a `Choice` starts, and which loses every tie.
Expr getNoPayload(Pool &pool, Expr choice);

} // namespace gpuc::fusion

#endif // GPUC_LIB_CONVERSION_LINALGTOTILE_RECURRENCE_H
