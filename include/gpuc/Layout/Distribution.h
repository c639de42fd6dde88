//===- Distribution.h - Register layouts for tile ops -----------*- C++ -*-===//
//
// How a tile is spread over threads when nothing dictates it, and the layouts
// that let an op leave every element in its thread.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LAYOUT_DISTRIBUTION_H
#define GPUC_LAYOUT_DISTRIBUTION_H

#include "gpuc/Layout/Layout.h"

namespace gpuc {

inline constexpr int64_t lanesPerWarp = 32;

/// A layout over 32 lanes and `warps` warps for coalesced accesses. `order`
/// lists the axes, fastest first. A thread holds runs of `vector` elements of
/// the fastest axis (or all of it, if it is shorter) in consecutive registers,
/// and neighbouring lanes hold neighbouring runs. Among such layouts this one
/// has the fewest registers, and then the fewest warps along the fastest axis.
/// Threads that a small tile has no use for replicate it.
Layout blockedLayout(llvm::ArrayRef<int64_t> shape,
                     llvm::ArrayRef<unsigned> order, int64_t vector,
                     unsigned warps);

/// The layout of a reduction's result, and of a broadcast's source. Register
/// modes on `axes` vanish; lane and warp modes on them replicate.
Layout dropAxes(const Layout &layout, llvm::ArrayRef<unsigned> axes);

/// The layout in which each slot holds the same element after a row-major
/// reshape to `shape`, if there is one.
std::optional<Layout> reshapeLayout(const Layout &layout,
                                    llvm::ArrayRef<int64_t> shape);

/// The same slots in a space of `shape`, where a step along axis i becomes one
/// of `steps[i]`, whose extent is ignored.
Layout mapAxes(const Layout &layout, llvm::ArrayRef<Mode> steps,
               llvm::ArrayRef<int64_t> shape);

/// Cuts each element into `parts` along the last axis, which take consecutive
/// registers.
Layout splitElements(const Layout &layout, int64_t parts);

/// The layout in which each thread holds the same bits after those of the last
/// axis are regrouped into elements of another width, if there is one.
std::optional<Layout> regroupLayout(const Layout &layout, unsigned fromBits,
                                    unsigned toBits);

} // namespace gpuc

#endif // GPUC_LAYOUT_DISTRIBUTION_H
