//===- Move.h - From one register layout to another -------------*- C++ -*-===//
//
// Every op that rearranges a tile is a *move*: two sets of slots are mapped
// into one space of coordinates, and each slot of the second takes the value of
// a slot of the first with the same coordinates. The op's index map is folded
// into the two mappings. A slice shifts its source, a broadcast gives its new
// axes a stride of zero, and a reshape flattens both sides. A slot that falls
// outside the space gives nothing, and may get anything.
//
// A move takes a *route* within each warp if there is a cheap one. Otherwise it
// is *staged* in shared memory, one box of the space at a time.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_TARGET_MOVE_H
#define GPUC_TARGET_MOVE_H

#include "gpuc/Layout/Distribution.h"
#include "gpuc/Target/SharedAccess.h"

#include <array>

namespace gpuc {

/// The most shared memory that any move, or any other collective, takes.
inline constexpr int64_t maxScratchBytes = int64_t{32} * 1024;

/// A slot's coordinates are those that `layout` gives it, dead or not, plus the
/// offsets. The shape of `layout` is the space.
struct MoveSide {
  MoveSide() = default;
  explicit MoveSide(Layout layout)
      : layout(std::move(layout)), offsets(this->layout.shape().size(), 0) {}

  Layout layout;
  Coordinates offsets;
  /// The axes with a further offset that is known only at run time.
  llvm::SmallVector<unsigned, 2> dynamicAxes;
  /// A loop's counter, which adds to the coordinates as a thread's index does.
  Mode sweep;
  /// Whether registers must be taken one by one, since each has a run-time
  /// offset or condition of its own.
  bool irregular = false;

  Coordinates getOffsets(int64_t reg) const;
  bool operator==(const MoveSide &) const = default;
};

struct Move {
  MoveSide from, to;
  /// The storage of one element: 1, 2, 4 or 8 bytes.
  unsigned elementBytes = 4;
  /// The number of tiles that move together.
  unsigned planes = 1;

  llvm::ArrayRef<int64_t> shape() const { return from.layout.shape(); }
};

/// What the threads of one side add to the coordinates.
class ThreadReach {
public:
  explicit ThreadReach(const MoveSide &side);

  /// Whether some thread may add, or every thread must add, from `low` to below
  /// `high` along `axis`.
  bool any(unsigned axis, int64_t low, int64_t high) const;
  bool all(unsigned axis, int64_t low, int64_t high) const;
  /// Whether some thread may take `point` to within `shape`.
  bool anyInside(llvm::ArrayRef<int64_t> point,
                 llvm::ArrayRef<int64_t> shape) const;
  /// One more than the most that a thread adds, run-time offsets aside.
  int64_t span(unsigned axis) const { return sums[axis].back() + 1; }

private:
  /// By axis, in increasing order.
  llvm::SmallVector<Coordinates, 4> sums;
  llvm::SmallVector<unsigned, 2> dynamicAxes;
};

//===----------------------------------------------------------------------===//
// Within warps
//===----------------------------------------------------------------------===//

/// The XOR of `images[i]` for each bit i that is set in `value`.
int64_t applyBitMap(llvm::ArrayRef<int64_t> images, int64_t value);

/// A function from lanes to lanes. The default is the identity.
struct LaneMap {
  std::array<int64_t, 5> images = {1, 2, 4, 8, 16};
  int64_t flip = 0;
  int64_t rotation = 0;

  int64_t apply(int64_t lane) const {
    return ((applyBitMap(images, lane) ^ flip) + rotation) % lanesPerWarp;
  }
  auto operator<=>(const LaneMap &) const = default;
};

/// The `lanes` of this mask take register `reg` of the lane that `source`
/// names.
struct RoutePiece {
  uint32_t lanes = 0;
  unsigned reg = 0;
  LaneMap source;
};

/// The pieces of each register of the destination; none if no thread needs it.
using Route = llvm::SmallVector<llvm::SmallVector<RoutePiece, 1>, 0>;

/// None if elements change warps, or if shared memory would be cheaper.
std::optional<Route> planRoute(const Move &move);

//===----------------------------------------------------------------------===//
// Through shared memory
//===----------------------------------------------------------------------===//

/// The one kind of load or store that a side of a move uses. A matrix access
/// covers a block of the space, which lies wholly inside or outside any box.
struct AccessForm {
  SharedAccess::Kind kind = SharedAccess::Kind::Vector;
  /// Where a thread's elements lie from its first, in operand order. Extents
  /// and strides are powers of two.
  Modes elements;
  /// Where the bytes start whose address a lane gives. In a matrix access those
  /// are a row of 16 bytes, which goes to other lanes.
  Modes lanes;

  bool isMatrix() const { return kind != SharedAccess::Kind::Vector; }
  int64_t size() const;
  /// The bytes behind each address.
  int64_t getBytes(int64_t elementBytes) const;
  /// `side`, with the lanes where their addresses are.
  MoveSide getAddressSide(MoveSide side) const;
};

/// Where the elements of a box are in shared memory.
struct Staging {
  /// Powers of two.
  Coordinates box;
  /// In bytes.
  Coordinates strides;
  /// A swizzle: bit i of the strided offset XORs `flips[i]` into it. These
  /// flip only the bits that choose a bank, which themselves flip nothing.
  llvm::SmallVector<int64_t> flips;
  /// The contiguous axis.
  unsigned axis = 0;
  AccessForm write, read;

  int64_t getStridedOffset(llvm::ArrayRef<int64_t> point) const;
  int64_t swizzle(int64_t offset) const {
    return offset ^ applyBitMap(flips, offset);
  }
};

/// The largest box that fits the scratch memory, cut where the fewest registers
/// straddle two boxes.
Coordinates chooseBox(const Move &move);

/// The staging without bank conflicts that takes the fewest instructions.
Staging planStaging(const Move &move, llvm::ArrayRef<int64_t> box);

/// The first coordinates of the boxes that cover `shape`, last axis fastest.
llvm::SmallVector<Coordinates> listBoxes(llvm::ArrayRef<int64_t> shape,
                                         llvm::ArrayRef<int64_t> box);

/// The extents of the part of the box at `start` that is within `shape`.
Coordinates clipBox(llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> box,
                    llvm::ArrayRef<int64_t> start);

/// One load or store of each thread.
struct StagedAccess {
  /// Of its first element.
  Coordinates offsets;
  /// Its registers, each with the position of its element in the access.
  llvm::SmallVector<std::pair<unsigned, unsigned>, 4> registers;
};

/// Groups the registers of `side` into accesses of that form.
llvm::SmallVector<StagedAccess, 0> listAccesses(const MoveSide &side,
                                                const AccessForm &form);

/// The shared memory that `move` takes; 0 if it has a route.
int64_t getScratchBytes(const Move &move);

} // namespace gpuc

#endif // GPUC_TARGET_MOVE_H
