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

/// Reads a caller's options, which may be null or from another version's
/// header. None is ever ignored: what cannot be read is an error of `kind`.
template <typename Options>
[[nodiscard]] GpucError *readOptions(const Options *given, Options &options,
                                     GpucErrorKind kind) {
  options = {};
  if (!given)
    return nullptr;
  if (given->structSize < sizeof(given->structSize))
    return gpucErrorCreate(kind, wrap("the options' structSize is not set"));
  llvm::StringRef bytes(reinterpret_cast<const char *>(given),
                        given->structSize);
  if (bytes.find_first_not_of('\0', sizeof(Options)) != llvm::StringRef::npos)
    return gpucErrorCreate(
        kind, wrap("an option is set that this version of gpuc does not have"));
  std::memcpy(&options, given, std::min(bytes.size(), sizeof(Options)));
  return nullptr;
}

/// Null for success. An error of the emulator keeps its kind, and any other
/// gets `kind`. Only libgpuc-runtime has this function.
GpucError *wrap(llvm::Error error, GpucErrorKind kind);

} // namespace gpuc::capi

#endif // GPUC_LIB_CAPI_WRAP_H
