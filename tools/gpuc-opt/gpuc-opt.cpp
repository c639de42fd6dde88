//===- gpuc-opt.cpp - Runs passes by name ---------------------------------===//

#include "gpuc/Compiler/Pipeline.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  gpuc::registerDialects(registry);
  gpuc::registerPasses();
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "gpuc pass driver\n", registry));
}
