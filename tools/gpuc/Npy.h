//===- Npy.h - NumPy's .npy files -------------------------------*- C++ -*-===//
//
// The format cannot name bf16 or fp8, so the element type comes from outside.
// docs/cli.md has the rules of conversion.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_TOOLS_GPUC_NPY_H
#define GPUC_TOOLS_GPUC_NPY_H

#include "HostArray.h"

#include "llvm/Support/raw_ostream.h"

namespace gpuc::tool {

/// A parsed file. It refers to the file's bytes.
struct NpyFile {
  /// An error's message continues a sentence about the file.
  static llvm::Expected<NpyFile> parse(llvm::StringRef bytes);

  /// The type that the file names; nothing for raw bytes.
  std::optional<runtime::ScalarType> getType() const;

  /// Converts the elements into `array`, which has the file's shape.
  llvm::Error copyTo(HostArray &array) const;

  /// As in the header, such as "<f4".
  llvm::StringRef descriptor;
  /// One of "biufV".
  char kind = 0;
  unsigned itemBytes = 0;
  bool bigEndian = false;
  bool fortranOrder = false;
  std::vector<int64_t> shape;
  llvm::StringRef data;
};

/// Types that NumPy lacks are written as float32, which holds them exactly.
void writeNpy(const HostArray &array, llvm::raw_ostream &os);

} // namespace gpuc::tool

#endif // GPUC_TOOLS_GPUC_NPY_H
