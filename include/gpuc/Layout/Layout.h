//===- Layout.h - Where a tile's elements live ------------------*- C++ -*-===//
//
// A layout is a function from named indices to coordinates. Each index is
// written in a mixed radix, and each digit, times a stride, is added to one
// output. A digit is described by a mode: (extent, stride, axis).
//
// A *register layout* says which element of a tile each thread holds in each
// register. This one is a warp's share of a tensor-core result, 16 x 24:
//
//   register = [(2, 1, 1), (2, 8, 0), (3, 8, 1)]
//   lane     = [(4, 2, 1), (8, 1, 0)]                    -> [16, 24]
//
// Register 11 has the digits (1, 1, 2) and lane 6 has (2, 1), so that slot
// holds row 1*8 + 1*1 = 9, column 1*1 + 2*8 + 2*2 = 21. Nothing here needs a
// power of two: a tile may be 176 wide, and be spread over three warpgroups.
//
// Slots and elements need not pair off. Here 257 elements are spread over the
// lanes, and each of four warps has them all:
//
//   register = [(9, 32, 0)], lane = [(32, 1, 0)], warp = [(4, 0, 0)] -> [257]
//
// A stride of zero *replicates*. A slot whose coordinates fall outside the
// shape, as register 8 does in all lanes but the first, is *dead*.
//
// A *shared layout* runs the other way, from a tile's coordinates to an offset
// in elements. This is a 16 x 128 tile, stored as two blocks of 64 columns:
//
//   dim0 = [(16, 64, 0)], dim1 = [(64, 1, 0), (2, 1024, 0)] -> [2048]
//   swizzle(3, 3, 3)
//
// Element (2, 70) is at 2*64 + 6*1 + 1*1024 = 1158 before the swizzle, which
// XORs bits 6 to 8 into bits 3 to 5 and gives 1174. That spreads a column over
// the memory banks.
//
// A layout keeps its modes in a canonical form, so two that are spelled
// differently but add up to the same coordinates compare equal.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LAYOUT_LAYOUT_H
#define GPUC_LAYOUT_LAYOUT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace gpuc {

/// One digit of an index. It takes `extent` values and adds `digit * stride` to
/// the output `axis`.
struct Mode {
  int64_t extent = 1;
  int64_t stride = 0;
  unsigned axis = 0;

  bool operator==(const Mode &) const = default;
};

/// The digits of one index, fastest first.
using Modes = llvm::SmallVector<Mode, 4>;

using Coordinates = llvm::SmallVector<int64_t, 4>;

/// XORs the `bits` bits from `base + shift` into those from `base`. The two
/// fields are disjoint, so a swizzle is its own inverse. The default does
/// nothing.
struct Swizzle {
  unsigned bits = 0;
  unsigned base = 0;
  unsigned shift = 0;

  int64_t apply(int64_t offset) const {
    return offset ^ (((offset >> (base + shift)) & mask()) << base);
  }
  /// The low `bits` bits.
  int64_t mask() const { return (int64_t{1} << bits) - 1; }
  /// The distance after which the pattern repeats.
  int64_t period() const {
    return bits ? int64_t{1} << (base + shift + bits) : 1;
  }

  bool operator==(const Swizzle &) const = default;
};

/// The name of an index: a level of the hardware, or a dimension of a tile.
class Input {
public:
  // NOLINTNEXTLINE(readability-identifier-naming): they read as enumerators.
  static const Input Register, Lane, Warp, CTA;
  static constexpr Input dim(unsigned index) { return Input(firstDim + index); }

  /// The inverse of `name`.
  static std::optional<Input> parse(llvm::StringRef name);
  /// "register", "lane", "warp", "cta", "dim0", "dim1", ...
  std::string name() const;

  bool isDim() const { return id >= firstDim; }

  auto operator<=>(const Input &) const = default;
  friend llvm::hash_code hash_value(Input input) {
    return llvm::hash_value(input.id);
  }

private:
  static constexpr unsigned firstDim = 4;
  constexpr explicit Input(unsigned id) : id(id) {}

  unsigned id;
};

inline constexpr Input Input::Register{0};
inline constexpr Input Input::Lane{1};
inline constexpr Input Input::Warp{2};
inline constexpr Input Input::CTA{3};

class Layout {
public:
  using InputModes = std::pair<Input, Modes>;

  /// No size, stride or coordinate exceeds this, so their products fit 64 bits.
  static constexpr int64_t maxExtent = int64_t{1} << 31;

  /// One slot, holding a scalar.
  Layout() = default;

  /// For parts that are known to be valid; see `create`.
  Layout(llvm::ArrayRef<InputModes> inputs, llvm::ArrayRef<int64_t> shape,
         std::optional<Swizzle> swizzle = std::nullopt);

  /// Checks that extents are positive, strides are not negative, axes exist,
  /// and the inputs are distinct and are either hardware levels or `dim0` to
  /// some `dimN`. A swizzle needs a single output, which it maps to itself.
  static llvm::Expected<Layout>
  create(llvm::ArrayRef<InputModes> inputs, llvm::ArrayRef<int64_t> shape,
         std::optional<Swizzle> swizzle = std::nullopt);

  /// In the order register, lane, warp, CTA, or by dimension. A hardware level
  /// of size 1 is left out.
  llvm::SmallVector<Input, 4> inputs() const;
  /// Empty for an input that the layout lacks.
  llvm::ArrayRef<Mode> modes(Input input) const;
  /// The number of values that `input` takes; 1 if the layout lacks it.
  int64_t size(Input input) const;
  /// The logical extent of each output.
  llvm::ArrayRef<int64_t> shape() const { return extents; }
  std::optional<Swizzle> swizzle() const { return xorStage; }

  /// Whether the inputs are a tile's dimensions and the output is an offset.
  /// At rank 0, a shared layout is `-> [1]`, and a register layout has no
  /// output.
  bool isShared() const;
  /// Whether the inputs are a tile's dimensions and the outputs are a lane of
  /// tensor memory and a place along it, in elements.
  bool isTensorMemory() const;
  /// The size of each of `inputs()`: for a shared layout, the tile's shape.
  Coordinates inputSizes() const;

  /// The coordinates of a slot; none if it is dead or an index is out of range.
  /// Inputs that are not named are 0.
  std::optional<Coordinates>
  apply(llvm::ArrayRef<std::pair<Input, int64_t>> indices) const;
  /// What one index adds to the coordinates, before the swizzle and whether or
  /// not the slot is dead.
  Coordinates contribution(Input input, int64_t index) const;

  /// One more than the largest coordinate of any slot, dead or not, on `axis`.
  int64_t span(unsigned axis) const;
  bool hasDeadSlots() const;
  /// Whether `input` has a mode of stride 0.
  bool isReplicated(Input input) const;
  /// Whether each element has exactly one slot, replication aside.
  bool coversExactly() const;

  /// Transposes a shared layout: new dimension i is old dimension `perm[i]`.
  Layout permuteInputs(llvm::ArrayRef<unsigned> perm) const;
  /// Transposes a register layout: new axis i is old axis `perm[i]`.
  Layout permuteOutputs(llvm::ArrayRef<unsigned> perm) const;

  /// Prints `dim0 = [(8, 8, 0)], dim1 = [(8, 1, 0)] -> [64] swizzle(1, 2, 3)`.
  void print(llvm::raw_ostream &os) const;

  bool operator==(const Layout &) const = default;
  friend llvm::hash_code hash_value(const Layout &layout);

private:
  /// Sorted by input, and coalesced.
  llvm::SmallVector<InputModes, 0> entries;
  Coordinates extents;
  std::optional<Swizzle> xorStage;
};

llvm::hash_code hash_value(const Mode &mode);
llvm::hash_code hash_value(const Layout &layout);
llvm::raw_ostream &operator<<(llvm::raw_ostream &os, const Layout &layout);

/// Whether `perm` lists each number below `rank` once.
bool isPermutation(llvm::ArrayRef<unsigned> perm, size_t rank);

struct RegisterSlice {
  Layout layout;
  /// The source register of each of the slice's registers.
  llvm::SmallVector<unsigned> registers;
};

/// The sub-tile of `sizes` at `offsets`, if every thread gets its part by
/// keeping the same registers. Where the sub-tile ends inside a register, the
/// threads beyond the end are left with dead slots.
std::optional<RegisterSlice> sliceRegisters(const Layout &layout,
                                            llvm::ArrayRef<int64_t> offsets,
                                            llvm::ArrayRef<int64_t> sizes);

} // namespace gpuc

#endif // GPUC_LAYOUT_LAYOUT_H
