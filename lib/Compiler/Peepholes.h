//===- Peepholes.h - What LLVM does badly for PTX ---------------*- C++ -*-===//

#ifndef GPUC_LIB_COMPILER_PEEPHOLES_H
#define GPUC_LIB_COMPILER_PEEPHOLES_H

namespace llvm {
class Function;
} // namespace llvm

namespace gpuc {

/// Moves bytes two at a time where they stay neighbours, as between memory and
/// the conversions of fp8. The backend would split and join every pair. Must
/// run before the optimiser.
void keepBytePairs(llvm::Function &function);

/// The backend converts a signed i1 to bf16 as if it were unsigned. Must run
/// after the optimiser, which makes such conversions out of wider ones.
void avoidSignedBits(llvm::Function &function);

} // namespace gpuc

#endif // GPUC_LIB_COMPILER_PEEPHOLES_H
