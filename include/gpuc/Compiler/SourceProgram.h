//===- SourceProgram.h - Interpret source text ------------------*- C++ -*-===//
//
// Joins the parser, the runtime's argument checks and the interpreter. No pass
// runs, so this works on programs that cannot be compiled. It exposes no MLIR.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_COMPILER_SOURCEPROGRAM_H
#define GPUC_COMPILER_SOURCEPROGRAM_H

#include "gpuc/Interpreter/Interpreter.h"
#include "gpuc/Runtime/Arguments.h"

#include <memory>

namespace gpuc {

/// A run that stopped early, with its rendered diagnostic.
class InterpreterError
    : public llvm::ErrorInfo<InterpreterError, llvm::StringError> {
public:
  InterpreterError(interpreter::Fault fault, const llvm::Twine &message)
      : ErrorInfo(message, llvm::inconvertibleErrorCode()), fault(fault) {}

  interpreter::Fault getFault() const { return fault; }

  static char ID;

private:
  interpreter::Fault fault;
};

class SourceProgram {
public:
  /// An error holds rendered diagnostics, which call the source `name`.
  static llvm::Expected<SourceProgram> parse(llvm::StringRef source,
                                             llvm::StringRef name);
  SourceProgram(SourceProgram &&other) noexcept;
  ~SourceProgram();

  /// The names and arguments of the public functions.
  llvm::ArrayRef<runtime::Function> getFunctions() const;

  /// Checks the arguments as a launch does, and runs one of those functions.
  llvm::Error interpret(const runtime::Function &function,
                        llvm::ArrayRef<runtime::Argument> arguments,
                        const interpreter::Options &options);

private:
  struct State;
  explicit SourceProgram(std::unique_ptr<State> state);

  std::unique_ptr<State> state;
};

} // namespace gpuc

#endif // GPUC_COMPILER_SOURCEPROGRAM_H
