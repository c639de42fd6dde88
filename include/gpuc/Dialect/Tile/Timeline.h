//===- Timeline.h - When things are live ------------------------*- C++ -*-===//

#ifndef GPUC_DIALECT_TILE_TIMELINE_H
#define GPUC_DIALECT_TILE_TIMELINE_H

#include "gpuc/Dialect/Tile/Tile.h"

namespace gpuc::tile {

/// Numbers the ops of a launch in program order.
class Timeline {
public:
  explicit Timeline(LaunchOp launch);

  /// A range of positions, with both its ends.
  struct Span {
    unsigned begin = 0, end = 0;
    bool overlaps(Span other) const {
      return begin <= other.end && other.begin <= end;
    }
  };

  /// From the start of `first` to the end of `last`, with the ops inside them.
  Span getSpan(mlir::Operation *first, mlir::Operation *last) const {
    return {spans.at(first).begin, spans.at(last).end};
  }

private:
  llvm::DenseMap<mlir::Operation *, Span> spans;
};

struct Occupancy {
  Timeline::Span span;
  int64_t bytes = 0;
};

/// The most bytes that are occupied at any one time.
int64_t countPeakBytes(llvm::ArrayRef<Occupancy> occupancies);

/// That `user` reads a copy of `tile` in shared memory. The copy is made where
/// the tile is defined, and serves all the uses that want the same `type`.
struct SharedUse {
  mlir::Value tile;
  mlir::Type type;
  mlir::Operation *user = nullptr;
  int64_t bytes = 0;
};

/// The most bytes that the copies take at any one time. The ops must be as old
/// as `timeline`.
int64_t countPeakBytes(const Timeline &timeline,
                       llvm::ArrayRef<SharedUse> uses);

} // namespace gpuc::tile

#endif // GPUC_DIALECT_TILE_TIMELINE_H
