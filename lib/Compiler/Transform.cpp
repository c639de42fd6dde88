//===- Transform.cpp - Run passes by name on source text ------------------===//

#include "gpuc/Compiler/Transform.h"

#include "Session.h"
#include "gpuc/Dialect/Pipe/Pipe.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"

#include <mutex>

using namespace mlir;
using namespace gpuc;

/// The length of the first of the comma-separated elements in `text`.
static size_t measureElement(StringRef text) {
  int depth = 0;
  for (auto [index, character] : llvm::enumerate(text)) {
    if (character == ',' && depth == 0)
      return index;
    depth += StringRef("({").contains(character) -
             StringRef(")}").contains(character);
  }
  return text.size();
}

static llvm::Error parsePipeline(StringRef text, PassManager &pm) {
  static std::once_flag registered;
  std::call_once(registered, registerPasses);
  text = text.trim();
  if (StringRef inner = text;
      inner.consume_front("builtin.module(") && inner.consume_back(")"))
    text = inner;
  while (!text.empty()) {
    StringRef element = text.take_front(measureElement(text));
    text = text.substr(element.size() + 1);
    // As with a flag of gpuc-opt, a pass on functions need not be nested.
    std::string problem;
    llvm::raw_string_ostream os(problem);
    if (failed(parsePassPipeline(element, pm, os)) &&
        failed(parsePassPipeline(("func.func(" + element + ")").str(), pm,
                                 llvm::nulls())))
      return llvm::createStringError("invalid pass pipeline: " +
                                     StringRef(problem).rtrim());
  }
  return llvm::Error::success();
}

llvm::Expected<TransformResult>
gpuc::transform(const TransformRequest &request) {
  Session session;
  // Passes look for its ops even in a program that has none.
  session.context.loadDialect<pipe::PipeDialect>();
  PassManager pm(&session.context, ModuleOp::getOperationName());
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
