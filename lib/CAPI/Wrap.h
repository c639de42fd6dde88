//===- Wrap.h - Between C++ values and the C API's --------------*- C++ -*-===//

#ifndef GPUC_LIB_CAPI_WRAP_H
#define GPUC_LIB_CAPI_WRAP_H

#include "gpuc-c/Support.h"

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

namespace gpuc::capi {

inline GpucString wrap(llvm::StringRef text) {
  return {text.data(), text.size()};
}

inline llvm::StringRef unwrap(GpucString text) {
  return {text.data, text.size};
}

/// Null for success. An error of the emulator keeps its kind, and any other
/// gets `kind`. Only libgpuc-runtime has this function.
GpucError *wrap(llvm::Error error, GpucErrorKind kind = GPUC_ERROR_LAUNCH);

} // namespace gpuc::capi

#endif // GPUC_LIB_CAPI_WRAP_H
