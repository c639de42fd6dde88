//===- RowCopies.h - Gathers and scatters by a role that copies -*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_ROWCOPIES_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_ROWCOPIES_H

#include "Arrays.h"

#include <cstdint>

namespace gpuc::lowering {

/// Whether a fetch gathers rows, or a flush scatters them.
template <typename Op>
bool copiesRows(Op op) {
  return llvm::any_of(op.getIndices().getTypes(), tile::isTile);
}

/// Where the rows of such a copy start in global memory. Each lane of a warp
/// computes that for every 32nd row.
class RowStarts {
public:
  /// `indices`, which have `types`, are lowered. The last one is left out.
  RowStarts(Emitter &b, const Role &role, const Array &array,
            mlir::TypeRange types, llvm::ArrayRef<mlir::ValueRange> indices);

  struct Start {
    mlir::Value address;
    /// Its upper word, which is negative unless the row is inside both the tile
    /// and the array.
    mlir::Value upper;
  };
  /// That of the row `first + row`, where `row` is below `count`. The warp must
  /// be converged, and its lanes must ask for rows of one group of 32.
  Start get(int64_t first, mlir::Value row, int64_t count) const;

private:
  Emitter &b;
  const Role &role;
  /// Negative for a row that does not exist.
  llvm::SmallVector<mlir::Value> addresses;
};

template <typename Op>
using OneToNAdaptor = KernelPattern<Op>::OneToNOpAdaptor;

/// Emits a fetch or a flush if it is such a copy, and its chunks are sure to be
/// aligned and whole.
template <typename Op>
mlir::LogicalResult copyAlignedRows(Emitter &b, const Role &role, Op op,
                                    OneToNAdaptor<Op> adaptor);

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_ROWCOPIES_H
