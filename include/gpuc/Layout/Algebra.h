//===- Algebra.h - Operations on layouts ------------------------*- C++ -*-===//
//
// CuTe's layout algebra, for any extents. A list of modes is a function of one
// index; below, `4:2` is a mode of extent 4 and stride 2 on axis 0. An
// operation whose result is not such a function returns none, never an
// approximation.
//
// Operations that treat an output as an index need all its modes on axis 0.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LAYOUT_ALGEBRA_H
#define GPUC_LAYOUT_ALGEBRA_H

#include "gpuc/Layout/Layout.h"

namespace gpuc {

/// The number of indices: the product of the extents.
int64_t domainSize(llvm::ArrayRef<Mode> modes);

/// What `index`, which is below `domainSize(modes)`, adds to the output `axis`.
int64_t evaluate(llvm::ArrayRef<Mode> modes, int64_t index, unsigned axis = 0);

/// Whether every value of `modes` is a multiple of `unit`.
bool stridesAreMultiples(llvm::ArrayRef<Mode> modes, int64_t unit);

/// The shortest spelling of the same function, which is unique.
///   [2:1, 1:7, 3:2] = [6:1]
Modes coalesce(llvm::ArrayRef<Mode> modes);

/// The coalesced modes that take index i to `points[i]`.
///   0, 4, 8, 1, 5, 9 = [3:4, 2:1]
std::optional<Modes> inferModes(llvm::ArrayRef<Coordinates> points);

/// `outer(inner(i))`. Fails if `inner` leaves the domain of `outer`, or if
/// adding its modes carries from one digit of `outer` into the next.
///   [6:8, 2:2] after [4:3, 3:1] = [2:24, 2:2, 3:8]
std::optional<Modes> compose(llvm::ArrayRef<Mode> outer,
                             llvm::ArrayRef<Mode> inner);

/// The same for whole layouts: axis i of `inner` feeds `dim(i)` of `outer`. A
/// shared layout after a register layout gives each slot's address. Also fails
/// if `inner` has dead slots or a swizzle.
std::optional<Layout> compose(const Layout &outer, const Layout &inner);

/// The increasing modes that, with the unreplicated ones of `modes`, reach each
/// offset below `size` exactly once.
///   [4:2] in 24 = [2:1, 3:8]
std::optional<Modes> complement(llvm::ArrayRef<Mode> modes, int64_t size);

/// An `r` with `modes(r(i)) = i`, as long as whole modes make it. Its size is
/// the length of the contiguous run of offsets that starts at 0.
///   [3:4, 2:1] = [2:3]
Modes rightInverse(llvm::ArrayRef<Mode> modes);

/// An `l` with `l(modes(i)) = i`. Fails unless each stride, in increasing
/// order, divides the next and leaves room for its mode.
///   [3:4, 2:1] = [4:3, 3:1]
std::optional<Modes> leftInverse(llvm::ArrayRef<Mode> modes);

/// A function of two indices: `tile(i) + rest(j)` is element i of tile j.
struct Tiling {
  Modes tile;
  Modes rest;
};

/// Splits `modes` into the elements that `tiler` selects and their repeats.
///   [12:5] by [3:2] = tile [3:10], rest [2:5, 2:30]
std::optional<Tiling> logicalDivide(llvm::ArrayRef<Mode> modes,
                                    llvm::ArrayRef<Mode> tiler);

/// Repeats `tile` in the pattern `repeats`, over the offsets that it leaves
/// free.
///   [2:2] by [4:1] = tile [2:2], rest [2:1, 2:4]
std::optional<Tiling> logicalProduct(llvm::ArrayRef<Mode> tile,
                                     llvm::ArrayRef<Mode> repeats);

/// The extra passes that shared memory takes when lane i accesses `bytes` bytes
/// (a power of two up to 16) at `addresses[i]`. It has 32 banks of 4 bytes, and
/// serves at once as many consecutive lanes as ask for 128 bytes. An 8 x 8
/// matrix of `ldmatrix` counts as eight lanes of 16 bytes.
unsigned countBankConflicts(llvm::ArrayRef<int64_t> addresses, unsigned bytes);

} // namespace gpuc

#endif // GPUC_LAYOUT_ALGEBRA_H
