//===- Runtime.cpp - Load, launch and emulate -----------------------------===//

#include "gpuc-c/Runtime.h"

#include "Arguments.h"
#include "Emulation.h"
#include "Wrap.h"

#include "gpuc/CAPI/Internal.h"
#include "gpuc/Runtime/Cuda.h"
#include "gpuc/Runtime/Emulation.h"
#include "gpuc/Runtime/Measure.h"
#include "gpuc/Runtime/Module.h"

#include <mutex>

using namespace gpuc;
using namespace gpuc::capi;
using namespace gpuc::runtime;

struct GpucFunction {
  GpucModule *owner;
  const Function *function;
};

struct GpucModule {
  explicit GpucModule(Module loaded) : module(std::move(loaded)) {
    for (const Function &function : module.getManifest().functions)
      functions.push_back({this, &function});
  }

  /// Parsed on first use, which a module that runs only on GPUs never makes.
  llvm::Expected<const emulator::Module &> getPtx() {
    std::scoped_lock lock(mutex);
    if (!ptx)
      if (llvm::Error error = parsePtx(module.getManifest()).moveInto(ptx))
        return error;
    return *ptx;
  }

  Module module;
  std::vector<GpucFunction> functions;

private:
  std::mutex mutex;
  std::optional<emulator::Module> ptx;
};

static GpucError *give(llvm::Expected<Module> loaded, GpucModule **module) {
  *module = loaded ? new GpucModule(std::move(*loaded)) : nullptr;
  return wrap(loaded.takeError(), GPUC_ERROR_LOAD);
}

GpucError *gpucModuleCreate(GpucString manifest, GpucString cubin,
                            GpucModule **module) {
  return give(Module::create(unwrap(manifest), unwrap(cubin).str()), module);
}

GpucError *gpucInternalModuleAdopt(GpucString manifest, GpucString cubin,
                                   GpucModule **module) {
  return give(Module::adopt(unwrap(manifest), unwrap(cubin).str()), module);
}

void gpucModuleDestroy(GpucModule *module) { delete module; }

GpucError *gpucModuleGetFunction(const GpucModule *module, GpucString name,
                                 const GpucFunction **function) {
  *function = nullptr;
  llvm::Expected<const Function &> found =
      module->module.getFunction(unwrap(name));
  if (!found)
    return wrap(found.takeError(), GPUC_ERROR_LOAD);
  size_t index = &*found - module->module.getManifest().functions.data();
  *function = &module->functions[index];
  return nullptr;
}

/// Reads the arguments and the options of a call, and hands them to `body`.
template <typename Options, typename Body>
static GpucError *withCall(const GpucFunction *function,
                           llvm::ArrayRef<GpucArgument> arguments,
                           const Options *options, Body body) {
  llvm::SmallVector<Argument, 8> converted;
  if (llvm::Error error =
          convertArguments(*function->function, arguments, converted))
    return wrap(std::move(error), GPUC_ERROR_LAUNCH);
  Options given;
  if (GpucError *error = readOptions(options, given, GPUC_ERROR_LAUNCH))
    return error;
  return wrap(body(converted, given), GPUC_ERROR_LAUNCH);
}

GpucError *gpucFunctionLaunch(const GpucFunction *function,
                              const GpucArgument *arguments,
                              size_t argumentCount,
                              const GpucLaunchOptions *options) {
  auto body = [&](llvm::ArrayRef<Argument> converted,
                  const GpucLaunchOptions &given) {
    auto allocate = [&](uint64_t bytes) {
      return given.allocate(given.context, bytes);
    };
    LaunchOptions chosen{.stream = given.stream,
                         .smLimit = given.smLimit,
                         .workspace = given.workspace,
                         .workspaceBytes = given.workspaceBytes};
    if (given.allocate)
      chosen.allocate = allocate;
    return launch(function->owner->module, *function->function, converted,
                  chosen);
  };
  return withCall(function, {arguments, argumentCount}, options, body);
}

GpucError *gpucFunctionMeasure(const GpucFunction *function,
                               const GpucArgument *arguments,
                               size_t argumentCount,
                               const GpucLaunchOptions *launchOptions,
                               const GpucMeasureOptions *options,
                               double *seconds) {
  *seconds = 0;
  GpucMeasureOptions given;
  if (GpucError *error = readOptions(options, given, GPUC_ERROR_LAUNCH))
    return error;
  auto noteResult = [&](size_t index, void *data) {
    GpucArray result = arguments[index].array;
    result.data = data;
    result.device = GPUC_DEVICE_HOST;
    given.noteResult(given.context, index, &result);
  };
  auto body = [&](llvm::ArrayRef<Argument> converted,
                  const GpucLaunchOptions &launching) {
    MeasureOptions chosen{.stream = launching.stream,
                          .smLimit = launching.smLimit,
                          .runs = given.runs};
    if (given.noteResult)
      chosen.noteResult = noteResult;
    return measure(function->owner->module, *function->function, converted,
                   chosen)
        .moveInto(*seconds);
  };
  return withCall(function, {arguments, argumentCount}, launchOptions, body);
}

GpucError *gpucFunctionGetWorkspaceSize(const GpucFunction *function,
                                        const GpucArgument *arguments,
                                        size_t argumentCount,
                                        const GpucLaunchOptions *options,
                                        size_t *bytes) {
  *bytes = 0;
  auto body = [&](llvm::ArrayRef<Argument> converted,
                  const GpucLaunchOptions &given) {
    return getWorkspaceBytes(function->owner->module, *function->function,
                             converted, {.smLimit = given.smLimit})
        .moveInto(*bytes);
  };
  return withCall(function, {arguments, argumentCount}, options, body);
}

GpucError *gpucFunctionEmulate(const GpucFunction *function,
                               const GpucArgument *arguments,
                               size_t argumentCount,
                               const GpucEmulateOptions *options) {
  auto body = [&](llvm::ArrayRef<Argument> converted,
                  const GpucEmulateOptions &given) -> llvm::Error {
    llvm::Expected<const emulator::Module &> ptx = function->owner->getPtx();
    if (!ptx)
      return ptx.takeError();
    return runEmulation(given, [&](emulator::Options &chosen) {
      chosen.strict = true;
      return emulate(*ptx, *function->function, converted, chosen,
                     given.smLimit);
    });
  };
  return withCall(function, {arguments, argumentCount}, options, body);
}
