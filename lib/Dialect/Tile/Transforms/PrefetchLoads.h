//===- PrefetchLoads.h - Loads that go ahead --------------------*- C++ -*-===//

#ifndef GPUC_LIB_DIALECT_TILE_TRANSFORMS_PREFETCHLOADS_H
#define GPUC_LIB_DIALECT_TILE_TRANSFORMS_PREFETCHLOADS_H

#include "gpuc/Dialect/Tile/Tile.h"

namespace gpuc::tile {

/// A short vector that is broadcast both along rows and along columns would
/// have to change threads. So it is loaded for each; if the loads go ahead,
/// they become one again.
void repeatSideLoads(LaunchOp launch);

/// With one CTA on an SM, nothing hides the latency of a load into registers.
/// So loads go ahead into shared memory instead, as far as `availableBytes`
/// leave room beside the MMAs, one step of which takes `operandBytes`.
void prefetchLoads(LaunchOp launch, int64_t availableBytes,
                   int64_t operandBytes);

} // namespace gpuc::tile

#endif // GPUC_LIB_DIALECT_TILE_TRANSFORMS_PREFETCHLOADS_H
