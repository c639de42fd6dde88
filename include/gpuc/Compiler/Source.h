//===- Source.h - From source text to a module ------------------*- C++ -*-===//

#ifndef GPUC_COMPILER_SOURCE_H
#define GPUC_COMPILER_SOURCE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace llvm {
class SourceMgr;
} // namespace llvm

namespace gpuc {

/// MLIR's parser and printer recurse without a limit. This is the first place
/// at which `text` is nested too deeply for them, if there is one.
std::optional<llvm::SMLoc> findDeepNesting(llvm::StringRef text);
inline constexpr llvm::StringLiteral kDeepNestingMessage =
    "the text is nested too deeply";

/// Parses and verifies the main buffer of `sources`, and records the names of
/// the functions' arguments. Reports an error and returns null if it cannot.
mlir::OwningOpRef<mlir::ModuleOp> parseSource(llvm::SourceMgr &sources,
                                              mlir::MLIRContext &context);

} // namespace gpuc

#endif // GPUC_COMPILER_SOURCE_H
