//===- Inspect.cpp - Look into a program ----------------------------------===//

#include "gpuc-c/Inspect.h"

#include "Arguments.h"
#include "Compilation.h"
#include "Wrap.h"

#include "gpuc/Compiler/Estimate.h"
#include "gpuc/Compiler/Transform.h"
#include "gpuc/Explain/Explain.h"
#include "gpuc/Runtime/Failure.h"

using namespace gpuc;
using namespace gpuc::capi;
using llvm::Error;
using llvm::Expected;

GpucError *gpucTransform(GpucString source, const GpucTransformOptions *options,
                         GpucCompilation **result) {
  *result = nullptr;
  GpucTransformOptions given;
  if (GpucError *error = readOptions(options, given, GPUC_ERROR_COMPILE))
    return error;
  TransformRequest request{.source = unwrap(source),
                           .pipeline = unwrap(given.pipeline),
                           .printLocations = given.printLocations,
                           .printGeneric = given.printGeneric};
  if (given.sourceName.size != 0)
    request.sourceName = unwrap(given.sourceName);
  return runCompiler([&]() -> Error {
    Expected<TransformResult> made = transform(request);
    if (!made)
      return made.takeError();
    *result = new GpucCompilation{.text = std::move(made->text),
                                  .warnings = std::move(made->warnings)};
    return Error::success();
  });
}

static explain::Format convert(GpucExplainFormat format) {
  if (format == GPUC_EXPLAIN_JSON)
    return explain::Format::JSON;
  return format == GPUC_EXPLAIN_SVG ? explain::Format::SVG
                                    : explain::Format::Text;
}

GpucError *gpucExplain(GpucString manifest, const GpucExplainOptions *options,
                       GpucCompilation **result) {
  *result = nullptr;
  GpucExplainOptions given;
  if (GpucError *error = readOptions(options, given, GPUC_ERROR_COMPILE))
    return error;
  return runCompiler([&]() -> Error {
    Expected<runtime::Manifest> parsed =
        runtime::parseManifest(unwrap(manifest));
    if (!parsed)
      return parsed.takeError();
    std::string text;
    llvm::raw_string_ostream os(text);
    llvm::StringRef entry = unwrap(given.entry);
    explain::Format format = convert(given.format);
    if (Error error =
            given.line != 0
                ? explain::explainLine(*parsed, entry, given.line, format, os)
                : explain::explainKernels(*parsed, entry, format, os))
      return error;
    *result = new GpucCompilation{.text = std::move(text)};
    return Error::success();
  });
}

GpucError *gpucEstimate(GpucString manifest, GpucString name,
                        const GpucArgument *arguments, size_t argumentCount,
                        uint32_t smCount, double *cycles) {
  *cycles = 0;
  return runCompiler([&]() -> Error {
    Expected<runtime::Manifest> parsed =
        runtime::parseManifest(unwrap(manifest));
    if (!parsed)
      return parsed.takeError();
    auto function =
        llvm::find_if(parsed->functions, [&](const runtime::Function &f) {
          return f.name == unwrap(name);
        });
    if (function == parsed->functions.end())
      return runtime::fail("there is no function '{0}'", unwrap(name));
    llvm::SmallVector<runtime::Argument, 8> converted;
    if (Error error =
            convertArguments(*function, {arguments, argumentCount}, converted))
      return error;
    return estimateCycles(*parsed, *function, converted, smCount)
        .moveInto(*cycles);
  });
}
