//===- Estimate.h - Model the time of a call --------------------*- C++ -*-===//
//
// The solver gives the cycles of a loop's trip, and the source's scalar code
// tells how many trips and points some arguments make. The estimate serves to
// rank versions of one program, and predicts no absolute time.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_COMPILER_ESTIMATE_H
#define GPUC_COMPILER_ESTIMATE_H

#include "gpuc/Runtime/Arguments.h"

namespace gpuc {

/// The cycles of a call of `function`, which belongs to `manifest`. Of an array
/// only the shape counts, so it may be anywhere. A host assertion that is sure
/// to fail is an error.
llvm::Expected<double>
estimateCycles(const runtime::Manifest &manifest,
               const runtime::Function &function,
               llvm::ArrayRef<runtime::Argument> arguments, unsigned smCount);

} // namespace gpuc

#endif // GPUC_COMPILER_ESTIMATE_H
