//===- HostArithmetic.h - Evaluate host values ------------------*- C++ -*-===//

#ifndef GPUC_RUNTIME_HOSTARITHMETIC_H
#define GPUC_RUNTIME_HOSTARITHMETIC_H

#include "gpuc/Runtime/Arguments.h"

namespace gpuc::runtime {

/// A value's bits, or nothing if it depends on a division by zero. Failing only
/// on use lets a check or a select guard a division.
using HostResult = std::optional<uint64_t>;
using HostResults = llvm::SmallVector<HostResult, 128>;

/// One result for each of the function's values.
HostResults evaluateHostValues(const BoundCall &call, uint32_t smCount);

} // namespace gpuc::runtime

#endif // GPUC_RUNTIME_HOSTARITHMETIC_H
