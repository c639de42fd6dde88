//===- Emitter.h - From plans to tile ops -----------------------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_LINALGTOTILE_EMITTER_H
#define GPUC_LIB_CONVERSION_LINALGTOTILE_EMITTER_H

#include "Grouping.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace gpuc::fusion {

/// The code of a function outside its launches.
class Host {
public:
  /// `body` has the arguments of the new function.
  Host(Graph &graph, mlir::Block &body, unsigned firstOutput)
      : graph(graph), body(body), firstOutput(firstOutput),
        b(graph.pool.getContext()) {
    b.setInsertionPointToEnd(&body);
  }

  void emitChecks();
  void emit(const Launch &launch);

  /// These emit what is missing before the current launch.
  mlir::Value get(Expr expr);
  mlir::Value getIndex(int64_t value) { return get(graph.pool.index(value)); }
  mlir::Value getMemRef(TensorId id);
  mlir::Value allocate(mlir::Location loc, ArrayRef<Expr> extents,
                       mlir::Type element);

private:
  void fill(mlir::Value memref, const Tensor &tensor);
  void emitParts(const Launch &launch, mlir::Location loc);
  mlir::OpBuilder beginLaunch(mlir::scf::ForallOp forall);

  Graph &graph;
  mlir::Block &body;
  unsigned firstOutput;
  mlir::OpBuilder b;
  llvm::DenseMap<Expr, mlir::Value> values;
  llvm::DenseMap<TensorId, mlir::Value> memrefs;
};

/// Emits one point of a plan's grid, with an origin for each axis of the grid.
void emitPoint(mlir::OpBuilder &b, Host &host, const Plan &plan,
               const llvm::DenseMap<unsigned, mlir::Value> &origins);

/// The arithmetic of `expr`, on operands that are all scalars or equal tiles.
/// `getConstant` makes an index of their type.
mlir::Value
emitArithmetic(mlir::OpBuilder &b, Pool &pool, Expr expr,
               mlir::ValueRange operands,
               llvm::function_ref<mlir::Value(int64_t)> getConstant);

/// Adds the origins of tile `number`, counted with the last axis fastest.
void findOrigins(mlir::OpBuilder &b, Host &host, const Plan &plan,
                 ArrayRef<unsigned> axes, mlir::Value number,
                 llvm::DenseMap<unsigned, mlir::Value> &origins);

} // namespace gpuc::fusion

#endif // GPUC_LIB_CONVERSION_LINALGTOTILE_EMITTER_H
