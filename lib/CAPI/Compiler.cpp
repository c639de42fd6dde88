//===- Compiler.cpp - Compile source text ---------------------------------===//

#include "gpuc-c/Compiler.h"

#include "Wrap.h"

#include "gpuc/Compiler/Compiler.h"

using namespace gpuc::capi;

struct GpucCompilation {
  gpuc::CompileResult result;
};

GpucError *gpucCompile(GpucString source, const GpucCompileOptions *options,
                       GpucCompilation **compilation) {
  *compilation = nullptr;
  GpucCompileOptions given = readOptions(options);
  gpuc::CompileRequest request{.source = unwrap(source),
                               .ptxas = unwrap(given.ptxas).str(),
                               .fallbackPtxas =
                                   unwrap(given.fallbackPtxas).str()};
  if (given.sourceName.size != 0)
    request.sourceName = unwrap(given.sourceName);
  if (given.target.size != 0)
    request.options.target = unwrap(given.target);
  request.options.waitLimitMs = given.waitLimitMs;
  if (given.skipPtxas)
    request.emit = gpuc::Emit::PTX;

  llvm::Expected<gpuc::CompileResult> result = gpuc::compile(request);
  if (!result) {
    std::string message = llvm::toString(result.takeError());
    return gpucErrorCreate(GPUC_ERROR_COMPILE,
                           wrap(llvm::StringRef(message).rtrim()));
  }
  if (given.skipPtxas)
    result->output.clear();
  *compilation = new GpucCompilation{std::move(*result)};
  return nullptr;
}

GpucString gpucCompilationGetCubin(const GpucCompilation *compilation) {
  return wrap(compilation->result.output);
}

GpucString gpucCompilationGetManifest(const GpucCompilation *compilation) {
  return wrap(compilation->result.manifest);
}

GpucString gpucCompilationGetWarnings(const GpucCompilation *compilation) {
  return wrap(compilation->result.warnings);
}

void gpucCompilationDestroy(GpucCompilation *compilation) {
  delete compilation;
}
