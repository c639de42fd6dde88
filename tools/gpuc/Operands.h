//===- Operands.h - The arguments of gpuc run -------------------*- C++ -*-===//

#ifndef GPUC_TOOLS_GPUC_OPERANDS_H
#define GPUC_TOOLS_GPUC_OPERANDS_H

#include "Files.h"
#include "HostArray.h"

#include <deque>

namespace gpuc::tool {

/// Parses extents such as "64x32". The empty string has rank 0.
std::optional<std::vector<int64_t>> parseShape(llvm::StringRef text);

/// Whether `text` is an integer or a float, as opposed to a file.
bool isNumber(llvm::StringRef text);

/// The arrays and numbers of one call, and the files that its results go to.
/// The `add` functions' errors continue a sentence about the argument.
class Operands {
public:
  /// Of the results, and of whatever else is to be committed with them.
  OutputFiles &getFiles() { return files; }

  /// Adds a number, for an argument of `type`.
  llvm::Error addScalar(llvm::StringRef text, runtime::ScalarType type);

  /// Adds "a.npy", "out=a.npy:SHAPE", "inout=a.npy" or "inout=a.npy:b.npy" for
  /// an argument of type `spec`.
  llvm::Error addArray(llvm::StringRef text, const runtime::MemRefSpec &spec);

  /// Likewise, but with the rank that is given, and with the file's element
  /// type if there is no `type`.
  llvm::Expected<const HostArray &>
  addUntypedArray(llvm::StringRef text,
                  std::optional<runtime::ScalarType> type);

  static bool isOutput(llvm::StringRef text) {
    return text.starts_with("out=") || text.starts_with("inout=");
  }

  llvm::ArrayRef<runtime::Argument> getArguments() const { return arguments; }

  /// Call this before the run, so that a bad path costs no time.
  llvm::Error openOutputs();
  llvm::Error writeOutputs();

private:
  /// The argument's type, given its rank and the element type in its file.
  using GetSpec = llvm::function_ref<llvm::Expected<runtime::MemRefSpec>(
      size_t, std::optional<runtime::ScalarType>)>;

  struct Output {
    const HostArray *array;
    std::string path;
    llvm::raw_ostream *stream = nullptr;
  };

  llvm::Error add(llvm::StringRef text, GetSpec getSpec);
  llvm::Error addInput(llvm::StringRef path, GetSpec getSpec);
  llvm::Error addZeros(llvm::StringRef pathAndShape, GetSpec getSpec);
  llvm::Error allocate(const runtime::MemRefSpec &spec,
                       std::vector<int64_t> shape);

  /// A deque, as arguments and outputs point into it.
  std::deque<HostArray> arrays;
  std::vector<runtime::Argument> arguments;
  std::vector<Output> outputs;
  OutputFiles files;
};

} // namespace gpuc::tool

#endif // GPUC_TOOLS_GPUC_OPERANDS_H
