//===- SharedAccess.h - Between registers and shared memory -----*- C++ -*-===//
//
// A plan moves a tile between a register layout and a shared layout, in either
// direction. Each thread computes one address, and each instruction adds a
// constant: it accesses the element at
//
//   swizzle(address(lane, warp) + offset)
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_TARGET_SHAREDACCESS_H
#define GPUC_TARGET_SHAREDACCESS_H

#include "gpuc/Layout/Layout.h"

namespace gpuc {

struct SharedAccess {
  enum class Kind : uint8_t {
    /// `ldmatrix` or `stmatrix`, for 16-bit elements.
    Matrix,
    /// The same with `.trans`.
    TransposedMatrix,
    /// A load or store of 1, 2, 4, 8 or 16 consecutive elements per thread.
    Vector,
  };

  struct Instruction {
    /// The registers of the layout, one element each, in operand order. For a
    /// matrix access there are 2, 4 or 8, for `.x1`, `.x2` or `.x4`; the width
    /// may differ from one instruction to the next.
    llvm::SmallVector<unsigned> registers;
    /// In elements.
    int64_t offset = 0;
  };

  Kind kind = Kind::Vector;
  /// From (lane, warp) to an offset in elements. It has no swizzle.
  Layout address;
  /// They name each register once, replicas included.
  llvm::SmallVector<Instruction> instructions;
  /// If not 0, the lanes that have this bit take each pair of instructions in
  /// the other order, which costs a select for each register and avoids bank
  /// conflicts. The offsets of every pair are equally far apart.
  int64_t swappingLanes = 0;
};

/// The plan with the fewest instructions. None if `registers` has dead slots,
/// or if the distance between two registers' addresses depends on the thread;
/// see `swizzledLayout` for how that arises and how to avoid it.
std::optional<SharedAccess> planSharedAccess(const Layout &registers,
                                             const Layout &shared,
                                             unsigned elementBits);

/// The passes that bank conflicts add to all of the first warp's instructions.
unsigned countBankConflicts(const SharedAccess &access, const Layout &shared,
                            unsigned elementBits);

} // namespace gpuc

#endif // GPUC_TARGET_SHAREDACCESS_H
