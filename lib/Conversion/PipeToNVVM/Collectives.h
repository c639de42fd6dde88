//===- Collectives.h - Ops across threads -----------------------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_COLLECTIVES_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_COLLECTIVES_H

#include "Moves.h"
#include "gpuc/Conversion/CollectivePlan.h"

namespace gpuc::lowering {

/// What the lowering of one collective works with.
struct Collective {
  Emitter &b;
  const Role &role;
  mlir::Value scratch;
  const CollectivePlan &plan;
  /// The scalars of each operand.
  llvm::ArrayRef<mlir::ValueRange> operands;
  Mover mover{b, role, scratch};

  /// Runs the plan's move for the operand at `index`.
  TileRegisters moveOperand(size_t index, const SideValues &from = {},
                            const SideValues &to = {}) {
    return mover.move(plan.operands[index], operands[index], from, to);
  }
};

llvm::SmallVector<TileRegisters> lowerReduce(tile::ReduceOp op, Collective &c);
llvm::SmallVector<TileRegisters> lowerScan(tile::ScanOp op, Collective &c);
TileRegisters lowerProduct(tile::MmaOp op, Collective &c);

/// Lowers every op for which `planCollective` has a plan.
void populateCollectivePatterns(const mlir::TypeConverter &converter,
                                mlir::RewritePatternSet &patterns,
                                const Kernel &kernel);

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_COLLECTIVES_H
