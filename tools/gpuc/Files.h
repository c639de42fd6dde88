//===- Files.h - Read inputs, and replace outputs ---------------*- C++ -*-===//

#ifndef GPUC_TOOLS_GPUC_FILES_H
#define GPUC_TOOLS_GPUC_FILES_H

#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"

#include <list>
#include <optional>
#include <string>
#include <vector>

namespace gpuc::tool {

/// The error "`path`: error: `message`".
llvm::Error failInFile(llvm::StringRef path, const llvm::Twine &message);

/// Prints `error`, or else a failure to write standard output.
int getExitStatus(llvm::Error error, llvm::StringRef program);

/// What messages call an input.
llvm::StringRef getInputName(llvm::StringRef path);

/// Reads a file, or standard input for "-".
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
readFile(llvm::StringRef path);

/// Where the manifest of a cubin lies.
std::string getManifestPath(llvm::StringRef cubinPath);

/// Makes a write beyond `ulimit -f` an error like any other. `InitLLVM` would
/// undo this.
void ignoreFileSizeSignal();

/// Whether an output is written directly, as "-", devices and pipes are.
bool isStream(llvm::StringRef path);

/// The files that a command writes. `commit` replaces all of them or none, and
/// each atomically.
class OutputFiles {
public:
  OutputFiles() = default;
  OutputFiles(const OutputFiles &) = delete;
  OutputFiles &operator=(const OutputFiles &) = delete;
  ~OutputFiles();

  /// Makes `open` refuse this input's path.
  void protect(llvm::StringRef path) { inputs.push_back(path.str()); }

  /// "-" is standard output.
  llvm::Expected<llvm::raw_ostream &> open(llvm::StringRef path);

  /// Opens a file and writes all of it.
  llvm::Error write(llvm::StringRef path, llvm::StringRef bytes);

  llvm::Error commit();

private:
  struct File {
    std::error_code open();
    std::error_code finish();
    std::string getBackup() const { return temporary + ".old"; }

    std::string path;
    /// The path without links, so that a link is written through. Empty for a
    /// stream, as is `temporary`.
    std::string target;
    std::string temporary;
    bool existed = false;
    int descriptor = -1;
    std::optional<llvm::raw_fd_ostream> stream;
  };

  std::vector<std::string> inputs;
  std::list<File> files;
};

} // namespace gpuc::tool

#endif // GPUC_TOOLS_GPUC_FILES_H
