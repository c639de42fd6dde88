//===- SystemCall.h - vprintf and __assertfail ------------------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_INSTRUCTIONS_SYSTEMCALL_H
#define GPUC_LIB_EMULATOR_INSTRUCTIONS_SYSTEMCALL_H

#include "Memory.h"

namespace gpuc::emulator {

/// A function that the driver provides, run for the site's one lane.
struct SystemCall {
  llvm::StringLiteral name;
  unsigned numArguments;
  uint64_t (*run)(const Site &site, llvm::ArrayRef<uint64_t> arguments);
};

/// Returns null if the emulator has no such function.
const SystemCall *findSystemCall(llvm::StringRef name);

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_INSTRUCTIONS_SYSTEMCALL_H
