//===- CompilerModule.cpp - The module gpuc._compiler ---------------------===//

#include "Arguments.h"
#include "Support.h"

#include "gpuc-c/Compiler.h"
#include "gpuc-c/Interpreter.h"

namespace gpuc::python {

static GpucString view(const nb::bytes &bytes) {
  return {bytes.c_str(), bytes.size()};
}

static nb::bytes copy(GpucString text) {
  return nb::bytes(text.data, text.size);
}

static nb::tuple compile(const nb::bytes &source, const nb::bytes &sourceName,
                         const nb::bytes &target,
                         const nb::bytes &fallbackPtxas, uint32_t waitLimitMs,
                         bool skipPtxas) {
  GpucString text = view(source);
  GpucCompileOptions options{.structSize = sizeof(GpucCompileOptions),
                             .target = view(target),
                             .sourceName = view(sourceName),
                             .fallbackPtxas = view(fallbackPtxas),
                             .waitLimitMs = waitLimitMs,
                             .skipPtxas = skipPtxas};
  GpucCompilation *result = nullptr;
  checkWithoutGil([&] { return gpucCompile(text, &options, &result); });
  std::unique_ptr<GpucCompilation, void (*)(GpucCompilation *)> owner(
      result, gpucCompilationDestroy);
  GpucString warnings = gpucCompilationGetWarnings(result);
  return nb::make_tuple(copy(gpucCompilationGetManifest(result)),
                        copy(gpucCompilationGetCubin(result)),
                        decode({warnings.data, warnings.size}));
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

} // namespace gpuc::python

NB_MODULE(_compiler, module) {
  module.doc() = "Internal: the binding of libgpuc-compiler.";
  namespace nb = nanobind;
  module.def("compile", gpuc::python::compile, nb::arg(), nb::arg(), nb::arg(),
             nb::arg(), nb::arg(), nb::arg("skip_ptxas") = false);
  module.def("interpret", gpuc::python::interpret);
}
