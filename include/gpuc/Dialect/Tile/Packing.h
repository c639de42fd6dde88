//===- Packing.h - Addresses for buffers that may overlap -------*- C++ -*-===//
//
// A packing fixes which of any two blocks that must stay apart is the lower
// one, and leaves their sizes open. Each block then lies as low as it can, so
// making one larger by n bytes makes the whole larger by n at most.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_DIALECT_TILE_PACKING_H
#define GPUC_DIALECT_TILE_PACKING_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"

namespace gpuc {

class Packing {
public:
  using Sizes = llvm::ArrayRef<int64_t>;

  Packing() = default;
  /// Puts each block, in this `order`, into the lowest gap that holds it.
  Packing(llvm::ArrayRef<unsigned> order, Sizes sizes,
          llvm::function_ref<bool(unsigned, unsigned)> staysApart);

  /// A low packing of blocks that are live for these `lengths` of time. Unless
  /// a quick one is within `limit`, it searches for one that is, for a while.
  static Packing choose(Sizes sizes, llvm::ArrayRef<int64_t> lengths,
                        llvm::function_ref<bool(unsigned, unsigned)> staysApart,
                        int64_t limit);

  llvm::SmallVector<int64_t> getOffsets(Sizes sizes) const;
  /// For each block, the height of the tallest stack that it is part of.
  llvm::SmallVector<int64_t> getHeights(Sizes sizes) const;
  int64_t getHeight(Sizes sizes) const;

  /// Uses the room up to `limit` to lower the `cost` of the pairs that overlap.
  /// Pairs that are apart afterwards stay so.
  void spread(Sizes sizes, int64_t limit,
              llvm::function_ref<int64_t(unsigned, unsigned)> cost);

private:
  void sortBy(llvm::ArrayRef<int64_t> offsets);
  /// Completes the first `placed` blocks of the order to one within `limit`.
  /// `floors` has the lowest offset that they leave to each block.
  bool search(size_t placed, Sizes sizes, llvm::ArrayRef<int64_t> floors,
              int64_t limit, int64_t &effort);

  /// From the bottom up.
  llvm::SmallVector<unsigned> order;
  llvm::SmallVector<llvm::BitVector, 0> apart;
};

/// Whether blocks `a` and `b` have a byte in common.
inline bool overlap(llvm::ArrayRef<int64_t> offsets, Packing::Sizes sizes,
                    unsigned a, unsigned b) {
  return std::max(offsets[a], offsets[b]) <
         std::min(offsets[a] + sizes[a], offsets[b] + sizes[b]);
}

} // namespace gpuc

#endif // GPUC_DIALECT_TILE_PACKING_H
