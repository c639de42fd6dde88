//===- Emulation.h - Launch in the emulator ---------------------*- C++ -*-===//
//
// This is the library GpucEmulation, so that a program which only launches on
// GPUs need not link the emulator.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_RUNTIME_EMULATION_H
#define GPUC_RUNTIME_EMULATION_H

#include "gpuc/Emulator/Emulator.h"
#include "gpuc/Runtime/Arguments.h"

namespace gpuc::runtime {

/// Parses the PTX that `manifest` carries.
llvm::Expected<emulator::Module> parsePtx(const Manifest &manifest);

/// Calls a function whose kernels are in `ptx`, on arrays in host memory. A
/// kernel may write only the arrays that the function declares written. Faults
/// are `emulator::EmulatorError`s.
llvm::Error emulate(const emulator::Module &ptx, const Function &function,
                    llvm::ArrayRef<Argument> arguments,
                    const emulator::Options &options, uint32_t smLimit = 0);

} // namespace gpuc::runtime

#endif // GPUC_RUNTIME_EMULATION_H
