//===- Transform.cpp - Run passes by name on source text ------------------===//

#include "gpuc/Compiler/Transform.h"

#include "Session.h"

#include "mlir/Pass/PassManager.h"

#include <mutex>

using namespace mlir;
using namespace gpuc;

static llvm::Error parsePipeline(StringRef text, PassManager &pm) {
  static std::once_flag registered;
  std::call_once(registered, registerPasses);
  text = text.trim();
  if (StringRef inner = text;
      inner.consume_front("builtin.module(") && inner.consume_back(")"))
    text = inner;
  std::string problem;
  llvm::raw_string_ostream os(problem);
  if (text.empty() || succeeded(parsePassPipeline(text, pm, os)))
    return llvm::Error::success();
  return llvm::createStringError("invalid pass pipeline: " +
                                 StringRef(problem).rtrim());
}

llvm::Expected<TransformResult>
gpuc::transform(const TransformRequest &request) {
  Session session;
  PassManager pm(&session.context, ModuleOp::getOperationName(),
                 PassManager::Nesting::Implicit);
  if (llvm::Error error = parsePipeline(request.pipeline, pm))
    return error;
  OwningOpRef<ModuleOp> module =
      session.parse(request.source, request.sourceName);
  if (!module || failed(pm.run(*module)))
    return llvm::createStringError(session.takeDiagnostics());
  TransformResult result{.warnings = session.takeDiagnostics()};
  llvm::raw_string_ostream os(result.text);
  module->print(os, OpPrintingFlags()
                        .enableDebugInfo(request.printLocations)
                        .printGenericOpForm(request.printGeneric));
  return result;
}
