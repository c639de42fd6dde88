//===- MatrixMove.h - What ldmatrix and stmatrix share ----------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_INSTRUCTIONS_MATRIXMOVE_H
#define GPUC_LIB_EMULATOR_INSTRUCTIONS_MATRIXMOVE_H

#include "Context.h"
#include "Memory.h"

#include "llvm/ADT/SmallVector.h"

namespace gpuc::emulator {

using MatrixRows = llvm::SmallVector<Place, kWarpSize>;

/// Lane i gives the address of row i, counting through all the matrices. There
/// are eight rows of 16 bytes for each register, or none after a failure.
MatrixRows locateMatrixRows(Context &c, Space space, const Operand &address,
                            unsigned numRegisters);

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_INSTRUCTIONS_MATRIXMOVE_H
