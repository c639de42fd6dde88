//===- Run.cpp - gpuc run -------------------------------------------------===//

#include "Commands.h"
#include "Operands.h"
#include "Program.h"
#include "PtxFunction.h"

#include "gpuc/Compiler/SourceProgram.h"
#include "gpuc/Emulator/Profile.h"
#include "gpuc/Runtime/Cuda.h"
#include "gpuc/Runtime/Emulation.h"
#include "gpuc/Runtime/Encoding.h"
#include "gpuc/Runtime/Failure.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace gpuc::tool {

namespace cl = llvm::cl;
using llvm::Error;
using llvm::Expected;
using namespace runtime;

cl::SubCommand &getRunCommand() {
  static cl::SubCommand command("run",
                                "Run a function on the GPU or on the CPU");
  return command;
}

namespace {

cl::opt<std::string> programPath(cl::Positional, cl::Required,
                                 cl::desc("<in.mlir|in.cubin|in.ptx>"),
                                 cl::sub(getRunCommand()));
cl::list<std::string> operandTexts(
    cl::Positional,
    cl::desc("[a.npy | 0.5 | out=c.npy:64x64 | inout=x.npy[:y.npy]]..."),
    cl::sub(getRunCommand()));
cl::opt<std::string>
    entryName("entry", cl::value_desc("name"),
              cl::desc("The function to run, if there are several"),
              cl::sub(getRunCommand()));
cl::opt<bool> useEmulator("emulate", cl::desc("Run the PTX on the CPU"),
                          cl::sub(getRunCommand()));
cl::opt<bool> useInterpreter("interpret",
                             cl::desc("Run the source program on the CPU"),
                             cl::sub(getRunCommand()));
cl::opt<unsigned> smCount("sm-count", cl::value_desc("n"),
                          cl::desc("The SMs of the emulated GPU"),
                          cl::init(emulator::Options().smCount),
                          cl::sub(getRunCommand()));
cl::opt<uint64_t> seed("seed", cl::value_desc("n"),
                       cl::desc("Picks the emulator's order of events"),
                       cl::sub(getRunCommand()));
cl::opt<uint64_t>
    maxSteps("max-steps", cl::value_desc("n"),
             cl::desc("The most warp instructions to emulate for one block, "
                      "or loop trips and calls to interpret for one iteration"),
             cl::init(emulator::kDefaultMaxSteps), cl::sub(getRunCommand()));
cl::opt<bool> checkRaces("check-races",
                         cl::desc("Look for data races (default: true)"),
                         cl::init(true), cl::sub(getRunCommand()));
cl::opt<bool>
    strict("strict",
           cl::desc("For PTX: also report what bends the manual's rules"),
           cl::sub(getRunCommand()));

cl::opt<bool>
    printsProfile("profile",
                  cl::desc("Print the bank conflicts and the modelled time"),
                  cl::sub(getRunCommand()));
cl::opt<std::string>
    tracePath("trace", cl::value_desc("out.json"),
              cl::desc("Write the modelled timeline, for Perfetto"),
              cl::sub(getRunCommand()));

/// Emulates a call, and reports on it as --profile and --trace ask.
Error emulateCall(const emulator::Module &ptx, const Function &function,
                  Operands &operands, bool isStrict) {
  llvm::raw_ostream *trace = nullptr;
  if (tracePath.getNumOccurrences() != 0) {
    Expected<llvm::raw_ostream &> opened = operands.getFiles().open(tracePath);
    if (!opened)
      return opened.takeError();
    trace = &*opened;
  }
  std::vector<emulator::Profile> profiles;
  if (Error error =
          emulate(ptx, function, operands.getArguments(),
                  {.checkRaces = checkRaces,
                   .strict = isStrict,
                   .seed = seed,
                   .maxSteps = maxSteps,
                   .smCount = smCount,
                   .profiles = printsProfile || trace ? &profiles : nullptr}))
    return error;
  if (printsProfile)
    emulator::printProfiles(profiles, llvm::outs());
  if (trace)
    emulator::writeProfiles(profiles, *trace);
  return Error::success();
}

/// The function or kernel that --entry names, or else the only one.
template <typename T>
Expected<const T &> findEntry(llvm::ArrayRef<T> entries) {
  llvm::SmallVector<llvm::StringRef> names;
  for (const T &entry : entries) {
    if (entryName.empty() ? entries.size() == 1 : entry.name == entryName)
      return entry;
    names.push_back(entry.name);
  }
  if (names.empty())
    return failInFile(getInputName(programPath), "there is no function to run");
  return failInFile(getInputName(programPath),
                    (entryName.empty()
                         ? "there are several functions"
                         : "there is no function '" + entryName + "'") +
                        "; give --entry one of " + llvm::join(names, ", "));
}

/// Gives the emulator's "file:line: text" the form of a compiler's diagnostic.
Error asDiagnostic(Error error) {
  std::string text = llvm::toString(std::move(error));
  size_t end = text.find(": ", programPath.size());
  if (text.starts_with(programPath + ":") && end != std::string::npos)
    text.insert(end, ": error");
  return llvm::createStringError(text);
}

Error runPtx(Operands &operands) {
  if (useInterpreter)
    return failInFile(programPath, "PTX can be emulated, but not interpreted");
  if (Error error = refuseCompilerOptions())
    return error;
  auto text = readFile(programPath);
  if (!text)
    return text.takeError();
  auto ptx =
      emulator::Module::parse(decodeText((*text)->getBuffer()), programPath);
  if (!ptx)
    return asDiagnostic(ptx.takeError());
  Expected<const emulator::Entry &> entry = findEntry(ptx->getEntries());
  if (!entry)
    return entry.takeError();
  Expected<Function> function =
      buildPtxFunction(*entry, operandTexts, operands);
  if (!function)
    return function.takeError();
  if (Error error = operands.openOutputs())
    return error;
  if (Error error = emulateCall(*ptx, *function, operands, strict))
    return asDiagnostic(std::move(error));
  return Error::success();
}

Error addOperands(const Function &function, Operands &operands) {
  if (Error error = checkArgumentCount(function, operandTexts.size()))
    return error;
  for (auto [i, spec] : llvm::enumerate(function.arguments)) {
    const std::string &text = operandTexts[i];
    const auto *memref = std::get_if<MemRefSpec>(&spec.type);
    if (Error error =
            memref ? operands.addArray(text, *memref)
                   : operands.addScalar(text, std::get<ScalarType>(spec.type)))
      return refuseArgument(function, i, llvm::toString(std::move(error)));
    if (memref && memref->written && !Operands::isOutput(text))
      llvm::errs() << "gpuc: warning: what " << function.name << " writes to '"
                   << spec.name
                   << "' is dropped; to keep it, pass inout=" << text << '\n';
  }
  return operands.openOutputs();
}

Error call(const Module &module, const Function &function, Operands &operands) {
  if (!useEmulator)
    return runOnCopies(module, function, operands.getArguments());
  Expected<emulator::Module> ptx = parsePtx(module.getManifest());
  if (!ptx)
    return ptx.takeError();
  return emulateCall(*ptx, function, operands, /*isStrict=*/true);
}

Error runModule(ProgramKind kind, Operands &operands) {
  if (!useEmulator)
    if (Error error = refuseOptions({&smCount, &seed, &maxSteps, &checkRaces,
                                     &strict, &printsProfile, &tracePath},
                                    "applies only with --emulate"))
      return error;
  if (kind == ProgramKind::Source && !useEmulator)
    takeTargetFromDevice();
  // Emulating needs no ptxas.
  Expected<Module> module =
      loadModule(programPath, kind, useEmulator ? Emit::PTX : Emit::Cubin);
  if (!module)
    return module.takeError();
  Expected<const Function &> function =
      findEntry<Function>(module->getManifest().functions);
  if (!function)
    return function.takeError();
  if (Error error = addOperands(*function, operands))
    return error;
  return call(*module, *function, operands);
}

Expected<SourceProgram> loadSource(ProgramKind kind) {
  if (kind == ProgramKind::Source) {
    auto text = readFile(programPath);
    if (!text)
      return text.takeError();
    return SourceProgram::parse((*text)->getBuffer(),
                                getInputName(programPath));
  }
  Expected<Module> module = loadModule(programPath, kind);
  if (!module)
    return module.takeError();
  const Manifest &manifest = module->getManifest();
  if (manifest.source.empty())
    return failInFile(programPath, "its manifest holds no source to interpret");
  return SourceProgram::parse(manifest.source, manifest.sourceName);
}

Error runSource(ProgramKind kind, Operands &operands) {
  if (Error error = refuseCompilerOptions())
    return error;
  if (Error error = refuseOptions({&useEmulator, &smCount, &seed, &checkRaces,
                                   &strict, &printsProfile, &tracePath},
                                  "does not go with --interpret"))
    return error;
  Expected<SourceProgram> program = loadSource(kind);
  if (!program)
    return program.takeError();
  Expected<const Function &> function = findEntry(program->getFunctions());
  if (!function)
    return function.takeError();
  if (Error error = addOperands(*function, operands))
    return error;
  interpreter::Options options;
  if (maxSteps.getNumOccurrences() != 0)
    options.maxSteps = maxSteps;
  return program->interpret(*function, operands.getArguments(), options);
}

Error runFunction(ProgramKind kind, Operands &operands) {
  if (Error error = refusePtxOptions())
    return error;
  return useInterpreter ? runSource(kind, operands) : runModule(kind, operands);
}

} // namespace

Error runRunCommand() {
  if (maxSteps == 0)
    return fail("--max-steps must be at least 1");
  Operands operands;
  Expected<ProgramKind> kind =
      classifyProgram(programPath, operands.getFiles());
  if (!kind)
    return kind.takeError();
  if (Error error = *kind == ProgramKind::Ptx ? runPtx(operands)
                                              : runFunction(*kind, operands))
    return error;
  return operands.writeOutputs();
}

} // namespace gpuc::tool
