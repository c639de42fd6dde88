//===- Session.h - A context that collects its diagnostics ------*- C++ -*-===//

#ifndef GPUC_LIB_COMPILER_SESSION_H
#define GPUC_LIB_COMPILER_SESSION_H

#include "gpuc/Compiler/Pipeline.h"
#include "gpuc/Compiler/Source.h"
#include "gpuc/Dialect/Tile/Tile.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/SourceMgr.h"

namespace gpuc {

class Session {
public:
  Session() {
    mlir::DialectRegistry registry;
    registerDialects(registry);
    context.appendDialectRegistry(registry);
    context.loadDialect<tile::TileDialect>();
    context.printOpOnDiagnostic(false);
  }

  /// Call this once. The module is null after an error.
  mlir::OwningOpRef<mlir::ModuleOp> parse(llvm::StringRef source,
                                          llvm::StringRef name) {
    auto text = decodeSource(source, name);
    if (!text) {
      stream << llvm::toString(text.takeError());
      return nullptr;
    }
    sources.AddNewSourceBuffer(std::move(*text), llvm::SMLoc());
    return parseSource(sources, context);
  }

  /// The text that `parse` made a module of.
  llvm::StringRef getText() const {
    return sources.getMemoryBuffer(sources.getMainFileID())->getBuffer();
  }

  std::string takeDiagnostics() {
    // A zero byte in a name would end the message in C.
    llvm::replace(diagnostics, '\0', '?');
    return llvm::StringRef(std::exchange(diagnostics, "")).rtrim().str();
  }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};

private:
  llvm::SourceMgr sources;
  std::string diagnostics;
  llvm::raw_string_ostream stream{diagnostics};
  mlir::SourceMgrDiagnosticHandler handler{sources, &context, stream};
  /// A missing tool is no fault of any line.
  mlir::ScopedDiagnosticHandler unlocated{
      &context, [this](mlir::Diagnostic &diagnostic) {
        if (!mlir::isa<mlir::UnknownLoc>(diagnostic.getLocation()) ||
            diagnostic.getSeverity() != mlir::DiagnosticSeverity::Error)
          return mlir::failure();
        stream << "error: " << diagnostic << '\n';
        return mlir::success();
      }};
};

} // namespace gpuc

#endif // GPUC_LIB_COMPILER_SESSION_H
