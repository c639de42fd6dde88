//===- Outline.h - Huge kernels as functions of bounded size ----*- C++ -*-===//

#ifndef GPUC_LIB_COMPILER_OUTLINE_H
#define GPUC_LIB_COMPILER_OUTLINE_H

#include "llvm/IR/Function.h"

namespace gpuc {

/// Between a kernel's name and a number, this names a stretch of its code.
inline constexpr llvm::StringLiteral kStretchMark = "$";

/// If `kernel` is far larger than an SM's instruction cache, moves stretches of
/// its code into functions of their own. LLVM and ptxas take time quadratic in
/// the size of a function, and linear in their number.
void outlineStretches(llvm::Function &kernel);

} // namespace gpuc

#endif // GPUC_LIB_COMPILER_OUTLINE_H
