//===- Compiler.cpp - From source text to a cubin -------------------------===//

#include "gpuc/Compiler/Compiler.h"

#include "Codegen.h"
#include "HostCode.h"
#include "Report.h"
#include "gpuc/Compiler/Pipeline.h"
#include "gpuc/Conversion/Passes.h"
#include "gpuc/Dialect/Tile/Tile.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/AsmParser/AsmParserState.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using namespace gpuc;

/// MLIR forgets the names of values, and messages about arguments need them.
static void recordArgumentNames(ModuleOp module, const AsmParserState &state) {
  for (auto function : module.getOps<func::FuncOp>()) {
    const auto *entry =
        function.empty() ? nullptr : state.getBlockDef(&function.front());
    if (!entry)
      continue;
    for (auto [index, argument] : llvm::enumerate(entry->arguments)) {
      if (!argument.loc.isValid() ||
          function.getArgAttr(index, tile::kNameAttr))
        continue;
      const char *start = argument.loc.Start.getPointer() + 1; // Past the '%'.
      StringRef name(start, argument.loc.End.getPointer() - start);
      function.setArgAttr(index, tile::kNameAttr,
                          StringAttr::get(module.getContext(), name));
    }
  }
}

static OwningOpRef<ModuleOp> parse(llvm::SourceMgr &sources, StringRef name,
                                   MLIRContext &context) {
  Block block;
  AsmParserState state;
  if (failed(
          parseAsmSourceFile(sources, &block, ParserConfig(&context), &state)))
    return nullptr;
  auto module = detail::constructContainerOpForParserIfNecessary<ModuleOp>(
      &block, &context, FileLineColLoc::get(&context, name, 1, 1));
  if (!module)
    return nullptr;

  for (Operation &op : *module->getBody()) {
    auto nested = dyn_cast<ModuleOp>(op);
    if (!isa<func::FuncOp>(op) &&
        !(nested && nested.getName() == kKernelModuleName)) {
      emitError(op.getLoc()) << "expected 'func.func' at the top level, not '"
                             << op.getName() << "'";
      return nullptr;
    }
  }
  if (llvm::none_of(module->getOps<func::FuncOp>(),
                    [](func::FuncOp f) { return f.isPublic(); })) {
    emitError(module->getLoc(), "the source has no public function");
    return nullptr;
  }
  recordArgumentNames(*module, state);
  return module;
}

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
  if (!assembly)
    return emitError(UnknownLoc::get(module.getContext()),
                     llvm::toString(assembly.takeError()));
  if (failed(checkAssembly(module, machine, *assembly)))
    return failure();
  return std::move(*assembly);
}

static FailureOr<CompileResult> compileModule(ModuleOp module,
                                              const CompileRequest &request) {
  PassManager pm(module.getContext());
  addLayoutStage(pm, request.options);
  addScheduleStage(pm, request.options);
  if (request.emit != Emit::Pipe)
    addLoweringStage(pm, request.options);
  if (failed(pm.run(module)))
    return failure();
  CompileResult result;
  if (request.emit == Emit::Pipe) {
    llvm::raw_string_ostream os(result.output);
    module.print(os);
    return result;
  }

  FailureOr<runtime::Manifest> manifest = describe(module, request);
  if (failed(manifest))
    return failure();
  const Machine &machine = *tile::getMachine(module);
  FailureOr<std::string> code = generateCode(
      module.lookupSymbol<ModuleOp>(kKernelModuleName), machine,
      request.emit == Emit::LLVM ? CodeLevel::LLVM : CodeLevel::PTX);
  if (failed(code))
    return failure();
  result.output = *code;
  if (request.emit == Emit::LLVM)
    return result;

  FailureOr<Assembly> assembly = Assembly();
  if (request.emit == Emit::Cubin) {
    assembly = runPtxas(module, machine, *code, request);
    if (failed(assembly))
      return failure();
    result.output = assembly->cubin;
    manifest->cubinSha256 = runtime::hashCubin(assembly->cubin);
  }
  manifest->ptx = std::move(*code);
  manifest->report = makeReport(module, *assembly);
  result.manifest = runtime::toJSON(*manifest);
  return result;
}

llvm::Expected<CompileResult> gpuc::compile(const CompileRequest &request) {
  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.loadDialect<tile::TileDialect>();
  context.printOpOnDiagnostic(false);

  StringRef text = request.source;
  text.consume_front("\xEF\xBB\xBF"); // A byte order mark.
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBufferCopy(text, request.sourceName), SMLoc());
  std::string diagnostics;
  llvm::raw_string_ostream os(diagnostics);
  SourceMgrDiagnosticHandler handler(sources, &context, os);

  OwningOpRef<ModuleOp> module = parse(sources, request.sourceName, context);
  FailureOr<CompileResult> result;
  if (module)
    result = compileModule(*module, request);
  if (failed(result))
    return llvm::createStringError(StringRef(diagnostics).rtrim());
  result->warnings = diagnostics;
  return std::move(*result);
}
