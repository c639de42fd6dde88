//===- CompilerModule.cpp - The module gpuc._compiler ---------------------===//

#include "Arguments.h"
#include "Support.h"

#include "gpuc-c/Inspect.h"
#include "gpuc-c/Interpreter.h"

#include <nanobind/stl/string_view.h>

#include <dlfcn.h>

namespace gpuc::python {

static GpucString view(const nb::bytes &bytes) {
  return {bytes.c_str(), bytes.size()};
}

static nb::bytes copy(GpucString text) {
  return nb::bytes(text.data, text.size);
}

/// The manifest, the cubin, the text and the warnings of what `call` makes.
template <typename Call>
static nb::tuple collect(Call call) {
  GpucCompilation *result = nullptr;
  checkWithoutGil([&] { return call(&result); });
  std::unique_ptr<GpucCompilation, void (*)(GpucCompilation *)> owner(
      result, gpucCompilationDestroy);
  GpucString text = gpucCompilationGetText(result),
             warnings = gpucCompilationGetWarnings(result);
  return nb::make_tuple(
      copy(gpucCompilationGetManifest(result)),
      copy(gpucCompilationGetCubin(result)), decode({text.data, text.size}),
      decode({warnings.data, warnings.size}).attr("rstrip")());
}

static nb::tuple compile(const nb::bytes &source, const nb::bytes &sourceName,
                         std::string_view target, uint32_t waitLimitMs,
                         bool pdl, bool dependentReductions,
                         const nb::bytes &ptxas, std::string_view goal) {
  GpucString text = view(source);
  GpucEmit emit = goal == "ptx" ? GPUC_EMIT_PTX : GPUC_EMIT_CUBIN;
  GpucCompileOptions options{.structSize = sizeof(GpucCompileOptions),
                             .target = wrap(target),
                             .sourceName = view(sourceName),
                             .ptxas = view(ptxas),
                             .waitLimitMs = waitLimitMs,
                             .emit = goal == "llvm" ? GPUC_EMIT_LLVM : emit,
                             .pdl = pdl,
                             .reportLayouts = goal == "layouts",
                             .noDependentReductions = !dependentReductions};
  return collect([&](GpucCompilation **result) {
    return gpucCompile(text, &options, result);
  });
}

static nb::tuple transform(const nb::bytes &source, const nb::bytes &sourceName,
                           const nb::bytes &pipeline, bool locations,
                           bool generic) {
  GpucString text = view(source);
  GpucTransformOptions options{.structSize = sizeof(GpucTransformOptions),
                               .sourceName = view(sourceName),
                               .pipeline = view(pipeline),
                               .printLocations = locations,
                               .printGeneric = generic};
  return collect([&](GpucCompilation **result) {
    return gpucTransform(text, &options, result);
  });
}

static nb::tuple explain(const nb::bytes &manifest, const nb::bytes &entry,
                         uint32_t line, uint8_t format) {
  GpucString json = view(manifest);
  GpucExplainOptions options{.structSize = sizeof(GpucExplainOptions),
                             .entry = view(entry),
                             .line = line,
                             .format = static_cast<GpucExplainFormat>(format)};
  return collect([&](GpucCompilation **result) {
    return gpucExplain(json, &options, result);
  });
}

static double estimate(const nb::bytes &manifest, std::string_view name,
                       const nb::list &values, uint32_t smCount) {
  GpucString json = view(manifest);
  std::vector<GpucArgument> arguments = convertAll(values);
  double cycles = 0;
  checkWithoutGil([&] {
    return gpucEstimate(json, wrap(name), arguments.data(), arguments.size(),
                        smCount, &cycles);
  });
  return cycles;
}

static void interpret(const nb::bytes &source, const nb::bytes &sourceName,
                      const nb::bytes &name, const nb::list &values,
                      uint64_t maxSteps) {
  GpucString text = view(source), function = view(name);
  std::vector<GpucArgument> arguments = convertAll(values);
  GpucInterpretOptions options{.structSize = sizeof(GpucInterpretOptions),
                               .sourceName = view(sourceName),
                               .maxSteps = maxSteps,
                               .interrupted = pollSignals};
  checkWithoutGil([&] {
    return gpucInterpret(text, function, arguments.data(), arguments.size(),
                         &options);
  });
}

static nb::bytes readFirstPage() {
  Dl_info library{};
  dladdr(reinterpret_cast<void *>(gpucCompile), &library);
  return nb::bytes(library.dli_fbase, library.dli_fbase ? 4096 : 0);
}

} // namespace gpuc::python

NB_MODULE(_compiler, module) {
  module.doc() = "Internal: the binding of libgpuc-compiler.";
  gpucSetCrashRecovery(true);
  module.attr("FIRST_PAGE") = gpuc::python::readFirstPage();
  module.def("compile", gpuc::python::compile,
             "Takes the fields of a request first.");
  module.def("transform", gpuc::python::transform);
  module.def("explain", gpuc::python::explain);
  module.def("estimate", gpuc::python::estimate);
  module.def("interpret", gpuc::python::interpret);
}
