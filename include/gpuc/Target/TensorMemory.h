//===- TensorMemory.h - Layouts for tensor memory ---------------*- C++ -*-===//
//
// Tensor memory has 128 lanes of 32-bit cells. A warp reaches only the quarter
// of the lanes that its number within its warpgroup names, and an MMA keeps row
// r of a tile in lane r. So the natural register layout has a thread for each
// row.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_TARGET_TENSORMEMORY_H
#define GPUC_TARGET_TENSORMEMORY_H

#include "gpuc/Layout/Layout.h"

namespace gpuc {

inline constexpr int64_t tensorLanes = 128;
/// One cell of every lane.
inline constexpr int64_t tensorColumnBytes = tensorLanes * 4;
/// An address has a lane in its high half and a column in its low half.
inline constexpr int64_t tensorLaneStride = 1 << 16;
/// Tiles start on multiples of 16 columns, as those of other compilers do.
inline constexpr int64_t tensorAlignment = 16 * tensorColumnBytes;

/// An MMA may also have this many rows. It takes as long, and uses the first
/// half of each warp's lanes.
inline constexpr int64_t shortRows = 64;

/// A matrix whose blocks of 128 rows lie one after another along the lanes.
/// `rows` is a multiple of 128, or `shortRows`.
Layout tensorMemoryLayout(int64_t rows, int64_t columns);

/// A wide accumulator of `shortRows` is *folded*: the second half of its
/// columns takes the lanes that the first leaves idle. Its left operand must
/// then be in shared memory, since one in tensor memory has the lanes of its
/// accumulator.
inline bool isFolded(int64_t rows, int64_t columns) {
  return rows == shortRows && columns > 256;
}

/// As `tensorMemoryLayout`, and folded if it is such.
Layout tensorAccumulatorLayout(int64_t rows, int64_t columns);

/// The bytes of the columns that a tile spans. Narrow elements share a cell.
int64_t tensorBytes(const Layout &layout, unsigned elementBits);

/// A thread for each row. Warpgroup g has part g % groupsM of the rows, and
/// takes turns with others along them in runs of 32 or 16 columns, so that all
/// have a share in any part that is stored. None unless each gets a multiple of
/// 128 x 16. With `shortRows`, a row has two threads, which halve each run.
std::optional<Layout> rowLayout(int64_t rows, int64_t columns, unsigned groupsM,
                                unsigned groupsN);

} // namespace gpuc

#endif // GPUC_TARGET_TENSORMEMORY_H
