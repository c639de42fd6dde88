//===- Files.h - Read inputs, and replace outputs ---------------*- C++ -*-===//

#ifndef GPUC_TOOLS_GPUC_FILES_H
#define GPUC_TOOLS_GPUC_FILES_H

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"

#include <list>

namespace gpuc::tool {

/// The error "`path`: error: `message`".
llvm::Error failInFile(llvm::StringRef path, const llvm::Twine &message);

/// Reads a file, or standard input for "-".
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
readFile(llvm::StringRef path);

/// Where the manifest of a cubin lies.
std::string getManifestPath(llvm::StringRef cubinPath);

/// The files that a command writes. Each is replaced atomically, and none
/// until `commit` has found all of them written in full.
class OutputFiles {
public:
  OutputFiles() = default;
  OutputFiles(const OutputFiles &) = delete;
  OutputFiles &operator=(const OutputFiles &) = delete;
  ~OutputFiles();

  /// Makes `open` refuse this input's path.
  void protect(llvm::StringRef path) { inputs.push_back(path.str()); }

  /// "-" is standard output. It and other streams are written directly.
  llvm::Expected<llvm::raw_ostream &> open(llvm::StringRef path);

  /// Opens a file and writes all of it.
  llvm::Error write(llvm::StringRef path, llvm::StringRef bytes);

  llvm::Error commit();

private:
  struct File {
    std::error_code open();

    std::string path;
    /// The path without links, so that a link is written through.
    llvm::SmallString<128> target;
    /// Empty for a stream, and once committed.
    std::string temporary;
    std::optional<llvm::raw_fd_ostream> stream;
  };

  std::vector<std::string> inputs;
  std::list<File> files;
};

} // namespace gpuc::tool

#endif // GPUC_TOOLS_GPUC_FILES_H
