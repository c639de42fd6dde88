//===- ChooseSplits.h - The split with the best schedule --------*- C++ -*-===//

#ifndef GPUC_LIB_COMPILER_CHOOSESPLITS_H
#define GPUC_LIB_COMPILER_CHOOSESPLITS_H

#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

namespace gpuc {

/// A pass that pins the split of each launch on the tensor cores. It tries
/// those that could win: `addTrial` takes a function from there to its
/// schedule.
std::unique_ptr<mlir::Pass>
createChooseSplits(std::function<void(mlir::OpPassManager &)> addTrial);

} // namespace gpuc

#endif // GPUC_LIB_COMPILER_CHOOSESPLITS_H
