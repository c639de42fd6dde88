//===- Tile.h - The tile dialect --------------------------------*- C++ -*-===//

#ifndef GPUC_DIALECT_TILE_TILE_H
#define GPUC_DIALECT_TILE_TILE_H

#include "gpuc/Layout/Layout.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "gpuc/Dialect/Tile/TileEnums.h.inc"
#include "gpuc/Dialect/Tile/TileInterfaces.h.inc"
#include "gpuc/Dialect/Tile/TileOpsDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "gpuc/Dialect/Tile/TileAttributes.h.inc"

#define GET_OP_CLASSES
#include "gpuc/Dialect/Tile/TileOps.h.inc"

namespace gpuc {
struct Machine;
} // namespace gpuc

namespace gpuc::tile {

/// On a memref argument: the promised alignment of its base and strides.
inline constexpr llvm::StringLiteral kAlignAttr = "tile.align";
/// On a memref argument: it may share written elements with others so marked.
inline constexpr llvm::StringLiteral kMayAliasAttr = "tile.may_alias";
/// On a `memref.alloc`: each call finds the memory filled with zeros.
inline constexpr llvm::StringLiteral kZeroedAttr = "tile.zeroed";
/// Internal, on an argument: its name in the source.
inline constexpr llvm::StringLiteral kNameAttr = "tile.name";
/// Internal, on a memref argument: that some launch reads or writes it.
inline constexpr llvm::StringLiteral kReadAttr = "tile.read";
inline constexpr llvm::StringLiteral kWrittenAttr = "tile.written";
/// Internal, on the module: the name of the machine.
inline constexpr llvm::StringLiteral kTargetAttr = "tile.target";
/// Internal, on an `scf.for`: its iterations do not communicate through memory.
inline constexpr llvm::StringLiteral kIndependentAttr = "tile.independent";

/// The machine that `op` is compiled for. Reports an error and returns null if
/// the module names none.
const Machine *getMachine(mlir::Operation *op);

/// The name by which messages refer to an argument of a function.
std::string getArgumentName(mlir::BlockArgument argument);

/// The dimension of `type` whose stride is known to be 1, if there is one.
std::optional<unsigned> getContiguousDim(mlir::MemRefType type);

inline bool isTile(mlir::Type type) {
  return mlir::isa<mlir::RankedTensorType>(type);
}

/// Whether tiles may have elements of `type`.
bool isElementType(mlir::Type type);

/// Whether `type` is a tensor of such elements with static, positive extents.
bool isValidTile(mlir::Type type);

/// The extents of a tile; none for a scalar.
llvm::ArrayRef<int64_t> getShape(mlir::Type scalarOrTile);

/// The bits of an element's value; 64 for `index`.
unsigned getBitWidth(mlir::Type elementOrTile);

/// The bits that one element takes in a register or in memory: 8, 16, 32 or 64.
unsigned getStorageBits(mlir::Type elementOrTile);

/// The layout of a tile type, or null if it has none.
const Layout *getLayout(mlir::Type type);

/// Whether `type` is a tile with a well-formed layout of that kind.
bool isInRegisters(mlir::Type type);
bool isInSharedMemory(mlir::Type type);
bool isInTensorMemory(mlir::Type type);

mlir::RankedTensorType withLayout(mlir::Type type, const Layout &layout);

/// The type of a tile after a transposition that leaves its elements in place.
mlir::RankedTensorType getTransposedType(mlir::RankedTensorType type,
                                         llvm::ArrayRef<int64_t> permutation);

/// The 32-bit registers per thread that a tile in registers takes.
unsigned countRegisters(mlir::Type type);

/// Whether `op` makes a tile of equal elements, which is free in any layout.
bool isSplat(mlir::Operation *op);

/// Whether an op with `AccessOpInterface` may read, or may write, its memref.
inline bool reads(mlir::Operation *access) {
  return !mlir::isa<StoreOp, ScatterOp>(access);
}
inline bool writes(mlir::Operation *access) {
  return !mlir::isa<LoadOp, GatherOp>(access);
}

/// Whether `root`, or an op inside it, is an `Op` that passes `test`.
template <typename Op = mlir::Operation *, typename Test>
bool containsOp(mlir::Operation *root, Test test) {
  return root
      ->walk([&](Op op) {
        return test(op) ? mlir::WalkResult::interrupt()
                        : mlir::WalkResult::advance();
      })
      .wasInterrupted();
}

template <typename... Ops>
bool containsOp(mlir::Operation *root) {
  return containsOp(root, llvm::IsaPred<Ops...>);
}

/// The same for the ops inside `root` alone.
template <typename... Ops>
bool enclosesOp(mlir::Operation *root) {
  return containsOp(root, [&](mlir::Operation *op) {
    return op != root && mlir::isa<Ops...>(op);
  });
}

} // namespace gpuc::tile

#endif // GPUC_DIALECT_TILE_TILE_H
