//===- Wrap.h - Between C++ values and the C API's --------------*- C++ -*-===//

#ifndef GPUC_LIB_CAPI_WRAP_H
#define GPUC_LIB_CAPI_WRAP_H

#include "gpuc-c/Support.h"

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <algorithm>
#include <cstring>

namespace gpuc::capi {

inline GpucString wrap(llvm::StringRef text) {
  return {text.data(), text.size()};
}

inline llvm::StringRef unwrap(GpucString text) {
  return {text.data, text.size};
}

/// Reads a caller's options, which may be null or from an older header.
template <typename Options>
Options readOptions(const Options *given) {
  Options options{};
  if (given)
    std::memcpy(&options, given, std::min(given->structSize, sizeof(Options)));
  return options;
}

/// Null for success. An error of the emulator keeps its kind, and any other
/// gets `kind`. Only libgpuc-runtime has this function.
GpucError *wrap(llvm::Error error, GpucErrorKind kind);

} // namespace gpuc::capi

#endif // GPUC_LIB_CAPI_WRAP_H
