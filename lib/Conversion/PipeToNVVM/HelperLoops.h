//===- HelperLoops.h - Loops of roles without tiles -------------*- C++ -*-===//
//
// A role that only moves tiles has few registers and time to spare, so what
// trades registers for speed makes it spill for nothing.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_HELPERLOOPS_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_HELPERLOOPS_H

#include "Kernel.h"

namespace gpuc::lowering {

/// Tells LLVM and ptxas not to unroll `loop`, and without `mayHoist` to leave
/// its invariants in it.
void keepLean(mlir::Operation *loop, bool mayHoist);

/// Does so for such roles, of whose loops only the innermost may hoist, and in
/// other roles for the loops around several loops of MMAs or a large read.
void keepHelperLoopsLean(tile::LaunchOp launch);

/// Has the tightest roles, once lowered, address shared memory from a register
/// of their warp. ptxas would compute that base in one of the thread's own.
void shareBaseInWarp(pipe::RoleOp role, const Kernel &kernel);

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_HELPERLOOPS_H
