//===- Occupancy.h - Spills for the sake of more CTAs -----------*- C++ -*-===//
//
// Unless a kernel says that one CTA on an SM will do, ptxas chooses how many
// should fit. That serves light kernels well, except where it spills a few
// registers to fit one more.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_COMPILER_OCCUPANCY_H
#define GPUC_LIB_COMPILER_OCCUPANCY_H

#include "Ptxas.h"
#include "gpuc/Target/Machine.h"

#include "mlir/IR/BuiltinOps.h"

namespace gpuc {

/// Gives all its registers to each kernel of a lowered module that spilt
/// without using them. Returns whether there was one, so that code has to be
/// generated again.
bool liftRegisterLimits(mlir::ModuleOp lowered, const Machine &machine,
                        const Assembly &assembly);

} // namespace gpuc

#endif // GPUC_LIB_COMPILER_OCCUPANCY_H
