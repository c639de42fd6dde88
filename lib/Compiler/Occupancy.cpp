//===- Occupancy.cpp - Spills for the sake of more CTAs -------------------===//

#include "Occupancy.h"

#include "gpuc/Conversion/Passes.h"
#include "gpuc/Dialect/Pipe/Pipe.h"
#include "gpuc/Target/Registers.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace gpuc;

/// ptxas does not spill more than this by choice.
static constexpr unsigned mostChosenSpillBytes = 1024;

bool gpuc::liftRegisterLimits(ModuleOp lowered, const Machine &machine,
                              const Assembly &assembly) {
  SymbolTable kernels(lowered.lookupSymbol(kKernelModuleName));
  StringRef leastCtas = NVVM::NVVMDialect::getMinctasmAttrName();
  bool hasLifted = false;
  lowered.walk([&](pipe::DispatchOp dispatch) {
    KernelStatistics statistics = assembly.kernels.lookup(dispatch.getKernel());
    Operation *kernel = kernels.lookup(dispatch.getKernel());
    unsigned groups = llvm::divideCeil(dispatch.getThreads(), threadsPerGroup);
    if (!kernel || kernel->hasAttr(leastCtas) || statistics.spillBytes == 0 ||
        statistics.spillBytes > mostChosenSpillBytes ||
        statistics.registers >= entryRegisters(machine, std::max(groups, 1U)))
      return;
    kernel->setAttr(leastCtas, Builder(kernel).getI32IntegerAttr(1));
    hasLifted = true;
  });
  return hasLifted;
}
