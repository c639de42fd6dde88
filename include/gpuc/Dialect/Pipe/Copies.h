//===- Copies.h - Marks on copies -------------------------------*- C++ -*-===//

#ifndef GPUC_DIALECT_PIPE_COPIES_H
#define GPUC_DIALECT_PIPE_COPIES_H

#include "llvm/ADT/StringRef.h"

namespace gpuc::pipe {

/// On a flush that is a reducing store: its `tile::AtomicKindAttr`.
inline constexpr llvm::StringLiteral kReductionAttr = "pipe.reduction";
/// On a `copy_out`: that threads may have read what it overwrites.
inline constexpr llvm::StringLiteral kAfterReadsAttr = "pipe.after_reads";

} // namespace gpuc::pipe

#endif // GPUC_DIALECT_PIPE_COPIES_H
