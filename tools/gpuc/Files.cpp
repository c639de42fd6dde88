//===- Files.cpp - Read inputs, and replace outputs -----------------------===//

#include "Files.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Signals.h"

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <unistd.h>

namespace gpuc::tool {

namespace fs = llvm::sys::fs;
using llvm::Error;

llvm::StringRef getInputName(llvm::StringRef path) {
  return path == "-" ? "<stdin>" : path;
}

Error failInFile(llvm::StringRef path, const llvm::Twine &message) {
  return llvm::createStringError(path + ": error: " + message);
}

int getExitStatus(Error error, llvm::StringRef program) {
  llvm::outs().flush();
  if (llvm::outs().has_error() && !error)
    error = llvm::createStringError("cannot write to standard output: " +
                                    llvm::outs().error().message());
  llvm::outs().clear_error();
  if (!error)
    return EXIT_SUCCESS;
  std::string text = llvm::toString(std::move(error));
  llvm::StringRef message = llvm::StringRef(text).rtrim();
  if (!message.starts_with("error: ") && !message.contains(": error: "))
    llvm::errs() << program << ": error: ";
  llvm::errs() << message << '\n';
  return EXIT_FAILURE;
}

static Error failToWrite(llvm::StringRef path, const llvm::Twine &reason) {
  return failInFile(path == "-" ? "<stdout>" : path,
                    "cannot write the file: " + reason);
}

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
readFile(llvm::StringRef path) {
  auto buffer = llvm::MemoryBuffer::getFileOrSTDIN(path);
  if (!buffer)
    return failInFile(getInputName(path),
                      "cannot read the file: " + buffer.getError().message());
  return std::move(*buffer);
}

std::string getManifestPath(llvm::StringRef cubinPath) {
  llvm::SmallString<128> path(cubinPath);
  llvm::sys::path::replace_extension(path, "json");
  return std::string(path);
}

void ignoreFileSizeSignal() { std::ignore = std::signal(SIGXFSZ, SIG_IGN); }

/// The file that writing to `path` would write, which need not exist. Empty for
/// a stream, such as a device, a pipe or an open descriptor.
static llvm::ErrorOr<std::string> findTarget(llvm::StringRef path) {
  fs::file_status status;
  if (path == "-" || (!fs::status(path, status) && !is_regular_file(status)))
    return "";
  std::filesystem::path file = path.str();
  constexpr unsigned kMaxLinks = 40;
  for (unsigned links = 0; links <= kMaxLinks; ++links) {
    std::error_code code;
    std::filesystem::path folder = std::filesystem::canonical(
        file.has_parent_path() ? file.parent_path() : ".", code);
    if (code)
      return code;
    // /dev/stdout leads here, also if the shell has opened a regular file.
    if (folder.native().starts_with("/proc/"))
      return "";
    std::filesystem::path link = std::filesystem::read_symlink(file, code);
    if (code)
      return (folder / file.filename()).native();
    file = folder / link;
  }
  return std::errc::too_many_symbolic_link_levels;
}

bool isStream(llvm::StringRef path) {
  llvm::ErrorOr<std::string> target = findTarget(path);
  return target && target->empty();
}

OutputFiles::~OutputFiles() {
  for (File &file : files) {
    if (file.stream) {
      file.stream->flush();
      file.stream->clear_error();
    }
    if (!file.temporary.empty()) {
      std::ignore = fs::remove(file.temporary);
      std::ignore = fs::remove(file.getBackup());
    }
  }
}

std::error_code OutputFiles::File::open() {
  llvm::ErrorOr<std::string> found = findTarget(path);
  std::error_code code = found.getError();
  if (code)
    return code;
  target = *found;
  if (target.empty()) {
    stream.emplace(path, code, fs::OF_Append);
    return code;
  }
  // Not fs::TempFile, which takes a "%" in a folder's name for a wildcard.
  std::string name =
      (llvm::sys::path::parent_path(target) + "/.gpuc-" +
       llvm::Twine(llvm::sys::Process::getProcessId()) + "-" +
       llvm::Twine(llvm::sys::Process::GetRandomNumber()) + ".tmp")
          .str();
  if ((code = fs::openFileForWrite(name, descriptor, fs::CD_CreateNew)))
    return code;
  stream.emplace(descriptor, /*shouldClose=*/true);
  temporary = name;
  llvm::sys::RemoveFileOnSignal(name);
  llvm::ErrorOr<fs::perms> permissions = fs::getPermissions(target);
  existed = static_cast<bool>(permissions);
  return existed ? fs::setPermissions(descriptor, *permissions) : code;
}

std::error_code OutputFiles::File::finish() {
  stream->flush();
  if (stream->has_error() || target.empty())
    return stream->error();
  // Some file systems find out only now that they are full.
  if (fdatasync(descriptor) != 0 && errno != EINVAL)
    return llvm::errnoAsErrorCode();
  return {};
}

llvm::Expected<llvm::raw_ostream &> OutputFiles::open(llvm::StringRef path) {
  if (path.empty())
    return llvm::createStringError("an output needs a file name");
  for (const std::string &input : inputs)
    if (fs::is_regular_file(input) && fs::equivalent(input, path))
      return failInFile(path, "this output would replace an input");
  File &file = files.emplace_back();
  file.path = path;
  if (std::error_code code = file.open())
    return failToWrite(path, code.message());
  for (const File &other : files)
    if (&other != &file && !file.target.empty() && other.target == file.target)
      return failInFile(path, "two outputs would go to this file");
  return *file.stream;
}

Error OutputFiles::write(llvm::StringRef path, llvm::StringRef bytes) {
  llvm::Expected<llvm::raw_ostream &> stream = open(path);
  if (!stream)
    return stream.takeError();
  *stream << bytes;
  return Error::success();
}

Error OutputFiles::commit() {
  llvm::SmallVector<File *> staged;
  for (File &file : files) {
    if (std::error_code code = file.finish())
      return failToWrite(file.path, code.message());
    if (!file.target.empty())
      staged.push_back(&file);
  }

  // The files belong together, so Ctrl-C waits, and a failure is undone where
  // the file system has hard links.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  llvm::scope_exit unblock(
      [&] { pthread_sigmask(SIG_SETMASK, &before, nullptr); });
  for (auto [index, file] : llvm::enumerate(staged)) {
    if (file != staged.back())
      std::ignore = fs::create_hard_link(file->target, file->getBackup());
    if (std::error_code code = fs::rename(file->temporary, file->target)) {
      for (const File *done : llvm::ArrayRef(staged).take_front(index))
        std::ignore = done->existed
                          ? fs::rename(done->getBackup(), done->target)
                          : fs::remove(done->target);
      return failToWrite(file->path, code.message());
    }
  }
  return Error::success();
}

} // namespace gpuc::tool
