//===- Transform.h - Run passes by name on source text ----------*- C++ -*-===//

#ifndef GPUC_COMPILER_TRANSFORM_H
#define GPUC_COMPILER_TRANSFORM_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <string>

namespace gpuc {

struct TransformRequest {
  llvm::StringRef source;
  llvm::StringRef sourceName = "<source>";
  /// As for `gpuc-opt --pass-pipeline`, where `builtin.module(...)` is implied.
  /// If this is empty, the source is only verified and printed.
  llvm::StringRef pipeline;
  bool printLocations = false;
  bool printGeneric = false;
};

struct TransformResult {
  std::string text;
  std::string warnings;
};

/// An error holds rendered diagnostics. Several threads may call this at once.
llvm::Expected<TransformResult> transform(const TransformRequest &request);

} // namespace gpuc

#endif // GPUC_COMPILER_TRANSFORM_H
