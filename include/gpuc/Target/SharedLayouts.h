//===- SharedLayouts.h - Tiles in shared memory -----------------*- C++ -*-===//
//
// The shared layouts that the copy engine (TMA) and the tensor cores both
// understand. Elements have 8, 16, 32 or 64 bits.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_TARGET_SHAREDLAYOUTS_H
#define GPUC_TARGET_SHAREDLAYOUTS_H

#include "gpuc/Layout/Layout.h"

namespace gpuc {

/// The unit that a swizzle moves, and the widest access of one thread.
inline constexpr unsigned chunkBytes = 16;

/// The most dimensions that a tensor map has.
inline constexpr unsigned maxCopyRank = 5;

/// Whether shared memory can hold elements of that width.
bool isElementWidth(unsigned elementBits);

/// Lays out a tile of rank 1 to 5 as blocks of columns along `contiguousDim`;
/// within a block, the other dimensions are in row-major order. A block is as
/// wide as the widest swizzle, of 128, 64 or 32 bytes, that divides the extent
/// and is within `maxSwizzleBytes`; failing that it is 16 bytes, unswizzled.
/// Each block starts on `sharedAlignment`. A tile of one row has no use for a
/// swizzle, and is dense. None if a row is not a multiple of 16 bytes.
///
/// Warpgroups that split `contiguousDim` can share one instruction stream only
/// if their parts divide a block or are whole blocks: 192 16-bit columns over
/// two warpgroups need a `maxSwizzleBytes` of 64.
std::optional<Layout> swizzledLayout(llvm::ArrayRef<int64_t> shape,
                                     unsigned contiguousDim,
                                     unsigned elementBits,
                                     unsigned maxSwizzleBytes = 128);

/// The axis along which a shared layout has neighbours; 0 if it has none.
unsigned getDenseAxis(const Layout &layout);

/// What lies before the element at `origin`, but for the swizzle.
int64_t sharedByteOffset(const Layout &layout, llvm::ArrayRef<int64_t> origin,
                         unsigned elementBits);

/// The layout of the part of a tile that has `sizes` and starts at `origin`,
/// from its `sharedByteOffset` on. It spans as much as the tile, so that the
/// two step alike from slot to slot. None unless it starts on the alignment.
std::optional<Layout> sliceShared(const Layout &layout,
                                  llvm::ArrayRef<int64_t> origin,
                                  llvm::ArrayRef<int64_t> sizes,
                                  unsigned elementBits);

/// The bytes that a tile spans.
int64_t sharedBytes(const Layout &layout, unsigned elementBits);

/// The alignment in bytes that a tile needs: the swizzle's period, since the
/// hardware swizzles absolute addresses, and at least the 128 of a bulk copy.
int64_t sharedAlignment(const Layout &layout, unsigned elementBits);

/// Which of the hardware's swizzles a shared layout has: 128, 64, 32, or 0 if
/// it is unswizzled. None for any other swizzle, element width or kind of
/// layout.
std::optional<unsigned> matchSwizzleBytes(const Layout &layout,
                                          unsigned elementBits);

} // namespace gpuc

#endif // GPUC_TARGET_SHAREDLAYOUTS_H
