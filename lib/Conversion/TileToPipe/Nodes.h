//===- Nodes.h - The units of scheduling ------------------------*- C++ -*-===//
//
// The solver places nodes, not ops. A transfer is a node, and so is each op
// that starts or awaits something asynchronous. The ops in between form as few
// nodes as cost no freedom: two share one if they wait for the same things.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_NODES_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_NODES_H

#include "gpuc/Dialect/Pipe/Pipe.h"
#include "gpuc/Dialect/Pipe/Slice.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace gpuc {

/// Whether every role may run `op`: a splat, or scalar code without effects.
bool isFree(mlir::Operation *op);
/// Whether `op` has ended when the next one starts, and involves no other role.
bool isSynchronous(mlir::Operation *op);
/// Whether `op` is control flow that several roles may have a part in.
bool isSharedControlFlow(mlir::Operation *op);
/// Whether a synchronous op must keep its order with others of its kind.
bool hasEffects(mlir::Operation *op);

/// What `value` is before `loop` has carried it, and how many iterations
/// earlier.
std::pair<mlir::Value, unsigned> getDefinition(mlir::scf::ForOp loop,
                                               mlir::Value value);

/// Ops in program order.
using Node = llvm::SmallVector<mlir::Operation *>;

/// Divides the ops of `loop` that are not free, in no particular order.
llvm::SmallVector<Node> findNodes(mlir::scf::ForOp loop);

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_NODES_H
