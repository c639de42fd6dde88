//===- Ptxas.cpp - From PTX to a cubin ------------------------------------===//

#include "Ptxas.h"

#include "Outline.h"
#include "gpuc/Conversion/InlineText.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/raw_ostream.h"

using namespace llvm;
using namespace gpuc;

std::vector<std::string> gpuc::getPtxasPlaces(StringRef fallback) {
  std::vector<std::string> places;
  if (ErrorOr<std::string> path = sys::findProgramByName("ptxas"))
    places.push_back(*path);
  if (std::optional<std::string> home = sys::Process::GetEnv("CUDA_HOME"))
    places.push_back(*home + "/bin/ptxas");
  places.emplace_back("/usr/local/cuda/bin/ptxas");
  if (!fallback.empty())
    places.push_back(fallback.str());
  return places;
}

Expected<std::string> gpuc::findPtxas(StringRef requested, StringRef fallback) {
  std::string named = requested.empty()
                          ? sys::Process::GetEnv("GPUC_PTXAS").value_or("")
                          : requested.str();
  if (!named.empty()) {
    ErrorOr<std::string> path = sys::findProgramByName(named);
    if (path && sys::fs::can_execute(*path))
      return *path;
    return createStringError("cannot find ptxas: '" + named +
                             "' is not a program");
  }

  for (const std::string &path : getPtxasPlaces(fallback))
    if (sys::fs::can_execute(path))
      return path;
  return createStringError(
      "cannot find ptxas; install the CUDA Toolkit or the Python package "
      "nvidia-cuda-nvcc, or set GPUC_PTXAS to its path");
}

/// Reads the output of `ptxas -v` and `nvlink -v`. Figures follow the line that
/// names their kernel, but messages come first and name it themselves.
static StringMap<KernelStatistics> parseLog(StringRef log) {
  static const Regex entry(
      "(Compiling entry function|Function properties for) '([^']*)'"),
      stretch("Function properties for ([^$]*)\\$[0-9]+$"),
      registers("[Uu]sed ([0-9]+) registers"),
      spills("([0-9]+) bytes spill stores"), message("\\(C75[0-9]+\\).*");
  StringMap<KernelStatistics> kernels;
  KernelStatistics *current = nullptr;
  SmallVector<StringRef> messages, match;
  for (StringRef line : split(log, '\n')) {
    if (entry.match(line, &match))
      current = &kernels[match[2]];
    else if (stretch.match(line, &match))
      current = &kernels[match[1]];
    else if (message.match(line, &match))
      messages.push_back(match[0]);
    else if (current && registers.match(line, &match))
      to_integer(match[1], current->registers);
    else if (unsigned bytes = 0; current && spills.match(line, &match) &&
                                 to_integer(match[1], bytes))
      current->spillBytes += bytes; // The functions that it calls follow it.
  }

  for (StringRef text : messages) {
    auto isNamed = [&](StringRef name) {
      return text.contains(("'" + name + "'").str()) ||
             text.contains(("'" + name + kStretchMark).str());
    };
    bool isGeneral = none_of(kernels.keys(), isNamed);
    for (auto &[name, statistics] : kernels)
      if (isGeneral || isNamed(name))
        statistics.messages.push_back(text.str());
  }
  return kernels;
}

/// If ptxas's first complaint is about `tile.inline_ptx`, an error at the last
/// such op before the line that it names: unbalanced text shows only later.
static Error blameInlineText(StringRef ptx, StringRef log) {
  static const Regex complaint("line ([0-9]+); (error|fatal) *: ([^\n]*)");
  SmallVector<StringRef> match;
  unsigned remaining = 0;
  if (!complaint.match(log, &match) || !to_integer(match[1], remaining))
    return Error::success();
  SmallVector<StringRef> place, blamed;
  for (StringRef line : split(ptx, '\n')) {
    if (remaining-- == 0)
      break;
    if (line.trim().starts_with(".loc")) {
      place.clear();
      SplitString(line, place, " \t,");
    } else if (line.contains(kInlineTextMark)) {
      blamed = place;
    }
  }
  unsigned line = 0, column = 0;
  if (blamed.size() < 4 || !to_integer(blamed[2], line) ||
      !to_integer(blamed[3], column))
    return Error::success();
  return make_error<RejectedText>("ptxas rejects this inline PTX: " + match[3],
                                  line, column);
}

static std::string readOrEmpty(const Twine &path) {
  auto buffer = MemoryBuffer::getFile(path);
  return buffer ? (*buffer)->getBuffer().str() : "";
}

/// Appends what the program prints to `text`, by way of the file `log`.
static bool execute(ArrayRef<StringRef> command, StringRef log,
                    std::string &text) {
  std::string problem;
  int status = sys::ExecuteAndWait(
      command.front(), command, /*Env=*/std::nullopt, {"", log, log},
      /*SecondsToWait=*/0, /*MemoryLimit=*/0, &problem);
  text += problem + readOrEmpty(log);
  // The next program would write over it without truncating it.
  return !sys::fs::remove(log) && status == 0;
}

/// ptxas takes time quadratic in the guarded instructions of a kernel and all
/// that it calls, unless it leaves calls to a linker. Then it would ignore
/// `setmaxnreg`.
static bool needsLinker(StringRef ptx) {
  static constexpr size_t maxGuards = 1500;
  size_t guards = 0;
  for (StringRef function : drop_begin(split(ptx, "\n.func ")))
    if (function.take_until([](char c) { return c == '\n'; })
            .contains(kStretchMark))
      guards += function.split("// -- End function").first.count('@');
  return guards > maxGuards && !ptx.contains("setmaxnreg");
}

/// NVIDIA's packages install nvlink beside ptxas.
static std::optional<std::string> findLinker(StringRef ptxas) {
  SmallString<128> path;
  if (sys::fs::real_path(ptxas, path))
    return std::nullopt;
  sys::path::remove_filename(path);
  sys::path::append(path, "nvlink");
  return sys::fs::can_execute(path) ? std::optional(path.str().str())
                                    : std::nullopt;
}

/// The registers that a thread can have in each of the kernels.
static unsigned getRegisterLimit(StringRef ptx) {
  static constexpr unsigned registerFile = 65536, granule = 8,
                            threadGranule = 128;
  unsigned limit = 255;
  for (StringRef rest : drop_begin(split(ptx, "\n.reqntid ")))
    if (unsigned threads = 0; !rest.consumeInteger(10, threads))
      limit = std::min<unsigned>(
          limit,
          alignDown(registerFile / alignTo(threads, threadGranule), granule));
  return limit;
}

Expected<Assembly> gpuc::assemble(StringRef ptxas, StringRef ptx,
                                  StringRef target) {
  SmallString<128> folder;
  if (std::error_code error = sys::fs::createUniqueDirectory("gpuc", folder))
    return createStringError("cannot make a temporary folder for ptxas: " +
                             error.message());
  scope_exit removeFolder([&] {
    consumeError(errorCodeToError(sys::fs::remove_directories(folder)));
  });
  std::string input = (folder + "/module.ptx").str(),
              object = (folder + "/module.o").str(),
              output = (folder + "/module.cubin").str(),
              log = (folder + "/log").str();
  if (Error error = writeToOutput(input, [&](raw_ostream &os) {
        os << ptx;
        return Error::success();
      }))
    return error;

  // Kernels are optimised side by side. The cubin records the flags, so the
  // number of threads must not depend on the machine.
  SmallVector<StringRef> command = {ptxas,        "-v",   "--split-compile=4",
                                    "--gpu-name", target, input};
  std::optional<std::string> linker =
      needsLinker(ptx) ? findLinker(ptxas) : std::nullopt;
  std::string registers = std::to_string(getRegisterLimit(ptx));
  if (linker)
    command.append({"--compile-only", "--maxrregcount", registers});
  command.append({"-o", linker ? object : output});

  std::string text;
  bool succeeded = execute(command, log, text);
  if (!succeeded)
    if (Error error = blameInlineText(ptx, text))
      return error;
  if (succeeded && linker)
    succeeded = execute({*linker, "-v", "--arch", target, object, "-o", output},
                        log, text);
  Assembly assembly{readOrEmpty(output), parseLog(text)};
  if (!succeeded || assembly.cubin.empty())
    return createStringError(
        "'" + ptxas +
        "' made no cubin (gpuc needs the ptxas of CUDA 12.9 or later)\n" +
        StringRef(text).rtrim());
  for (auto &[name, statistics] : assembly.kernels)
    if (linker && ptx.contains((" " + name + kStretchMark).str()))
      statistics.messages.emplace_back(
          "the kernel is so large that its parts "
          "are assembled separately, which makes slower code");
  return assembly;
}
