//===- Pieces.h - The pieces of a concatenation -----------------*- C++ -*-===//

#ifndef GPUC_DIALECT_TILE_PIECES_H
#define GPUC_DIALECT_TILE_PIECES_H

#include "gpuc/Dialect/Tile/Tile.h"

namespace gpuc::tile {

/// Where `piece`, an operand of a concatenation, starts in the result.
inline Coordinates getPieceOrigin(mlir::OpOperand &piece) {
  auto op = mlir::cast<ConcatenateOp>(piece.getOwner());
  Coordinates origin(op.getType().getRank());
  for (mlir::Value before :
       op.getSources().take_front(piece.getOperandNumber()))
    origin[op.getDim()] += getShape(before.getType())[op.getDim()];
  return origin;
}

} // namespace gpuc::tile

#endif // GPUC_DIALECT_TILE_PIECES_H
