//===- Encoding.h - From a text file's bytes to UTF-8 -----------*- C++ -*-===//

#ifndef GPUC_RUNTIME_ENCODING_H
#define GPUC_RUNTIME_ENCODING_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/ConvertUTF.h"

#include <string>

namespace gpuc::runtime {

/// Editors and shells on Windows add byte order marks, and write UTF-16.
inline std::string decodeText(llvm::StringRef bytes) {
  std::string text;
  llvm::ArrayRef<char> units(bytes.data(), bytes.size());
  if (llvm::hasUTF16ByteOrderMark(units) &&
      llvm::convertUTF16ToUTF8String(units, text))
    return text;
  bytes.consume_front("\xEF\xBB\xBF");
  return bytes.str();
}

} // namespace gpuc::runtime

#endif // GPUC_RUNTIME_ENCODING_H
