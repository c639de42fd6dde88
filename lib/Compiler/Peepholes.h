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

/// LLVM regroups an op that allows it with operands that do not, such as the
/// scaling by 2^126 that decodes a 4-bit float, and so makes infinities. The
/// passes on tiles have used the flag by now. This runs before LLVM's passes.
void dropReassociation(llvm::Function &function);

/// The backend converts a signed i1 to bf16 as if it were unsigned. Must run
/// after the optimiser, which makes such conversions out of wider ones.
void avoidSignedBits(llvm::Function &function);

} // namespace gpuc

#endif // GPUC_LIB_COMPILER_PEEPHOLES_H
