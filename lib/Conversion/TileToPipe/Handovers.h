//===- Handovers.h - Passing memory from buffer to buffer -------*- C++ -*-===//
//
// Roles run ahead of each other, so a role that fills a buffer has to wait for
// the roles that read what was in the same memory before. A *token*, which is a
// channel without rings, tells it. Every role runs in program order, so one
// token from the last such read of each role is enough.
//
// Tokens keep the launch a program that can run in sequence, which is why its
// roles cannot deadlock.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_HANDOVERS_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_HANDOVERS_H

#include "Lifetimes.h"

namespace gpuc {

struct Handover {
  /// Ops of the two roles.
  mlir::Operation *taker = nullptr, *giver = nullptr;
  /// The taker waits before this op.
  mlir::Operation *waitsAt = nullptr;
  /// The op of the same block after which the giver is done. If it is the later
  /// one, it frees the memory for the block's next run. If null, the giver is
  /// done before the block starts.
  mlir::Operation *doneAfter = nullptr;
};

/// What it takes for the buffers of each pair that `overlap` to take turns.
llvm::SmallVector<Handover>
findHandovers(llvm::ArrayRef<Buffer> buffers,
              llvm::function_ref<bool(unsigned, unsigned)> overlap);

/// Adds a token to a launch whose ops are marked with their roles.
void insertToken(tile::LaunchOp launch, const Handover &handover);

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_HANDOVERS_H
