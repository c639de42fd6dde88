//===- RegisterFeedback.h - What ptxas says about the model -----*- C++ -*-===//
//
// The scheduler counts the registers of tiles and guesses the rest. If ptxas
// then spills, or serialises MMAs for want of registers, the launch is solved
// again with fewer than its schedule took.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_COMPILER_REGISTERFEEDBACK_H
#define GPUC_LIB_COMPILER_REGISTERFEEDBACK_H

#include "Ptxas.h"

#include "mlir/IR/BuiltinOps.h"

namespace gpuc {

class RegisterFeedback {
public:
  /// Takes in how a lowered module assembled. Returns whether that is the best
  /// so far, and if so, adds to its report what has been learnt.
  bool learn(mlir::ModuleOp lowered, const Assembly &assembly);
  /// Whether another attempt may do better.
  bool wantsRetry() const { return retries; }
  /// Marks the launches of a source module for the next attempt.
  void apply(mlir::ModuleOp source) const;

private:
  struct Kernel {
    /// Where its `scf.forall` is, and whether it is the general variant.
    mlir::Location location;
    bool isGeneral = false;
    /// In bytes of spills. Serialised MMAs count as many.
    int64_t harm = 0;
    /// Of its loops, together.
    int64_t interval = 0;
    int64_t withheld = 0;
    /// What the next attempt withholds on top of that.
    int64_t step = 0;
    llvm::SmallVector<mlir::Attribute> history;
  };

  llvm::SmallVector<Kernel, 0> kernels;
  unsigned attempts = 0;
  bool retries = false;
};

} // namespace gpuc

#endif // GPUC_LIB_COMPILER_REGISTERFEEDBACK_H
