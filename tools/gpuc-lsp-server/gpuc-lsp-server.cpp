//===- gpuc-lsp-server.cpp - Serves editors -------------------------------===//

#include "../Programs.h"

#include "gpuc/Compiler/Pipeline.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Support/LLVM.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"
#include "llvm/Support/thread.h"

#include <cstdlib>

int gpucInternalLspMain(int argc, char **argv) {
  gpuc::tool::withdrawSubcommands();
  mlir::DialectRegistry registry;
  gpuc::registerDialects(registry);

  // MLIR's parser recurses, and the server gives it any text unchecked.
  constexpr std::optional<unsigned> stackBytes = 1U << 30;
  bool succeeded = false;
  llvm::thread(stackBytes, [&] {
    succeeded = mlir::MlirLspServerMain(argc, argv, registry).succeeded();
  }).join();
  return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
