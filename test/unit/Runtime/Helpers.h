//===- Helpers.h - Builds manifests, and reads errors -----------*- C++ -*-===//

#ifndef GPUC_TEST_UNIT_RUNTIME_HELPERS_H
#define GPUC_TEST_UNIT_RUNTIME_HELPERS_H

#include "gpuc/Runtime/Arguments.h"

#include <gmock/gmock.h>

namespace gpuc::runtime::test {

inline constexpr StaticSize kDynamic = std::nullopt;

/// Empty for success.
inline std::string messageOf(llvm::Error error) {
  return llvm::toString(std::move(error));
}

template <typename T>
std::string messageOf(llvm::Expected<T> value) {
  return messageOf(value.takeError());
}

inline ValueId append(Function &function, HostValue value) {
  function.values.push_back(std::move(value));
  return function.values.size() - 1;
}

inline ValueId constant(Function &function, int64_t value) {
  return append(function, {.constant = value});
}

/// For tests that never touch the memory.
inline void *fakeAddress(uintptr_t address) {
  return reinterpret_cast<void *>(address);
}

} // namespace gpuc::runtime::test

#endif // GPUC_TEST_UNIT_RUNTIME_HELPERS_H
