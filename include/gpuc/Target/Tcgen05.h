//===- Tcgen05.h - Blackwell's MMA and tensor-memory moves ------*- C++ -*-===//
//
// One `tcgen05.mma` multiplies 128 or 64 x k by k x n, where k is 32 bytes,
// into n columns of tensor memory. It finds shared operands as `wgmma` does.
// One `tcgen05.ld` or `st` moves neighbouring cells of a thread's own lane.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_TARGET_TCGEN05_H
#define GPUC_TARGET_TCGEN05_H

#include "gpuc/Layout/Layout.h"

namespace gpuc {

struct Tcgen05Plan {
  /// An operand in shared memory, whose tile starts on `sharedAlignment`.
  struct Operand {
    /// Whether m or n is contiguous, rather than k.
    bool mnMajor = false;
    /// Every field but the start address.
    uint64_t descriptor = 0;
  };

  struct Instruction {
    /// Where its part of the product starts along m, n and k.
    int64_t row = 0, column = 0, step = 0;
    /// From the start of each tile: as an address in tensor memory, or in bytes
    /// of shared memory.
    int64_t accOffset = 0, aOffset = 0, bOffset = 0;
  };

  /// The shape of every instruction, in each of the CTAs that share it.
  int64_t m = 0, n = 0, k = 0;
  unsigned ctas = 1;
  /// If set, `a` is unused.
  bool aInTensorMemory = false;
  Operand a;
  Operand b;
  /// In order of issue, which has k innermost.
  llvm::SmallVector<Instruction> instructions;
};

/// Plans `acc += a * b` with the widest n that works. `acc` is in tensor
/// memory, `a` is an (m, k) tile there or in shared memory, and `b` is a (k, n)
/// tile in shared memory. Sizes are the layouts' own, with any padding: m is 64
/// or a multiple of 128, n of 16, and k of 32 bytes. 32-bit operands must be
/// K-major. With two `ctas`, `b` has half the columns.
std::optional<Tcgen05Plan> planTcgen05(const Layout &acc, const Layout &a,
                                       const Layout &b, unsigned elementBits,
                                       unsigned ctas = 1);

struct TensorAccess {
  struct Instruction {
    /// The lane counts from the first that the warp reaches.
    int64_t lane = 0, column = 0;
    /// The elements of a power of two of cells, in order.
    llvm::SmallVector<unsigned> registers;
  };

  /// From a warp's number in its role to what it adds to every column.
  Modes warpColumns;
  /// If set, both halves of a warp reach the same 16 lanes, and the second
  /// half is this many columns further.
  std::optional<int64_t> halfOffset;
  /// Registers that lie beyond the tile's padding in all threads are in none.
  llvm::SmallVector<Instruction> instructions;
};

/// Plans the move of a matrix between `registers` and `tensor` memory, dead
/// slots included. None unless each thread holds whole cells of a lane that it
/// reaches.
std::optional<TensorAccess> planTensorAccess(const Layout &registers,
                                             const Layout &tensor,
                                             unsigned elementBits);

} // namespace gpuc

#endif // GPUC_TARGET_TCGEN05_H
