//===- ThreadCopies.h - Marks on copies by threads --------------*- C++ -*-===//

#ifndef GPUC_DIALECT_PIPE_THREADCOPIES_H
#define GPUC_DIALECT_PIPE_THREADCOPIES_H

#include "gpuc/Dialect/Pipe/Pipe.h"

namespace gpuc::pipe {

/// On a flush that is a reducing store: its `tile::AtomicKindAttr`.
inline constexpr llvm::StringLiteral kReductionAttr = "pipe.reduction";

} // namespace gpuc::pipe

#endif // GPUC_DIALECT_PIPE_THREADCOPIES_H
