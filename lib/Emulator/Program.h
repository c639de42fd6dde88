//===- Program.h - A decoded module -----------------------------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_PROGRAM_H
#define GPUC_LIB_EMULATOR_PROGRAM_H

#include "Address.h"
#include "Instruction.h"
#include "Source.h"

namespace gpuc::emulator {

/// Where a call keeps an argument or a result: a register, a constant, or
/// `bytes` bytes at an Operand::Kind::FrameOffset.
struct Slot {
  Operand operand;
  uint32_t bytes = 0;
};

struct CallSite {
  /// The address of the function.
  Operand callee;
  /// Its name, if it has no body in the module.
  std::string external;
  std::vector<Slot> results;
  std::vector<Slot> arguments;
};

struct Function {
  uint64_t address = 0;
  uint32_t firstPc = 0;
  uint32_t frameBytes = 0;
  uint32_t frameAlignment = 16;
  /// The rows of the register file that hold its registers.
  uint32_t firstRow = 0;
  uint32_t endRow = 0;
  std::vector<Slot> results;
  std::vector<Slot> parameters;
};

struct Location {
  const char *position = nullptr;
  /// From `.loc`. `file` indexes Program::files; line 0 means unknown.
  uint32_t file = 0;
  uint32_t line = 0;
  uint32_t column = 0;
};

/// Race reports keep an instruction's index in this many bits.
inline constexpr unsigned kPcBits = 22;

/// An entry and every function that it can reach, as one array of instructions.
struct Kernel {
  /// Whether it has `setmaxnreg`, for which ptxas takes all that its bounds
  /// allow.
  bool dividesRegisters() const;

  /// Set if the kernel holds something that the emulator cannot run.
  FirstError error;
  std::vector<Instruction> instructions;
  std::vector<Location> locations;
  std::vector<std::string> forms;
  std::vector<llvm::SmallVector<uint32_t, 1>> branchTargets;
  /// The entry is first.
  std::vector<Function> functions;
  /// For each row of the register file, whether it holds a predicate.
  std::vector<bool> predicateRows;

  /// Where dynamic shared memory begins, after the static variables.
  uint32_t dynamicSharedOffset = 0;
  uint32_t sharedAlignment = 1;

  std::optional<Dim3> maxBlock;
  /// These three are 0 if absent.
  uint32_t maxRegisters = 0;
  uint32_t minCtasPerSm = 0;
  uint32_t maxClusterRank = 0;
};

/// A `.global` or `.const` variable.
struct Variable {
  Space space = Space::Global;
  uint64_t address = 0;
  uint64_t bytes = 0;

  struct Scalar {
    uint64_t offset;
    uint64_t bits;
  };
  /// The rest of the variable is zero.
  std::vector<Scalar> initialValues;
  unsigned scalarBytes = 1;
};

struct Program {
  Source source;
  std::string target;
  std::vector<std::string> files;
  /// In ascending order of address within each space.
  std::vector<Variable> variables;
  /// These two correspond.
  std::vector<Entry> entries;
  std::vector<Kernel> kernels;
};

/// Parses and decodes `program.source`.
llvm::Error buildProgram(Program &program);

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_PROGRAM_H
