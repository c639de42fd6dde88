//===- Scratch.h - Shared memory for ops across threads ---------*- C++ -*-===//

#ifndef GPUC_CONVERSION_SCRATCH_H
#define GPUC_CONVERSION_SCRATCH_H

#include <cstdint>

namespace mlir {
class Operation;
} // namespace mlir

namespace gpuc {

/// The shared memory that `op` needs while it runs, if it rearranges or
/// combines tiles in registers; otherwise 0. No op keeps anything there, so all
/// of a role's can share one region.
int64_t getScratchBytes(mlir::Operation *op);

} // namespace gpuc

#endif // GPUC_CONVERSION_SCRATCH_H
