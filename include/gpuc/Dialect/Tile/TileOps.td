//===- TileOps.td - Operations on tiles --------------------*- tablegen -*-===//

#ifndef GPUC_DIALECT_TILE_TILEOPS_TD
#define GPUC_DIALECT_TILE_TILEOPS_TD

include "gpuc/Dialect/Tile/MemoryOps.td"
include "gpuc/Dialect/Tile/MmaOps.td"
include "gpuc/Dialect/Tile/ShapeOps.td"
include "gpuc/Dialect/Tile/ReductionOps.td"
include "gpuc/Dialect/Tile/ElementwiseOps.td"
include "gpuc/Dialect/Tile/InternalOps.td"

#endif // GPUC_DIALECT_TILE_TILEOPS_TD
