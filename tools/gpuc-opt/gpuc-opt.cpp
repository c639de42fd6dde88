//===- gpuc-opt.cpp - Runs passes by name ---------------------------------===//

#include "../Programs.h"

#include "gpuc/Compiler/Pipeline.h"
#include "gpuc/Compiler/Source.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/SourceMgr.h"

/// Standard input and pipes can be read only once, and go unchecked.
static bool isNestedTooDeeply(const std::string &path) {
  if (!llvm::sys::fs::is_regular_file(path))
    return false;
  auto file = llvm::MemoryBuffer::getFile(path);
  std::optional<llvm::SMLoc> place =
      file ? gpuc::findDeepNesting((*file)->getBuffer()) : std::nullopt;
  if (!place)
    return false;
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(std::move(*file), llvm::SMLoc());
  sources.PrintMessage(*place, llvm::SourceMgr::DK_Error,
                       gpuc::kDeepNestingMessage);
  return true;
}

int gpucInternalOptMain(int argc, char **argv) {
  gpuc::tool::withdrawSubcommands();
  mlir::DialectRegistry registry;
  gpuc::registerDialects(registry);
  gpuc::registerPasses();
  auto [input, output] = mlir::registerAndParseCLIOptions(
      argc, argv, "gpuc pass driver\n", registry);
  if (isNestedTooDeeply(input))
    return EXIT_FAILURE;
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, input, output, registry));
}
