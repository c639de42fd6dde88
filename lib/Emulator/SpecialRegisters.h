//===- SpecialRegisters.h - %tid and its kin --------------------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_SPECIALREGISTERS_H
#define GPUC_LIB_EMULATOR_SPECIALREGISTERS_H

#include "Instruction.h"

#include "llvm/ADT/StringRef.h"

#include <optional>

namespace gpuc::emulator {

struct Warp;

/// The Operand::index of `name.component`, or of `name` alone.
std::optional<uint32_t> findSpecialRegister(llvm::StringRef name,
                                            llvm::StringRef component);
Lanes<uint64_t> readSpecialRegister(const Warp &warp, uint32_t index);

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_SPECIALREGISTERS_H
