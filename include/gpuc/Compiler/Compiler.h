//===- Compiler.h - From source text to a cubin -----------------*- C++ -*-===//
//
// The entry point that the `gpuc` tool and the C API share. It exposes no MLIR.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_COMPILER_COMPILER_H
#define GPUC_COMPILER_COMPILER_H

#include "gpuc/Compiler/Options.h"

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <string>

namespace gpuc {

/// The level at which compilation stops.
enum class Emit : uint8_t { Tile, Pipe, LLVM, PTX, Cubin };

struct CompileRequest {
  llvm::StringRef source;
  /// The file name that diagnostics give for `source`.
  llvm::StringRef sourceName = "<source>";
  CompileOptions options;
  Emit emit = Emit::Cubin;
  /// The ptxas to run. If empty, it is searched for (see docs/cli.md).
  std::string ptxas;
  /// A ptxas to run if the search finds none.
  std::string fallbackPtxas;
  /// Whether the report lists the layout of every tile, which makes it large.
  bool reportLayouts = false;
};

struct CompileResult {
  /// The program at the requested level; for `Emit::Cubin`, the cubin's bytes.
  std::string output;
  /// The manifest as JSON, with the PTX, the source and the report in it.
  /// Set for `Emit::PTX` too, where it names no cubin and can only be emulated.
  std::string manifest;
  /// Rendered warnings, one or more lines each.
  std::string warnings;
};

/// Compiles a module. An error holds rendered diagnostics, starting with
/// `file:line:col: error: `. Several threads may compile at once.
llvm::Expected<CompileResult> compile(const CompileRequest &request);

} // namespace gpuc

#endif // GPUC_COMPILER_COMPILER_H
