//===- PartialReads.h - Epilogues, one part at a time -----------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_PARTIALREADS_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_PARTIALREADS_H

#include "gpuc/Dialect/Tile/Tile.h"

namespace gpuc {

/// A store sends its tile in parts. Where that tile is made element by element
/// from an accumulator in tensor memory, each part can be read, loaded and made
/// by itself. That matters as a thread has a whole row, and so needs every
/// element of a bias too.
void readInParts(tile::LaunchOp launch);

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_PARTIALREADS_H
