//===- Runtime.cpp - Load, launch and emulate -----------------------------===//

#include "gpuc-c/Runtime.h"

#include "Arguments.h"
#include "Profiles.h"
#include "Wrap.h"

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

GpucError *gpucModuleCreate(GpucString manifest, GpucString cubin,
                            GpucModule **module) {
  *module = nullptr;
  llvm::Expected<Module> loaded =
      Module::create(unwrap(manifest), unwrap(cubin).str());
  if (!loaded)
    return wrap(loaded.takeError(), GPUC_ERROR_LOAD);
  *module = new GpucModule(std::move(*loaded));
  return nullptr;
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

GpucError *gpucFunctionLaunch(const GpucFunction *function,
                              const GpucArgument *arguments,
                              size_t argumentCount,
                              const GpucLaunchOptions *options) {
  llvm::SmallVector<Argument, 8> converted;
  if (llvm::Error error = convertArguments(
          *function->function, {arguments, argumentCount}, converted))
    return wrap(std::move(error), GPUC_ERROR_LAUNCH);
  GpucLaunchOptions given;
  if (GpucError *error = readOptions(options, given, GPUC_ERROR_LAUNCH))
    return error;
  auto allocate = [&](uint64_t bytes) {
    return given.allocate(given.context, bytes);
  };
  LaunchOptions chosen{.stream = given.stream,
                       .smLimit = given.smLimit,
                       .workspace = given.workspace,
                       .workspaceBytes = given.workspaceBytes};
  if (given.allocate)
    chosen.allocate = allocate;
  return wrap(
      launch(function->owner->module, *function->function, converted, chosen),
      GPUC_ERROR_LAUNCH);
}

GpucError *gpucFunctionMeasure(const GpucFunction *function,
                               const GpucArgument *arguments,
                               size_t argumentCount,
                               const GpucLaunchOptions *launchOptions,
                               const GpucMeasureOptions *options,
                               double *seconds) {
  *seconds = 0;
  llvm::SmallVector<Argument, 8> converted;
  if (llvm::Error error = convertArguments(
          *function->function, {arguments, argumentCount}, converted))
    return wrap(std::move(error), GPUC_ERROR_LAUNCH);
  GpucLaunchOptions launching;
  if (GpucError *error =
          readOptions(launchOptions, launching, GPUC_ERROR_LAUNCH))
    return error;
  GpucMeasureOptions given;
  if (GpucError *error = readOptions(options, given, GPUC_ERROR_LAUNCH))
    return error;
  auto noteResult = [&](size_t index, void *data) {
    GpucArray result = arguments[index].array;
    result.data = data;
    result.device = GPUC_DEVICE_HOST;
    given.noteResult(given.context, index, &result);
  };
  MeasureOptions chosen{.stream = launching.stream,
                        .smLimit = launching.smLimit,
                        .runs = given.runs};
  if (given.noteResult)
    chosen.noteResult = noteResult;
  return wrap(
      measure(function->owner->module, *function->function, converted, chosen)
          .moveInto(*seconds),
      GPUC_ERROR_LAUNCH);
}

GpucError *gpucFunctionGetWorkspaceSize(const GpucFunction *function,
                                        const GpucArgument *arguments,
                                        size_t argumentCount,
                                        const GpucLaunchOptions *options,
                                        size_t *bytes) {
  *bytes = 0;
  llvm::SmallVector<Argument, 8> converted;
  if (llvm::Error error = convertArguments(
          *function->function, {arguments, argumentCount}, converted))
    return wrap(std::move(error), GPUC_ERROR_LAUNCH);
  GpucLaunchOptions given;
  if (GpucError *error = readOptions(options, given, GPUC_ERROR_LAUNCH))
    return error;
  return wrap(getWorkspaceBytes(function->owner->module, *function->function,
                                converted, {.smLimit = given.smLimit})
                  .moveInto(*bytes),
              GPUC_ERROR_LAUNCH);
}

GpucError *gpucFunctionEmulate(const GpucFunction *function,
                               const GpucArgument *arguments,
                               size_t argumentCount,
                               const GpucEmulateOptions *options) {
  llvm::SmallVector<Argument, 8> converted;
  if (llvm::Error error = convertArguments(
          *function->function, {arguments, argumentCount}, converted))
    return wrap(std::move(error), GPUC_ERROR_LAUNCH);
  llvm::Expected<const emulator::Module &> ptx = function->owner->getPtx();
  if (!ptx)
    return wrap(ptx.takeError(), GPUC_ERROR_LAUNCH);

  GpucEmulateOptions given;
  if (GpucError *error = readOptions(options, given, GPUC_ERROR_LAUNCH))
    return error;
  emulator::Options chosen{
      .checkRaces = !given.skipRaceChecks, .strict = true, .seed = given.seed};
  if (given.maxSteps != 0)
    chosen.maxSteps = given.maxSteps;
  if (given.smCount != 0)
    chosen.smCount = given.smCount;
  if (given.interrupted)
    chosen.interrupted = [&] { return given.interrupted(given.context); };
  Profiles profiles(given.noteProfile, given.context);
  chosen.profiles = profiles.getList();
  if (llvm::Error error =
          emulate(*ptx, *function->function, converted, chosen, given.smLimit))
    return wrap(std::move(error), GPUC_ERROR_LAUNCH);
  profiles.deliver();
  return nullptr;
}
