//===- Pairs.h - Two CTAs that share their MMAs -----------------*- C++ -*-===//

#ifndef GPUC_DIALECT_PIPE_PAIRS_H
#define GPUC_DIALECT_PIPE_PAIRS_H

#include "gpuc/Dialect/Tile/Tile.h"

namespace gpuc::pipe {

/// On a launch or a dispatch: CTAs 2n and 2n + 1 are a cluster, and the even
/// one issues each `pipe.accumulate` for both. The ring `b` of such an op has
/// half the columns: the first half in the even CTA, and the second in the odd
/// one.
inline constexpr llvm::StringLiteral kPairedAttr = "pipe.paired";

/// Whether `op` is such a launch, or is in one.
inline bool isPaired(mlir::Operation *op) {
  for (; op; op = op->getParentOp())
    if (op->hasAttr(kPairedAttr))
      return true;
  return false;
}

} // namespace gpuc::pipe

#endif // GPUC_DIALECT_PIPE_PAIRS_H
