//===- BlockScales.h - Where the tensor cores find scales -------*- C++ -*-===//
//
// Scales travel in *groups* of 128 rows by 4 steps along k, which take 512
// bytes of shared memory. One `tcgen05.cp` moves a group into four columns of
// tensor memory, where each cell holds the four scales of a row. The rows of a
// right operand's scales are its columns.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_TARGET_BLOCKSCALES_H
#define GPUC_TARGET_BLOCKSCALES_H

#include "gpuc/Layout/Layout.h"

namespace gpuc {

inline constexpr int64_t scaleGroupRows = 128;
inline constexpr int64_t scalesPerCell = 4;
inline constexpr int64_t scaleGroupColumns = 4;
/// Finds a group, but for its address: no swizzle, and 128 bytes for each eight
/// of the copy's rows.
inline constexpr uint64_t scaleDescriptor =
    uint64_t{1} << 46 | uint64_t{128 / 16} << 32;

/// For `rows` by `count` scales in shared memory, padded to whole groups. It is
/// also how cuBLAS and CUTLASS keep them in global memory.
Layout scaleLayout(int64_t rows, int64_t count);

/// The columns that such a tile takes in tensor memory.
int64_t countScaleColumns(const Layout &scales);

/// The column, from the first of those, that holds scale `index` of `row`.
int64_t getScaleColumn(const Layout &scales, int64_t row, int64_t index);

} // namespace gpuc

#endif // GPUC_TARGET_BLOCKSCALES_H
