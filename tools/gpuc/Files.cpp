//===- Files.cpp - Read inputs, and replace outputs -----------------------===//

#include "Files.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Signals.h"

namespace gpuc::tool {

namespace fs = llvm::sys::fs;
using llvm::Error;

Error failInFile(llvm::StringRef path, const llvm::Twine &message) {
  return llvm::createStringError(path + ": error: " + message);
}

static Error failToWrite(llvm::StringRef path, const llvm::Twine &reason) {
  return failInFile(path, "cannot write the file: " + reason);
}

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
readFile(llvm::StringRef path) {
  auto buffer = llvm::MemoryBuffer::getFileOrSTDIN(path);
  if (!buffer)
    return failInFile(path,
                      "cannot read the file: " + buffer.getError().message());
  return std::move(*buffer);
}

std::string getManifestPath(llvm::StringRef cubinPath) {
  llvm::SmallString<128> path(cubinPath);
  llvm::sys::path::replace_extension(path, "json");
  return std::string(path);
}

/// Like `real_path`, but the file itself need not exist.
static std::error_code resolve(llvm::StringRef path,
                               llvm::SmallVectorImpl<char> &resolved) {
  if (!fs::real_path(path, resolved))
    return {};
  llvm::StringRef folder = llvm::sys::path::parent_path(path);
  std::error_code code = fs::real_path(folder.empty() ? "." : folder, resolved);
  llvm::sys::path::append(resolved, llvm::sys::path::filename(path));
  return code;
}

OutputFiles::~OutputFiles() {
  for (File &file : files) {
    if (file.stream) {
      file.stream->flush();
      file.stream->clear_error();
    }
    if (!file.temporary.empty())
      std::ignore = fs::remove(file.temporary);
  }
}

std::error_code OutputFiles::File::open() {
  fs::file_status status;
  bool exists = !fs::status(path, status);
  std::error_code code;
  if (path == "-" || (exists && !fs::is_regular_file(status))) {
    stream.emplace(path, code);
    return code;
  }
  if ((code = resolve(path, target)))
    return code;
  // Not fs::TempFile, which takes a "%" in a folder's name for a wildcard.
  std::string name =
      (llvm::sys::path::parent_path(target) + "/.gpuc-" +
       llvm::Twine(llvm::sys::Process::getProcessId()) + "-" +
       llvm::Twine(llvm::sys::Process::GetRandomNumber()) + ".tmp")
          .str();
  stream.emplace(name, code, fs::CD_CreateNew);
  if (code)
    return code;
  temporary = name;
  llvm::sys::RemoveFileOnSignal(name);
  return exists ? fs::setPermissions(name, status.permissions()) : code;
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
  for (File &file : files) {
    file.stream->flush();
    if (file.stream->has_error())
      return failToWrite(file.path, file.stream->error().message());
  }
  for (File &file : files) {
    file.stream.reset();
    if (file.temporary.empty())
      continue;
    if (std::error_code code = fs::rename(file.temporary, file.target))
      return failToWrite(file.path, code.message());
    file.temporary.clear();
  }
  return Error::success();
}

} // namespace gpuc::tool
