//===- Accesses.h - Between registers and global memory ---------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_ACCESSES_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_ACCESSES_H

#include "Arrays.h"

#include <map>
#include <optional>
#include <utility>

namespace gpuc::lowering {

/// Where each of a thread's registers lies in memory.
class Addresses {
public:
  Addresses(Emitter &b, const Role &role, tile::AccessOpInterface access,
            llvm::ArrayRef<mlir::ValueRange> operands);

  int64_t size() const { return slots ? slots->size() : 1; }

  struct Element {
    mlir::Value address;
    /// Whether the register is live, inside the array and not masked off.
    mlir::Value guard;
  };
  /// With `once`, only one of an element's replicas passes the guard.
  Element locate(int64_t reg, bool once);

  /// What `operand` of the access has lowered to; nothing for a null one.
  mlir::ValueRange get(mlir::Value operand) const;
  /// The register's row-major position in the tile.
  mlir::Value getPosition(int64_t reg);
  mlir::Value isLive(int64_t reg) {
    return slots ? slots->isLive(reg) : b.boolean(true);
  }
  mlir::Value isOwner(int64_t reg);

private:
  /// The element of an index tile or the mask that goes with `offsets`.
  mlir::Value pick(mlir::Value operand, llvm::ArrayRef<int64_t> offsets) const;
  void clipOnce(unsigned dim);
  Element step(unsigned dim, int64_t offset);

  Emitter &b;
  const Role &role;
  tile::AccessOpInterface access;
  llvm::ArrayRef<mlir::ValueRange> operands;
  Array array;
  std::optional<ThreadSlots> slots;
  unsigned indexRank;
  /// For each dimension of the memref, the axis of the tile that runs along it.
  llvm::SmallVector<std::optional<unsigned>> axes;
  /// For each dimension with a scalar index, where this thread starts.
  llvm::SmallVector<mlir::Value> starts;
  mlir::Value origin;
  /// For dimensions with many offsets from the start, those inside the array.
  llvm::DenseMap<unsigned, Array::Interval> intervals;
  std::map<Coordinates, unsigned> indexRegisters;
  llvm::DenseMap<std::pair<unsigned, int64_t>, Element> steps;
};

void populateAtomicPatterns(const mlir::TypeConverter &converter,
                            mlir::RewritePatternSet &patterns,
                            const Kernel &kernel);

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_ACCESSES_H
