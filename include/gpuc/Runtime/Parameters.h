//===- Parameters.h - A kernel's parameters in memory -----------*- C++ -*-===//

#ifndef GPUC_RUNTIME_PARAMETERS_H
#define GPUC_RUNTIME_PARAMETERS_H

#include "gpuc/Runtime/Manifest.h"

#include "llvm/Support/MathExtras.h"

namespace gpuc::runtime {

/// The driver's limit on a kernel's parameters.
inline constexpr size_t kMaxParameterBytes = 32764;
inline constexpr size_t kTensorMapBytes = 128;
inline constexpr size_t kMaxTensorMapRank = 5;

/// A parameter's size, which is also its alignment.
inline size_t getByteSize(const Parameter &parameter) {
  const auto *value = std::get_if<ValueParameter>(&parameter);
  return value ? value->bytes : kTensorMapBytes;
}

/// Gives `parameter` the first aligned offset from `end` on, and advances
/// `end`.
inline size_t placeParameter(const Parameter &parameter, size_t &end) {
  size_t size = getByteSize(parameter);
  size_t offset = llvm::alignToPowerOf2(end, size);
  end = offset + size;
  return offset;
}

} // namespace gpuc::runtime

#endif // GPUC_RUNTIME_PARAMETERS_H
