//===- Ptxas.cpp - From PTX to a cubin ------------------------------------===//

#include "Ptxas.h"

#include "Outline.h"
#include "gpuc/Conversion/InlineText.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/BinaryFormat/ELF.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/raw_ostream.h"

#include <cstdlib>
#include <cstring>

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

/// Not `writeToOutput`, which takes over the process's signals, and ends it if
/// the disk is full.
static Error writeFile(StringRef path, StringRef bytes) {
  std::error_code code;
  raw_fd_ostream os(path, code);
  if (!code) {
    os << bytes;
    os.flush();
    code = os.error();
    os.clear_error();
  }
  return code ? createStringError("cannot write " + path +
                                  " for ptxas: " + code.message())
              : Error::success();
}

/// Appends what the program prints to `text`, by way of the file `log`.
static Error execute(ArrayRef<StringRef> command, StringRef log,
                     std::string &text) {
  std::string problem;
  int status = sys::ExecuteAndWait(
      command.front(), command, /*Env=*/std::nullopt, {"", log, log},
      /*SecondsToWait=*/0, /*MemoryLimit=*/0, &problem);
  text += readOrEmpty(log);
  // The next program would write over it without truncating it.
  std::ignore = sys::fs::remove(log);
  if (status == 0)
    return Error::success();
  constexpr int signalled = -2;
  if (status == signalled)
    problem = "was ended by a signal: " + problem;
  else if (status < 0)
    problem = "could not be run: " + problem;
  else
    problem = "failed (gpuc needs the ptxas of CUDA 12.9 or later)";
  return createStringError("'" + command.front() + "' " + problem + "\n" +
                           StringRef(text).rtrim());
}

/// ptxas succeeds even if the disk was too full for its output. An ELF file's
/// tables come last.
static bool isWhole(StringRef cubin) {
  ELF::Elf64_Ehdr header = {};
  if (cubin.size() < sizeof(header))
    return false;
  std::memcpy(&header, cubin.data(), sizeof(header));
  auto holds = [&](uint64_t offset, uint64_t count, uint64_t size) {
    return offset <= cubin.size() && count * size <= cubin.size() - offset;
  };
  return header.checkMagic() &&
         holds(header.e_shoff, header.e_shnum, header.e_shentsize) &&
         holds(header.e_phoff, header.e_phnum, header.e_phentsize);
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
  // Not createUniqueDirectory, which takes a "%" in $TMPDIR for a wildcard.
  SmallString<128> parent;
  sys::path::system_temp_directory(/*erasedOnReboot=*/true, parent);
  std::string folder = (parent + "/gpuc-XXXXXX").str();
  if (!mkdtemp(folder.data()))
    return createStringError("cannot make a folder for ptxas in " + parent +
                             ": " + errnoAsErrorCode().message());
  scope_exit removeFolder(
      [&] { std::ignore = sys::fs::remove_directories(folder); });
  std::string input = folder + "/module.ptx", object = folder + "/module.o",
              output = folder + "/module.cubin", log = folder + "/log";
  if (Error error = writeFile(input, ptx))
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
  if (Error error = execute(command, log, text)) {
    Error blame = blameInlineText(ptx, text);
    if (!blame)
      return error;
    consumeError(std::move(error));
    return blame;
  }
  if (linker)
    if (Error error = execute(
            {*linker, "-v", "--arch", target, object, "-o", output}, log, text))
      return error;
  Assembly assembly{readOrEmpty(output), parseLog(text)};
  if (!isWhole(assembly.cubin))
    return createStringError("'" + ptxas + "' left no whole cubin in " +
                             folder + "; the disk may be full");
  for (auto &[name, statistics] : assembly.kernels)
    if (linker && ptx.contains((" " + name + kStretchMark).str()))
      statistics.messages.emplace_back(
          "the kernel is so large that its parts "
          "are assembled separately, which makes slower code");
  return assembly;
}
