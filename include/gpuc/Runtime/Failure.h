//===- Failure.h - Errors with a formatted message --------------*- C++ -*-===//

#ifndef GPUC_RUNTIME_FAILURE_H
#define GPUC_RUNTIME_FAILURE_H

#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"

namespace gpuc::runtime {

/// An error whose message is formatted as by `llvm::formatv`.
template <typename... Ts>
llvm::Error fail(const char *format, Ts &&...values) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Ts>(values)...).str());
}

/// Puts "`context`: " before the message of `error`, if it is a failure.
inline llvm::Error withContext(const llvm::Twine &context, llvm::Error error) {
  if (!error)
    return error;
  return llvm::createStringError(context + ": " +
                                 llvm::toString(std::move(error)));
}

} // namespace gpuc::runtime

#endif // GPUC_RUNTIME_FAILURE_H
