//===- Program.cpp - The program that a command is given ------------------===//

#include "Program.h"

#include "Commands.h"

#include "gpuc/Runtime/Device.h"
#include "gpuc/Target/Machine.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <cstdlib>

namespace gpuc::tool {

namespace cl = llvm::cl;
using llvm::Error;
using llvm::Expected;

namespace {

cl::SubCommandGroup compilingCommands = {
    &getCompileCommand(), &getExplainCommand(), &getRunCommand()};
cl::opt<std::string>
    target("target", cl::value_desc("arch"),
           cl::desc("The GPU to compile for (default: sm_90a)"),
           cl::init(CompileOptions().target), cl::sub(compilingCommands));
cl::opt<std::string>
    ptxas("ptxas", cl::value_desc("path"),
          cl::desc("The ptxas to run (default: search for one)"),
          cl::sub(compilingCommands));
cl::opt<unsigned> waitLimitMs(
    "wait-limit-ms", cl::value_desc("n"),
    cl::desc("Make a barrier wait trap after this long (default: never)"),
    cl::sub(compilingCommands));
cl::opt<bool>
    pdl("pdl",
        cl::desc("Let each kernel start before the previous one has ended"),
        cl::sub(compilingCommands));

cl::opt<bool> noDependentReductions(
    "no-dependent-reductions",
    cl::desc("Keep a pass of its own for each reduction that uses another"),
    cl::sub(compilingCommands));

/// The ptxas of the package nvidia-cuda-nvcc in a virtual environment, or "".
std::string findPtxasIn(const llvm::Twine &environment) {
  std::error_code code;
  for (llvm::sys::fs::directory_iterator python(environment + "/lib", code),
       end;
       !code && python != end; python.increment(code)) {
    std::string path = python->path() + "/site-packages/nvidia/cu13/bin/ptxas";
    if (llvm::sys::fs::can_execute(path))
      return path;
  }
  return "";
}

std::string findPackagedPtxas() {
  // This program is site-packages/gpuc/bin/gpuc, or a checkout's
  // build/bin/gpuc.
  std::string program = llvm::sys::fs::getMainExecutable("gpuc", &ptxas);
  std::string root = (llvm::sys::path::parent_path(program) + "/../..").str();
  std::string path = root + "/nvidia/cu13/bin/ptxas";
  if (!llvm::sys::fs::can_execute(path))
    path = findPtxasIn(root + "/.venv");
  const char *active = std::getenv("VIRTUAL_ENV");
  return path.empty() && active ? findPtxasIn(active) : path;
}

} // namespace

Expected<ProgramKind> classifyProgram(llvm::StringRef path,
                                      OutputFiles &outputs) {
  std::string suffix = llvm::sys::path::extension(path).lower();
  if (suffix == ".json")
    return failInFile(path, "name the cubin; its manifest is found beside it");
  outputs.protect(path);
  if (suffix != ".cubin")
    return suffix == ".ptx" ? ProgramKind::Ptx : ProgramKind::Source;
  outputs.protect(getManifestPath(path));
  return ProgramKind::Cubin;
}

Error refuseCompilerOptions() {
  return refuseOptions(
      {&target, &ptxas, &waitLimitMs, &pdl, &noDependentReductions},
      "applies only to a program that is still to be compiled");
}

void takeTargetFromDevice() {
  if (target.getNumOccurrences() != 0)
    return;
  auto device = llvm::expectedToOptional(runtime::getDeviceInfo(std::nullopt));
  if (device && Machine::lookup(device->getTarget()))
    target = device->getTarget();
}

Expected<CompileResult> compileFile(llvm::StringRef path, Emit emit,
                                    bool reportLayouts) {
  auto source = readFile(path);
  if (!source)
    return source.takeError();
  // The package has the version that gpuc needs, which a Toolkit may not.
  std::string packaged = findPackagedPtxas();
  bool isNamed =
      !ptxas.empty() || !llvm::StringRef(std::getenv("GPUC_PTXAS")).empty();
  Expected<CompileResult> result =
      compile({.source = (*source)->getBuffer(),
               .sourceName = getInputName(path),
               .options = {.target = target,
                           .waitLimitMs = waitLimitMs,
                           .pdl = pdl,
                           .dependentReductions = !noDependentReductions},
               .emit = emit,
               .ptxas = isNamed ? ptxas.getValue() : packaged,
               .fallbackPtxas = packaged,
               .reportLayouts = reportLayouts});
  if (result)
    llvm::errs() << result->warnings;
  return result;
}

static Expected<runtime::Module> loadCubin(llvm::StringRef path) {
  if (Error error = refuseCompilerOptions())
    return error;
  auto cubin = readFile(path);
  if (!cubin)
    return cubin.takeError();
  std::string manifestPath = getManifestPath(path);
  auto manifest = llvm::MemoryBuffer::getFile(manifestPath);
  if (!manifest)
    return failInFile(path, "cannot read its manifest " + manifestPath + ": " +
                                manifest.getError().message());
  Expected<runtime::Module> module = runtime::Module::create(
      (*manifest)->getBuffer(), (*cubin)->getBuffer().str());
  if (!module)
    return failInFile(manifestPath, llvm::toString(module.takeError()));
  return module;
}

Expected<runtime::Module> loadModule(llvm::StringRef path, ProgramKind kind,
                                     Emit emit, bool reportLayouts) {
  if (kind == ProgramKind::Ptx)
    return failInFile(path, "PTX has no manifest; name the source or a cubin");
  if (kind == ProgramKind::Cubin)
    return loadCubin(path);
  Expected<CompileResult> result = compileFile(path, emit, reportLayouts);
  if (!result)
    return result.takeError();
  return runtime::Module::create(
      result->manifest, emit == Emit::Cubin ? std::move(result->output) : "");
}

} // namespace gpuc::tool
