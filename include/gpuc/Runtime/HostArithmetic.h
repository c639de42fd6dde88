//===- HostArithmetic.h - Evaluate host values ------------------*- C++ -*-===//

#ifndef GPUC_RUNTIME_HOSTARITHMETIC_H
#define GPUC_RUNTIME_HOSTARITHMETIC_H

#include "gpuc/Runtime/Arguments.h"

namespace gpuc::runtime {

/// A value's bits, or nothing if it depends on a division by zero. Failing only
/// on use lets a check or a select guard a division.
using HostResult = std::optional<uint64_t>;
using HostResults = llvm::SmallVector<HostResult, 128>;

/// The SMs that a call may use.
struct Sms {
  uint32_t count = 1;
  /// Whether the device has more.
  bool areLimited = false;
};

/// One result for each of the function's values. `scratch` has the address of
/// each scratch buffer; if it is empty, what depends on those has no result.
HostResults evaluateHostValues(const BoundCall &call, Sms sms,
                               llvm::ArrayRef<uint64_t> scratch = {});

/// An error at `location` in the source of `function`, which may be empty.
llvm::Error failAt(const Function &function, llvm::StringRef location,
                   llvm::StringRef message);

} // namespace gpuc::runtime

#endif // GPUC_RUNTIME_HOSTARITHMETIC_H
