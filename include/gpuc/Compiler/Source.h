//===- Source.h - From source text to a module ------------------*- C++ -*-===//

#ifndef GPUC_COMPILER_SOURCE_H
#define GPUC_COMPILER_SOURCE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace llvm {
class SourceMgr;
} // namespace llvm

namespace gpuc {

/// The text that a file holds as UTF-8, UTF-16 or bytecode. An error is a
/// rendered diagnostic about the file `name`.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
decodeSource(llvm::StringRef bytes, llvm::StringRef name);

/// Parses and verifies the main buffer of `sources`, which is from
/// `decodeSource`, and records the names of the functions' arguments. Reports
/// an error and returns null if it cannot.
mlir::OwningOpRef<mlir::ModuleOp> parseSource(llvm::SourceMgr &sources,
                                              mlir::MLIRContext &context);

} // namespace gpuc

#endif // GPUC_COMPILER_SOURCE_H
