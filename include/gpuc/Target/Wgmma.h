//===- Wgmma.h - Hopper's warpgroup MMA -------------------------*- C++ -*-===//
//
// One `wgmma` multiplies 64 x k by k x n, where k is 32 bytes, into the
// registers of four warps. It finds a shared operand through a descriptor,
// which can express only a few layouts. A plan covers a tile's product with
// such instructions; all warpgroups run the same ones, at different addresses.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_TARGET_WGMMA_H
#define GPUC_TARGET_WGMMA_H

#include "gpuc/Layout/Layout.h"

namespace gpuc {

/// A 32-bit accumulator, cut into `groupsM` x `groupsN` equal rectangles.
/// Warpgroup g holds rectangle (g % groupsM, g / groupsM), one block of 64 rows
/// after another. None unless a rectangle is a multiple of 64 x 8.
std::optional<Layout> accumulatorLayout(int64_t rows, int64_t columns,
                                        unsigned groupsM, unsigned groupsN);

/// An A operand in registers, to go with that accumulator; a register of the
/// layout is one element. With 16-bit elements and one group along n it equals
/// the accumulator's layout, so a product feeds the next without moving.
std::optional<Layout> operandALayout(int64_t rows, int64_t k, unsigned groupsM,
                                     unsigned elementBits,
                                     unsigned groupsN = 1);

struct WgmmaPlan {
  /// An operand in shared memory, whose tile starts on `sharedAlignment`.
  struct Operand {
    /// Whether m or n is contiguous, rather than k.
    bool mnMajor = false;
    /// Every field but the start address.
    uint64_t descriptor = 0;
    /// By warpgroup; added to every start address.
    llvm::SmallVector<int64_t> groupByteOffsets;
  };

  struct Instruction {
    /// The first of n/2 consecutive accumulator registers.
    unsigned firstRegister = 0;
    /// Whether this is the first step along k for those registers.
    bool firstOfSum = false;
    /// From the start of each tile.
    int64_t aByteOffset = 0;
    int64_t bByteOffset = 0;
    /// With `aInRegisters`, the first of k/2 consecutive elements of A.
    unsigned aFirstRegister = 0;
  };

  /// The shape of every instruction.
  int64_t n = 0;
  int64_t k = 0;
  /// If set, `a` and `aByteOffset` are unused.
  bool aInRegisters = false;
  Operand a;
  Operand b;
  /// In order of issue.
  llvm::SmallVector<Instruction> instructions;
};

/// Plans `acc += a * b` with the widest n that works. `a` is the shared or
/// register layout of an (m, k) tile, and `b` the shared layout of a (k, n)
/// tile. Only 16-bit operands can be MN-major, and `integer` operands have
/// fewer choices of n.
std::optional<WgmmaPlan> planWgmma(const Layout &acc, const Layout &a,
                                   const Layout &b, unsigned elementBits,
                                   bool integer = false);

} // namespace gpuc

#endif // GPUC_TARGET_WGMMA_H
