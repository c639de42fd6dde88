//===- Descriptors.h - How MMAs find shared operands ------------*- C++ -*-===//
//
// `wgmma` and `tcgen05.mma` read the same few layouts, through descriptors that
// differ in one constant bit.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_TARGET_DESCRIPTORS_H
#define GPUC_LIB_TARGET_DESCRIPTORS_H

#include "gpuc/Layout/Layout.h"

#include "llvm/ADT/STLExtras.h"

namespace gpuc {

/// What one instruction consumes along k.
inline constexpr int64_t instructionKBits = 256;
inline constexpr int64_t maxInstructionN = 256;
/// Operands are built from core matrices of eight rows.
inline constexpr int64_t coreRows = 8;

inline bool isOperandWidth(unsigned elementBits) {
  return llvm::is_contained({8U, 16U, 32U}, elementBits);
}

/// One dimension of a shared operand, and the windows of it that instructions
/// read. A window starts at the sum of a local and a warpgroup's origin.
struct Windows {
  /// From a coordinate to an offset in elements.
  llvm::ArrayRef<Mode> modes;
  int64_t extent;
  llvm::SmallVector<int64_t> local;
  llvm::SmallVector<int64_t> groups = {0};
};

struct SharedOperand {
  bool mnMajor = false;
  /// The strides and the swizzle.
  uint64_t descriptor = 0;
};

/// One descriptor that reads every window, from that window's start address.
std::optional<SharedOperand> matchOperand(const Layout &shared,
                                          const Windows &mn, const Windows &k,
                                          unsigned elementBits);

} // namespace gpuc

#endif // GPUC_LIB_TARGET_DESCRIPTORS_H
