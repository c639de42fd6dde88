//===- Compiler.cpp - From source text to a cubin -------------------------===//

#include "gpuc/Compiler/Compiler.h"

#include "Codegen.h"
#include "HostCode.h"
#include "Libdevice.h"
#include "Occupancy.h"
#include "RegisterFeedback.h"
#include "Report.h"
#include "Session.h"
#include "gpuc/Compiler/Pipeline.h"
#include "gpuc/Conversion/Passes.h"
#include "gpuc/Dialect/Tile/Tile.h"

#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace gpuc;

static FailureOr<runtime::Manifest> describe(ModuleOp module,
                                             const CompileRequest &request) {
  runtime::Manifest manifest;
  manifest.producer = "gpuc " GPUC_VERSION;
  manifest.target = request.options.target;
  manifest.source = llvm::json::fixUTF8(request.source);
  manifest.sourceName = llvm::json::fixUTF8(request.sourceName);
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function.isPublic())
      continue;
    FailureOr<runtime::Function> translated = translateHostCode(function);
    if (failed(translated))
      return failure();
    manifest.functions.push_back(std::move(*translated));
  }
  if (llvm::Error error = runtime::verify(manifest))
    return emitError(module.getLoc(), llvm::toString(std::move(error)));
  return manifest;
}

static FailureOr<Assembly> runPtxas(ModuleOp module, const Machine &machine,
                                    StringRef ptx,
                                    const CompileRequest &request) {
  llvm::Expected<std::string> ptxas =
      findPtxas(request.ptxas, request.fallbackPtxas);
  llvm::Expected<Assembly> assembly =
      ptxas ? assemble(*ptxas, ptx, machine.name) : ptxas.takeError();
  if (!assembly) {
    MLIRContext *context = module.getContext();
    llvm::handleAllErrors(
        assembly.takeError(),
        [&](const RejectedText &error) {
          auto place = FileLineColLoc::get(context, request.sourceName,
                                           error.line, error.column);
          // The op may name another file, as that of a Python kernel does.
          module.walk([&](Operation *op) {
            if (auto own = op->getLoc()->findInstanceOf<FileLineColLoc>();
                own && own.getLine() == error.line &&
                own.getColumn() == error.column)
              place = own;
          });
          emitError(place, error.message());
        },
        [&](const llvm::ErrorInfoBase &error) {
          emitError(UnknownLoc::get(context), error.message());
        });
    return failure();
  }
  return std::move(*assembly);
}

static CompileResult print(ModuleOp module, OpPrintingFlags flags = {}) {
  CompileResult result;
  llvm::raw_string_ostream os(result.output);
  module.print(os, flags);
  return result;
}

/// For people to edit: arguments keep the names that they had in the source.
static CompileResult printSource(ModuleOp module) {
  for (auto function : module.getOps<func::FuncOp>())
    for (BlockArgument argument : function.getArguments())
      if (auto name = dyn_cast_if_present<StringAttr>(
              function.removeArgAttr(argument.getArgNumber(), tile::kNameAttr)))
        argument.setLoc(NameLoc::get(name, argument.getLoc()));
  return print(module, OpPrintingFlags().printNameLocAsPrefix());
}

/// Fails without an error if `feedback` has seen a better attempt.
static FailureOr<CompileResult> compileModule(ModuleOp module,
                                              const CompileRequest &request,
                                              RegisterFeedback &feedback) {
  PassManager pm(module.getContext());
  addLayoutStage(pm, request.options);
  addScheduleStage(pm, request.options);
  if (request.reportLayouts)
    pm.addPass(createReportLayouts());
  if (request.emit != Emit::Pipe)
    addLoweringStage(pm, request.options);
  if (failed(pm.run(module)))
    return failure();
  if (request.emit == Emit::Pipe)
    return print(module);

  CompileResult result;

  FailureOr<runtime::Manifest> manifest = describe(module, request);
  if (failed(manifest))
    return failure();
  const Machine &machine = *tile::getMachine(module);
  auto generate = [&] {
    return generateCode(
        module.lookupSymbol<ModuleOp>(kKernelModuleName), machine,
        request.emit == Emit::LLVM ? CodeLevel::LLVM : CodeLevel::PTX,
        [&] { return findLibdevice(request.ptxas, request.fallbackPtxas); });
  };
  FailureOr<std::string> code = generate();
  if (failed(code))
    return failure();
  result.output = *code;
  if (request.emit == Emit::LLVM)
    return result;

  FailureOr<Assembly> assembly = Assembly();
  if (request.emit == Emit::Cubin) {
    assembly = runPtxas(module, machine, *code, request);
    if (succeeded(assembly) && liftRegisterLimits(module, machine, *assembly)) {
      code = generate();
      if (failed(code))
        return failure();
      assembly = runPtxas(module, machine, *code, request);
    }
    if (failed(assembly) || failed(checkAssembly(module, *assembly)) ||
        !feedback.learn(module, *assembly))
      return failure();
    result.output = assembly->cubin;
    manifest->cubinSha256 = runtime::hashCubin(assembly->cubin);
  }
  manifest->ptx = std::move(*code);
  manifest->report = makeReport(module, *assembly);
  result.manifest = runtime::toJSON(*manifest);
  return result;
}

/// Only the diagnostics of the attempt that counts are reported.
static FailureOr<CompileResult>
compileWithFeedback(ModuleOp source, const CompileRequest &request) {
  // Feedback is about launches, so they are formed once, before it.
  PassManager fusion(source.getContext());
  addFusionStage(fusion, request.options, /*report=*/request.emit > Emit::Pipe);
  if (failed(fusion.run(source)))
    return failure();
  if (request.emit == Emit::Tile)
    return printSource(source);

  RegisterFeedback feedback;
  FailureOr<CompileResult> best;
  std::vector<Diagnostic> kept;
  do {
    std::vector<Diagnostic> diagnostics;
    ScopedDiagnosticHandler hold(source.getContext(),
                                 [&](Diagnostic &diagnostic) {
                                   diagnostics.push_back(std::move(diagnostic));
                                 });
    OwningOpRef<ModuleOp> module = source.clone();
    feedback.apply(*module);
    FailureOr<CompileResult> result = compileModule(*module, request, feedback);
    if (failed(result) && succeeded(best))
      break;
    best = std::move(result);
    kept = std::move(diagnostics);
  } while (feedback.wantsRetry());
  for (Diagnostic &diagnostic : kept)
    source.getContext()->getDiagEngine().emit(std::move(diagnostic));
  return best;
}

llvm::Expected<CompileResult> gpuc::compile(const CompileRequest &request) {
  Session session;
  OwningOpRef<ModuleOp> module =
      session.parse(request.source, request.sourceName);
  FailureOr<CompileResult> result;
  if (module) {
    CompileRequest decoded = request;
    decoded.source = session.getText();
    result = compileWithFeedback(*module, decoded);
  }
  std::string diagnostics = session.takeDiagnostics();
  if (failed(result))
    return llvm::createStringError(diagnostics);
  result->warnings = diagnostics.empty() ? "" : diagnostics + "\n";
  return std::move(*result);
}
