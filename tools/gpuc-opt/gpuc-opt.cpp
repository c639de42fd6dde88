//===- gpuc-opt.cpp - Runs passes by name ---------------------------------===//

#include "../Programs.h"
#include "../gpuc/Files.h"

#include "gpuc/Compiler/Pipeline.h"
#include "gpuc/Compiler/Source.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"

#include <cstdlib>

using namespace gpuc::tool;

/// Files are read and replaced as by `gpuc`. Returns whether the passes
/// succeeded; they print their own errors.
static llvm::Expected<bool> runPasses(llvm::StringRef input,
                                      llvm::StringRef output,
                                      mlir::DialectRegistry &registry,
                                      const mlir::MlirOptMainConfig &config) {
  auto bytes = readFile(input);
  if (!bytes)
    return bytes.takeError();
  auto text = gpuc::decodeSource((*bytes)->getBuffer(), getInputName(input));
  if (!text)
    return text.takeError();
  OutputFiles files;
  llvm::Expected<llvm::raw_ostream &> os = files.open(output);
  if (!os)
    return os.takeError();
  if (mlir::MlirOptMain(*os, std::move(*text), registry, config).failed())
    return false;
  if (llvm::Error error = files.commit())
    return error;
  return true;
}

int gpucInternalOptMain(int argc, char **argv) {
  withdrawSubcommands();
  mlir::DialectRegistry registry;
  gpuc::registerDialects(registry);
  gpuc::registerPasses();
  auto [input, output] = mlir::registerAndParseCLIOptions(
      argc, argv, "gpuc pass driver\n", registry);
  auto config = mlir::MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return mlir::asMainReturnCode(
        mlir::MlirOptMain(argc, argv, input, output, registry));

  llvm::InitLLVM init(argc, argv);
  ignoreFileSizeSignal();
  bool passed = false;
  int status = getExitStatus(
      runPasses(input, output, registry, config).moveInto(passed), "gpuc-opt");
  return passed ? status : EXIT_FAILURE;
}
