//===- Accumulators.h - MMAs into tensor memory -----------------*- C++ -*-===//
//
// Each chain of MMAs gets a ring in tensor memory, and a channel between the
// stream that issues them and the compute role. docs/blackwell.md shows the
// forms that this takes.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_ACCUMULATORS_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_ACCUMULATORS_H

#include "Transfers.h"

namespace gpuc {

/// Replaces the MMAs of `launch` that run on the tensor cores. Their operands
/// have slots already.
void convertChains(tile::LaunchOp launch, Transfers &transfers);

/// Whether `op` belongs to the stream that issues MMAs.
inline bool isIssuerOp(mlir::Operation *op) {
  return pipe::isInStream(op, pipe::Stream::Mma);
}

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_ACCUMULATORS_H
