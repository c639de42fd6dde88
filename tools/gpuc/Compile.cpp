//===- Compile.cpp - gpuc compile -----------------------------------------===//

#include "Commands.h"
#include "Files.h"
#include "Header.h"

#include "gpuc/Runtime/Device.h"
#include "gpuc/Runtime/Failure.h"
#include "gpuc/Target/Machine.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <cstdlib>

namespace gpuc::tool {

namespace cl = llvm::cl;
using llvm::Error;
using llvm::Expected;

cl::SubCommand &getCompileCommand() {
  static cl::SubCommand command("compile", "Compile a program to a cubin");
  return command;
}

namespace {

cl::opt<std::string> inputPath(cl::Positional, cl::Required,
                               cl::desc("<in.mlir>"),
                               cl::sub(getCompileCommand()));
cl::opt<std::string> outputPath(
    "o", cl::value_desc("file"),
    cl::desc("The output (default: <in>.cubin in the current folder, "
             "or standard output for text)"),
    cl::sub(getCompileCommand()));
/// The compiler's levels, and one more.
enum class Product : uint8_t { Header = UINT8_MAX };
cl::opt<Product> product(
    "emit", cl::desc("Where to stop"), cl::init(Product(Emit::Cubin)),
    cl::values(clEnumValN(Emit::Tile, "tile",
                          "Launches of tile ops, after fusion"),
               clEnumValN(Emit::Pipe, "pipe", "Warp roles and channels"),
               clEnumValN(Emit::LLVM, "llvm", "The level of LLVM"),
               clEnumValN(Emit::PTX, "ptx", "PTX"),
               clEnumValN(Emit::Cubin, "cubin",
                          "A cubin, and its manifest as .json (default)"),
               clEnumValN(Product::Header, "header",
                          "A C header with both, and launch functions")),
    cl::sub(getCompileCommand()));
cl::opt<std::string>
    headerName("name", cl::value_desc("identifier"),
               cl::desc("What a header's names start with (default: <in>)"),
               cl::sub(getCompileCommand()));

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
  std::string program = llvm::sys::fs::getMainExecutable("gpuc", &inputPath);
  std::string root = (llvm::sys::path::parent_path(program) + "/../..").str();
  std::string path = root + "/nvidia/cu13/bin/ptxas";
  if (!llvm::sys::fs::can_execute(path))
    path = findPtxasIn(root + "/.venv");
  const char *active = std::getenv("VIRTUAL_ENV");
  return path.empty() && active ? findPtxasIn(active) : path;
}

Expected<std::string> chooseOutputPath(Emit emitLevel) {
  bool isGiven = outputPath.getNumOccurrences() != 0;
  if (emitLevel != Emit::Cubin)
    return isGiven ? outputPath.getValue() : "-";
  if (isGiven ? outputPath == "-" : inputPath == "-")
    return runtime::fail(
        "a cubin comes with a manifest, so -o must name a file");
  if (!isGiven)
    return (llvm::sys::path::stem(inputPath) + ".cubin").str();
  if (getManifestPath(outputPath) == outputPath)
    return failInFile(outputPath, "the manifest takes this name; give the "
                                  "cubin another, such as *.cubin");
  return outputPath.getValue();
}

} // namespace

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
               .sourceName = path == "-" ? "<stdin>" : path,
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

Expected<runtime::Module> loadCubin(llvm::StringRef path) {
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

static Expected<runtime::Module> compileModule() {
  Expected<CompileResult> result = compileFile(inputPath, Emit::Cubin);
  if (!result)
    return result.takeError();
  return runtime::Module::create(result->manifest, std::move(result->output));
}

static Error writeHeader() {
  std::string name = makeIdentifier(
      inputPath == "-" ? "kernels" : llvm::sys::path::stem(inputPath));
  if (headerName.getNumOccurrences() != 0)
    name = headerName;
  if (name != makeIdentifier(name))
    return runtime::fail("--name must be a plain identifier, such as '{0}'",
                         makeIdentifier(name));

  OutputFiles files;
  files.protect(inputPath);
  bool isCubin = llvm::sys::path::extension(inputPath) == ".cubin";
  if (isCubin)
    files.protect(getManifestPath(inputPath));
  Expected<runtime::Module> module =
      isCubin ? loadCubin(inputPath) : compileModule();
  if (!module)
    return module.takeError();
  if (Error error = files.write(
          outputPath.getNumOccurrences() != 0 ? outputPath.getValue() : "-",
          makeHeader(*module, name)))
    return error;
  return files.commit();
}

Error runCompileCommand() {
  if (product == Product::Header)
    return writeHeader();
  if (Error error =
          refuseOptions({&headerName}, "applies only to --emit header"))
    return error;
  auto emitLevel = static_cast<Emit>(product.getValue());
  Expected<std::string> path = chooseOutputPath(emitLevel);
  if (!path)
    return path.takeError();
  Expected<CompileResult> result = compileFile(inputPath, emitLevel);
  if (!result)
    return result.takeError();

  OutputFiles files;
  files.protect(inputPath);
  if (Error error = files.write(*path, result->output))
    return error;
  // Nothing belongs beside /dev/null or a pipe.
  bool isStream =
      llvm::sys::fs::exists(*path) && !llvm::sys::fs::is_regular_file(*path);
  if (emitLevel == Emit::Cubin && !isStream)
    if (Error error = files.write(getManifestPath(*path), result->manifest))
      return error;
  return files.commit();
}

} // namespace gpuc::tool
