//===- gpuc-lsp-server.cpp - Serves editors -------------------------------===//

#include "../Programs.h"

#include "gpuc/Compiler/Pipeline.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Support/LLVM.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"

#include <cstdlib>

int gpucInternalLspMain(int argc, char **argv) {
  gpuc::tool::withdrawSubcommands();
  mlir::DialectRegistry registry;
  gpuc::registerDialects(registry);
  return mlir::MlirLspServerMain(argc, argv, registry).succeeded()
             ? EXIT_SUCCESS
             : EXIT_FAILURE;
}
