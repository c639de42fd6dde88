//===- Tuples.h - What reductions and scans combine -------------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_TUPLES_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_TUPLES_H

#include "Collectives.h"

#include <optional>

namespace gpuc::lowering {

/// One scalar for each source of the op.
using Tuple = llvm::SmallVector<mlir::Value, 2>;
/// One tuple for each register.
using Tuples = llvm::SmallVector<Tuple, 0>;
using Combiner = llvm::function_ref<Tuple(const Tuple &, const Tuple &)>;

mlir::Value combineByKind(Emitter &b, tile::CombiningKind kind, mlir::Value lhs,
                          mlir::Value rhs);
/// By `kind` if there is one, or else by a copy of `region`.
Tuple combine(Emitter &b, std::optional<tile::CombiningKind> kind,
              mlir::Region &region, mlir::ValueRange lhs, mlir::ValueRange rhs);
Tuple chooseTuple(Emitter &b, mlir::Value condition, const Tuple &yes,
                  const Tuple &no);
Tuple shuffle(Collective &c, const Tuple &tuple, mlir::NVVM::ShflKind kind,
              mlir::Value lane);

/// Turns a list of tiles into tuples by register, or back.
template <typename To, typename From>
To transpose(const From &rows) {
  To columns(rows.front().size());
  for (const auto &row : rows)
    for (auto [column, value] : llvm::zip_equal(columns, row))
      column.push_back(value);
  return columns;
}

Tuples moveTuples(Collective &c, const Move &move, const Tuples &tuples);
/// The operands after the plan's moves, and the results before them.
Tuples takeSources(Collective &c);
llvm::SmallVector<TileRegisters> giveResults(Collective &c,
                                             const Tuples &tuples);

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_TUPLES_H
