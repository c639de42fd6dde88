//===- Storage.h - The memory of rings --------------------------*- C++ -*-===//

#ifndef GPUC_DIALECT_PIPE_STORAGE_H
#define GPUC_DIALECT_PIPE_STORAGE_H

#include "gpuc/Dialect/Pipe/Pipe.h"

namespace gpuc::pipe {

inline int64_t countBytes(RingOp ring) {
  return ring.getDepth() * ring.getType().getSlotBytes();
}

/// Whether `ring` has a byte in this range. Without addresses it has not.
inline bool overlaps(RingOp ring, std::optional<int64_t> offset,
                     int64_t bytes) {
  std::optional<int64_t> own = ring.getOffset();
  return own && offset &&
         std::max(*own, *offset) <
             std::min(*own + countBytes(ring), *offset + bytes);
}

inline bool shareMemory(RingOp a, RingOp b) {
  return a != b &&
         a.getType().isInTensorMemory() == b.getType().isInTensorMemory() &&
         overlaps(a, b.getOffset(), countBytes(b));
}

inline bool sharesScratch(RingOp ring) {
  mlir::Operation *launch = ring->getParentOp();
  return !ring.getType().isInTensorMemory() &&
         overlaps(ring, getMark(launch, kScratchOffsetAttr),
                  getMark(launch, kScratchBytesAttr).value_or(0));
}

} // namespace gpuc::pipe

#endif // GPUC_DIALECT_PIPE_STORAGE_H
