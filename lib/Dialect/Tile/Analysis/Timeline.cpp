//===- Timeline.cpp - When things are live --------------------------------===//

#include "gpuc/Dialect/Tile/Timeline.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

Timeline::Timeline(LaunchOp launch) {
  unsigned position = 0;
  launch->walk([&](Operation *op, const WalkStage &stage) {
    if (stage.isBeforeAllRegions())
      spans[op].begin = position++;
    if (stage.isAfterAllRegions())
      spans[op].end = position++;
  });
}

int64_t tile::countPeakBytes(const Timeline &timeline,
                             ArrayRef<SharedUse> uses) {
  DenseMap<std::pair<Value, Type>, Occupancy> copies;
  for (SharedUse use : uses) {
    // Leaving a region, or a trip of a loop, ends what was defined in it.
    Operation *last = use.user, *first = use.tile.getDefiningOp();
    while (last->getBlock() != use.tile.getParentBlock())
      last = last->getParentOp();
    Timeline::Span span =
        timeline.getSpan(first ? first : last->getParentOp(), last);
    if (first)
      span.begin = timeline.getSpan(first, first).end;
    Occupancy &copy = copies[{use.tile, use.type}];
    copy = {{span.begin, std::max(span.end, copy.span.end)}, use.bytes};
  }

  return countPeakBytes(llvm::to_vector(llvm::make_second_range(copies)));
}

int64_t tile::countPeakBytes(ArrayRef<Occupancy> occupancies) {
  SmallVector<std::pair<unsigned, int64_t>> changes;
  for (const Occupancy &copy : occupancies)
    changes.append(
        {{copy.span.begin, copy.bytes}, {copy.span.end + 1, -copy.bytes}});
  llvm::sort(changes);
  int64_t live = 0, peak = 0;
  for (int64_t change : llvm::make_second_range(changes))
    peak = std::max(peak, live += change);
  return peak;
}
