//===- Linker.h - Gives every name of a kernel its place --------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_LINKER_H
#define GPUC_LIB_EMULATOR_LINKER_H

#include "Program.h"
#include "Syntax.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringMap.h"

namespace gpuc::emulator {

/// The addresses of the module's `.global` and `.const` variables.
using VariableAddresses = llvm::DenseMap<const syntax::Symbol *, uint64_t>;

uint64_t getFunctionAddress(const syntax::Function &function);

/// The bits of a constant as a value of `type`, if it can be one.
std::optional<uint64_t> convertConstant(const syntax::Operand &constant,
                                        Type type);

/// Builds one kernel.
class Linker {
public:
  Linker(const Program &program, const syntax::Module &module,
         const VariableAddresses &variables, Entry &entry, Kernel &kernel)
      : program(program), module(module), addresses(variables), entry(entry),
        kernel(kernel) {}

  void link(const syntax::Function &function);

  const syntax::Module &getModule() const { return module; }
  /// The meaning of a syntax::Operand::Kind::Name.
  Operand resolveName(unsigned scope, const syntax::Operand &name);
  unsigned addBranchTarget(unsigned scope, const syntax::Operand &name);

  void fail(ErrorKind kind, const char *position, const llvm::Twine &message);
  bool failed() const { return static_cast<bool>(kernel.error); }

private:
  void collect(unsigned scope, const syntax::Operand &operand);
  void collectReachable(const syntax::Function &function);
  void layOutParameters(const syntax::Function &function);
  void layOutShared();
  void decodeFunction(const syntax::Function &function);
  void decodeStatement(const syntax::Statement &statement);
  Slot getSlot(const syntax::Symbol &symbol);
  Operand getRegister(const syntax::Symbol &symbol, uint64_t number);
  Operand getVariable(const syntax::Symbol &symbol, const char *position);

  const Program &program;
  const syntax::Module &module;
  /// Also gains the kernel's parameters, shared variables and frame slots.
  VariableAddresses addresses;
  Entry &entry;
  Kernel &kernel;

  llvm::SetVector<const syntax::Symbol *> reachable;
  llvm::DenseMap<std::pair<const syntax::Symbol *, uint64_t>, uint32_t> rows;
  llvm::StringMap<uint32_t> formIndices;
};

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_LINKER_H
