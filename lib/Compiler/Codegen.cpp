//===- Codegen.cpp - From NVVM to PTX -------------------------------------===//

#include "Codegen.h"

#include "Libdevice.h"
#include "Simplify.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/Transforms/Passes.h"
#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

using namespace mlir;
using namespace gpuc;

static void initializeBackend() {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  // 32-bit shared addresses have no switch but this global one. Our copy of
  // LLVM is hidden, so nobody else sees it change.
  static_cast<llvm::cl::opt<bool> *>(
      llvm::cl::getRegisteredOptions()["nvptx-short-ptr"])
      ->setValue(true);
  // Otherwise libdevice approximates the square roots in its functions.
  llvm::cl::getRegisteredOptions()["nvvm-reflect-add"]->addOccurrence(
      0, "nvvm-reflect-add", "__CUDA_PREC_SQRT=1");
}

static std::unique_ptr<llvm::TargetMachine>
createBackend(const Machine &machine) {
  static std::once_flag initialized;
  std::call_once(initialized, initializeBackend);
  llvm::Triple triple("nvptx64-nvidia-cuda");
  std::string error;
  const llvm::Target *target =
      llvm::TargetRegistry::lookupTarget(triple, error);
  assert(target && "NVPTX is linked in");
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Fast;
  return std::unique_ptr<llvm::TargetMachine>(target->createTargetMachine(
      triple, machine.name, "+ptx" + std::to_string(machine.ptxVersion),
      options, std::nullopt));
}

/// LLVM's own handler would end the process.
static void recordError(const llvm::DiagnosticInfo *info, void *errors) {
  if (info->getSeverity() != llvm::DS_Error)
    return;
  llvm::raw_string_ostream os(*static_cast<std::string *>(errors));
  llvm::DiagnosticPrinterRawOStream printer(os);
  info->print(printer);
}

/// A function is declared at the place of its first call.
static std::optional<Location> findLibdeviceUser(ModuleOp kernels) {
  std::optional<Location> user;
  for (auto function : kernels.getOps<LLVM::LLVMFuncOp>())
    if (isInLibdevice(function.getName()))
      user = function.getLoc();
  return user;
}

/// A string in PTX ends at the first quote, even one that LLVM has escaped.
static void dropQuotesFromFileNames(ModuleOp kernels) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([](FileLineColRange place) -> Attribute {
    std::string file = place.getFilename().str();
    if (!llvm::is_contained(file, '"'))
      return place;
    llvm::replace(file, '"', '\'');
    return FileLineColLoc::get(place.getContext(), file, place.getStartLine(),
                               place.getStartColumn());
  });
  replacer.recursivelyReplaceElementsIn(kernels, /*replaceAttrs=*/false,
                                        /*replaceLocs=*/true);
}

FailureOr<std::string>
gpuc::generateCode(ModuleOp kernels, const Machine &machine, CodeLevel level,
                   function_ref<llvm::Expected<std::string>()> findLibdevice) {
  // The line table names where an op is written, not who called that. The pass
  // below also takes every op with a call site to be inside a function.
  kernels.walk([](Operation *op) {
    if (op->getLoc()->findInstanceOf<CallSiteLoc>()) {
      LocationAttr place = op->getLoc()->findInstanceOf<FileLineColLoc>();
      op->setLoc(place ? place : UnknownLoc::get(op->getContext()));
    }
  });
  dropQuotesFromFileNames(kernels);
  PassManager pm(kernels.getContext());
  pm.enableVerifier(false);
  pm.addPass(LLVM::createDIScopeForLLVMFuncOpPass(
      {LLVM::DIEmissionKind::DebugDirectivesOnly}));
  if (failed(pm.run(kernels)))
    return failure();

  std::string errors;
  llvm::LLVMContext context;
  context.setDiagnosticHandlerCallBack(recordError, &errors);
  std::unique_ptr<llvm::Module> module =
      translateModuleToLLVMIR(kernels, context, "gpuc");
  if (!module)
    return failure();
  std::unique_ptr<llvm::TargetMachine> backend = createBackend(machine);
  module->setTargetTriple(backend->getTargetTriple());
  module->setDataLayout(backend->createDataLayout());
  if (std::optional<Location> user = findLibdeviceUser(kernels)) {
    llvm::Expected<std::string> path = findLibdevice();
    if (llvm::Error error =
            path ? linkLibdevice(*module, *path) : path.takeError())
      return emitError(*user, llvm::toString(std::move(error)));
  }
  simplify(*module, *backend);

  SmallString<0> text;
  llvm::raw_svector_ostream os(text);
  if (level == CodeLevel::LLVM) {
    os << *module;
  } else {
    llvm::legacy::PassManager passes;
    backend->addPassesToEmitFile(passes, os, nullptr,
                                 llvm::CodeGenFileType::AssemblyFile);
    passes.run(*module);
  }
  if (!errors.empty())
    return emitError(kernels.getLoc()) << "cannot generate PTX: " << errors;
  return std::string(text);
}
