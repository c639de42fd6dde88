//===- Interpreter.h - Run source programs ----------------------*- C++ -*-===//
//
// The reference semantics of the source language. It runs the program as it was
// written, before any pass, and shares nothing with the lowering that it
// judges.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_INTERPRETER_INTERPRETER_H
#define GPUC_INTERPRETER_INTERPRETER_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/raw_ostream.h"

#include <functional>
#include <optional>

namespace mlir::func {
class FuncOp;
} // namespace mlir::func

namespace gpuc::interpreter {

/// A scalar's bits, or the address of an array's first element.
struct Argument {
  uint64_t bits = 0;
  llvm::ArrayRef<int64_t> shape;
  /// In elements.
  llvm::ArrayRef<int64_t> strides;
};

inline constexpr uint64_t kDefaultMaxSteps = uint64_t{1} << 24;

struct Options {
  /// The most loop trips and calls in one iteration of a launch.
  uint64_t maxSteps = kDefaultMaxSteps;
  /// Polled every few milliseconds; returning true stops the run.
  std::function<bool()> interrupted;
  /// Where `tile.print` writes.
  llvm::raw_ostream *output = &llvm::outs();
};

/// Why a run stopped early.
enum class Fault : uint8_t {
  /// An op or a type has no meaning here.
  Unsupported,
  /// Host code failed an assertion or did something undefined.
  Host,
  /// A view or a block lies outside its parent, or memory is uninitialised.
  Access,
  /// A launch failed an assertion, or did arithmetic that is undefined.
  Trap,
  StepLimit,
  Interrupted,
};

/// Runs a verified function on arguments that fit its signature. A fault comes
/// with a diagnostic at the op that caused it.
std::optional<Fault> interpret(mlir::func::FuncOp function,
                               llvm::ArrayRef<Argument> arguments,
                               const Options &options);

} // namespace gpuc::interpreter

#endif // GPUC_INTERPRETER_INTERPRETER_H
