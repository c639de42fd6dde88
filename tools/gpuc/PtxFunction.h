//===- PtxFunction.h - Call PTX that has no manifest ------------*- C++ -*-===//
//
// For a .ptx file, the command line says what a manifest would. Turning that
// into a function lets the runtime launch it as it does any other.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_TOOLS_GPUC_PTXFUNCTION_H
#define GPUC_TOOLS_GPUC_PTXFUNCTION_H

#include "Operands.h"

#include "gpuc/Emulator/Emulator.h"

namespace gpuc::tool {

/// Fails if one of the options that describe a PTX launch was given.
llvm::Error refusePtxOptions();

/// A function that launches `entry` once, on the operands `texts`, which are
/// added to `operands`.
llvm::Expected<runtime::Function>
buildPtxFunction(const emulator::Entry &entry,
                 llvm::ArrayRef<std::string> texts, Operands &operands);

} // namespace gpuc::tool

#endif // GPUC_TOOLS_GPUC_PTXFUNCTION_H
