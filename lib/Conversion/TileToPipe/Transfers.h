//===- Transfers.h - Tiles through shared memory ----------------*- C++ -*-===//
//
// A tile in shared memory becomes a slot: it is acquired, filled and committed
// where the tile was defined, waited for before the first use and released
// after the last. Loads with the same users share a channel.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_TRANSFERS_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_TRANSFERS_H

#include "Staging.h"
#include "TensorMaps.h"
#include "gpuc/Dialect/Tile/LaunchAnalysis.h"

namespace gpuc {

/// Where MMAs have a role of their own, a tile that is also read into registers
/// is loaded twice, so that each slot has one consumer.
void separateReaders(tile::LaunchOp launch);

class Transfers {
public:
  Transfers(tile::LaunchOp launch, const Machine &machine,
            const tile::LaunchAnalysis &analysis, Requirements &requirements)
      : launch(launch), machine(machine), analysis(analysis),
        requirements(requirements), maps(launch, requirements) {}

  struct Buffer {
    mlir::Value ring, slot;
  };

  /// Gives every tile in memory a slot. Its users are left as they are.
  void convertSharedTiles();
  Buffer getBuffer(mlir::Value tile) const { return buffers.at(tile); }

  /// Sends all of `writes`, which are stores or reducing stores, through rings
  /// to one role, if the rings in use around them then fit in `sharedBytes`.
  /// The ops are left for the caller to erase.
  mlir::LogicalResult stream(llvm::ArrayRef<tile::AccessOpInterface> writes,
                             int64_t sharedBytes);

  mlir::Value declareRing(mlir::Location loc, pipe::RingType type);
  /// For a channel whose slots are filled in `block`.
  mlir::Value declareChannel(mlir::Location loc, mlir::Block *block,
                             mlir::ValueRange rings);

private:
  /// A load or a gather, and how far into its slot it lands, in bytes.
  struct Piece {
    tile::AccessOpInterface load;
    int64_t offset = 0;
    std::optional<BoxAccess> boxes;
  };

  struct Member {
    /// A load, a concatenation of loads, or a conversion from registers.
    mlir::Operation *op;
    llvm::SmallVector<Piece, 1> pieces;
  };

  /// Tiles that travel through one channel.
  struct Group {
    llvm::SmallVector<Member, 2> members;
    std::optional<pipe::Stream> stream;
    /// Through any transpositions.
    llvm::SetVector<mlir::Operation *> users;
  };

  llvm::SmallVector<Group, 0> findGroups();
  static void findPieces(mlir::Value tile, int64_t offset, Member &member);
  void fill(mlir::ImplicitLocOpBuilder &b, const Piece &piece,
            pipe::Stream stream, Buffer buffer, mlir::Value channel);
  /// Lets `copy`, which makes `access` through `ring`, move whole chunks if it
  /// gathers or scatters and a call can be required to allow that.
  void widenRows(mlir::Operation *copy, tile::AccessOpInterface access,
                 pipe::RingType ring);
  void convert(const Group &group);
  void bind(mlir::Value tile, Buffer buffer);
  void send(tile::AccessOpInterface write, const StoreParts &staging,
            const std::optional<BoxAccess> &boxes);

  /// Declarations go to the top of the launch, in the order they are made.
  template <typename Op, typename... Args>
  Op declare(mlir::Location loc, Args &&...args);
  tile::LaunchOp launch;
  const Machine &machine;
  const tile::LaunchAnalysis &analysis;
  Requirements &requirements;
  TensorMaps maps;
  mlir::Operation *lastDeclaration = nullptr;
  /// What one slot takes of each channel that a block fills.
  llvm::DenseMap<mlir::Block *, int64_t> declaredBytes;
  llvm::DenseMap<mlir::Value, Buffer> buffers;
};

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_TRANSFERS_H
