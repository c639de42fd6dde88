//===- Tiles.h - Tiles whose dimensions are axes ----------------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_LINALGTOTILE_TILES_H
#define GPUC_LIB_CONVERSION_LINALGTOTILE_TILES_H

#include "Emitter.h"

namespace gpuc::fusion {

/// A scalar if it has no axes.
struct Tile {
  mlir::Value value;
  SmallVector<unsigned, 3> axes;
};

/// The ops of a plan that need no loops.
class TileBuilder : public mlir::ImplicitLocOpBuilder {
public:
  TileBuilder(mlir::OpBuilder &b, Host &host, const Plan &plan)
      : ImplicitLocOpBuilder(b.getUnknownLoc(), b), host(host), plan(plan) {}

  using Lookup = llvm::function_ref<Tile(Expr)>;

  mlir::Type getTileType(mlir::Type element, ArrayRef<unsigned> axes) const;
  /// Transposes and broadcasts `tile`.
  mlir::Value align(const Tile &tile, ArrayRef<unsigned> axes);
  /// The order of `axes` that moves the least of `operands`.
  SmallVector<unsigned, 3> chooseOrder(AxisSet axes, ArrayRef<Expr> operands,
                                       Lookup get) const;

  Tile emitPositions(unsigned axis, mlir::Value origin);
  Tile emitElementwise(Expr expr, Lookup get);
  Tile emitLoad(Expr place, Lookup get);
  void emitStore(const Store &store, Lookup get);

  /// What a reduction starts from.
  SmallVector<Tile> emitStart(Expr reduction, Lookup get);
  /// Adds one tile of terms to `state`, which is empty before the only one.
  SmallVector<Tile> emitUpdate(Expr reduction, ArrayRef<Tile> state,
                               Lookup get);

private:
  mlir::Value reshape(mlir::Value tile, ArrayRef<int64_t> shape);
  /// The memref, the indices and the shape of a block.
  std::tuple<mlir::Value, SmallVector<mlir::Value>, SmallVector<int64_t>>
  locateBlock(Expr place, Lookup get);
  SmallVector<mlir::Value> alignIndices(const Access &access, Lookup get);
  Tile lookUp(Expr place, Lookup get);
  mlir::Value combine(tile::CombiningKind kind, mlir::Value left,
                      mlir::Value right);
  mlir::Value emitEqual(mlir::Value left, mlir::Value right);
  SmallVector<mlir::Value> choose(Expr choice, mlir::ValueRange left,
                                  mlir::ValueRange right);
  SmallVector<Tile> reduceTerms(Expr reduction, Lookup get);

  Host &host;
  const Plan &plan;
};

} // namespace gpuc::fusion

#endif // GPUC_LIB_CONVERSION_LINALGTOTILE_TILES_H
