//===- Compiler.cpp - Compile source text ---------------------------------===//

#include "gpuc-c/Compiler.h"

#include "Compilation.h"
#include "Wrap.h"

#include "gpuc/Compiler/Compiler.h"

using namespace gpuc::capi;

GpucError *gpucCompile(GpucString source, const GpucCompileOptions *options,
                       GpucCompilation **compilation) {
  *compilation = nullptr;
  GpucCompileOptions given;
  if (GpucError *error = readOptions(options, given, GPUC_ERROR_COMPILE))
    return error;
  gpuc::CompileRequest request{.source = unwrap(source),
                               .ptxas = unwrap(given.ptxas).str()};
  if (given.sourceName.size != 0)
    request.sourceName = unwrap(given.sourceName);
  if (given.target.size != 0)
    request.options.target = unwrap(given.target);
  request.options.waitLimitMs = given.waitLimitMs;
  request.options.pdl = given.pdl;
  request.options.dependentReductions = !given.noDependentReductions;
  request.reportLayouts = given.reportLayouts;
  if (given.emit == GPUC_EMIT_LLVM)
    request.emit = gpuc::Emit::LLVM;
  else if (given.emit == GPUC_EMIT_PTX)
    request.emit = gpuc::Emit::PTX;
  else if (given.emit != GPUC_EMIT_CUBIN)
    return gpucErrorCreate(GPUC_ERROR_COMPILE,
                           wrap("`emit` is not a GpucEmit"));

  return runCompiler([&]() -> llvm::Error {
    llvm::Expected<gpuc::CompileResult> result = gpuc::compile(request);
    if (!result)
      return result.takeError();
    *compilation = new GpucCompilation{.manifest = std::move(result->manifest),
                                       .warnings = std::move(result->warnings)};
    if (request.emit == gpuc::Emit::Cubin)
      (*compilation)->cubin = std::move(result->output);
    else if (request.emit == gpuc::Emit::LLVM)
      (*compilation)->text = std::move(result->output);
    return llvm::Error::success();
  });
}

GpucString gpucCompilationGetCubin(const GpucCompilation *compilation) {
  return wrap(compilation->cubin);
}

GpucString gpucCompilationGetManifest(const GpucCompilation *compilation) {
  return wrap(compilation->manifest);
}

GpucString gpucCompilationGetWarnings(const GpucCompilation *compilation) {
  return wrap(compilation->warnings);
}

GpucString gpucCompilationGetText(const GpucCompilation *compilation) {
  return wrap(compilation->text);
}

void gpucCompilationDestroy(GpucCompilation *compilation) {
  delete compilation;
}
