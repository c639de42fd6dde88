//===- Moves.h - Elements that change slots ---------------------*- C++ -*-===//
//
// Emits the plans of gpuc/Target/Move.h.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_MOVES_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_MOVES_H

#include "Kernel.h"
#include "gpuc/Target/Move.h"

#include <map>

namespace gpuc::lowering {

/// One scalar for each register of a layout.
using TileRegisters = llvm::SmallVector<mlir::Value>;

/// What a `MoveSide` leaves to run time. Offsets are i32.
struct SideValues {
  /// By axis; only those of dynamic axes are read, and they may be null.
  llvm::SmallVector<mlir::Value> offsets;
  /// The index of the sweep.
  mlir::Value counter;
  /// For an irregular source, whether each register holds an element.
  TileRegisters live;
  /// For an irregular destination, each register's offset on its dynamic axis.
  TileRegisters registerOffsets;
};

/// What the running thread adds to the coordinates of one side of a move. The
/// conditions are constants where all threads agree. They are emitted once, so
/// all calls must be in one block.
class ThreadOrigin {
public:
  ThreadOrigin(Emitter &b, const Role &role, const MoveSide &side,
               const SideValues &values = {});

  mlir::Value get(unsigned axis) const { return origin[axis]; }
  const ThreadReach &getReach() const { return reach; }
  /// Whether no earlier thread has the same origin.
  mlir::Value isFirstReplica() const { return firstReplica; }
  /// Whether the origin plus `point` is within `shape` along `axes`.
  mlir::Value isInside(llvm::ArrayRef<int64_t> point,
                       llvm::ArrayRef<int64_t> shape,
                       llvm::ArrayRef<unsigned> axes);
  mlir::Value isInside(llvm::ArrayRef<int64_t> point,
                       llvm::ArrayRef<int64_t> shape);

private:
  Emitter &b;
  ThreadReach reach;
  llvm::SmallVector<mlir::Value> origin;
  mlir::Value firstReplica;
  /// By the axis, offset and extent of each comparison.
  std::map<Coordinates, mlir::Value> conditions;
};

/// The accesses of one side of a staged move. A *plane* is one of the tiles
/// that move together, as integers of the move's element size.
class StagedSide {
public:
  StagedSide(Emitter &b, const Role &role, const MoveSide &side,
             const Staging &staging, const AccessForm &form, mlir::Value base,
             const SideValues &values = {});

  /// Stores the elements that lie in the box at `start`.
  void write(llvm::ArrayRef<int64_t> start,
             llvm::ArrayRef<TileRegisters> planes);
  /// Replaces the registers whose elements lie in the box at `start`.
  void read(llvm::ArrayRef<int64_t> start,
            llvm::MutableArrayRef<TileRegisters> planes);

private:
  struct Placed {
    const StagedAccess *access;
    /// In bytes.
    mlir::Value offset;
  };
  /// By the condition under which they happen.
  using Groups = llvm::MapVector<mlir::Value, llvm::SmallVector<Placed>>;

  Groups place(llvm::ArrayRef<int64_t> start, bool isWrite);
  mlir::Value swizzle(mlir::Value offset);
  mlir::Value getOffset(int64_t constant);
  mlir::Value getAddress(const Placed &placed, size_t plane, mlir::Type bits);
  /// One access, of `elements` in operand order.
  void store(mlir::Value address, llvm::ArrayRef<mlir::Value> elements);
  TileRegisters load(mlir::Value address, mlir::Type bits);

  Emitter &b;
  const Staging &staging;
  Coordinates shape;
  const AccessForm &form;
  mlir::Value base;
  SideValues values;
  llvm::SmallVector<unsigned, 2> dynamicAxes;
  ThreadOrigin origin;
  llvm::SmallVector<StagedAccess, 0> accesses;
  /// The origin's strided offset, and the bits that may be set in it.
  mlir::Value threadOffset;
  int64_t threadBits = 0;
  /// Swizzled offsets, by what was added before and XORed in after.
  std::map<std::pair<int64_t, int64_t>, mlir::Value> swizzled;
};

/// Emits moves and shuffles for the threads of a role.
class Mover {
public:
  Mover(Emitter &b, const Role &role, mlir::Value scratch)
      : b(b), role(role), scratch(scratch) {}

  /// Slots that the move does not reach hold some value that is not poison.
  llvm::SmallVector<TileRegisters, 2>
  moveAll(const Move &move, llvm::ArrayRef<TileRegisters> tiles,
          const SideValues &from = {}, const SideValues &to = {});
  TileRegisters move(const Move &move, mlir::ValueRange tile,
                     const SideValues &from = {}, const SideValues &to = {}) {
    return moveAll(move, {TileRegisters(tile)}, from, to).front();
  }

  /// The `element` of another lane, which `kind` derives from `lane`.
  mlir::Value shuffle(mlir::Value element, mlir::NVVM::ShflKind kind,
                      mlir::Value lane);

private:
  TileRegisters follow(const Route &route, mlir::ValueRange tile);

  Emitter &b;
  const Role &role;
  mlir::Value scratch;
};

/// Packs integers that are narrower than a register into vectors of up to 32
/// bits.
TileRegisters packWords(Emitter &b, llvm::ArrayRef<mlir::Value> integers);

/// `ldmatrix` and `stmatrix`, with one i32 for each matrix.
TileRegisters loadMatrices(Emitter &b, SharedAccess::Kind kind,
                           mlir::Value address, int64_t count);
void storeMatrices(Emitter &b, SharedAccess::Kind kind, mlir::Value address,
                   mlir::ValueRange words);

/// `condition ? yes : no`, or one of them if the condition is a constant.
mlir::Value choose(Emitter &b, mlir::Value condition, mlir::Value yes,
                   mlir::Value no);

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_MOVES_H
