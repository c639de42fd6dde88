//===- TensorBox.h - The data that a tensor copy moves ----------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_TENSORBOX_H
#define GPUC_LIB_EMULATOR_TENSORBOX_H

#include "Memory.h"
#include "NumericsAtomic.h"
#include "TensorMap.h"

namespace gpuc::emulator {

/// The box of one tensor copy: a list of rows along dimension 0. In shared
/// memory the rows follow one another, and are then swizzled.
class TensorBox {
public:
  /// `map` must have no problems. Reports, and returns null, if an element
  /// inside the tensor is not valid memory, or the copy is otherwise illegal.
  /// Coordinates beyond the map's rank name further rows, as in `gather4`.
  static std::shared_ptr<const TensorBox>
  locate(const Site &site, const TensorMap &map,
         llvm::ArrayRef<int32_t> coordinates, Intent intent);

  uint32_t getSharedBytes() const { return rows.size() * pitch; }
  /// What the copy counts on an mbarrier.
  uint32_t getTransactionBytes() const { return rows.size() * rowBytes; }

  void load(const Accessor &reader, const Accessor &writer, Place shared) const;
  /// Combines with what is in global memory if `reduction` is not null.
  void store(const Accessor &reader, const Accessor &writer, Place shared,
             AtomicFunction reduction) const;

private:
  /// Calls `visit(place, offset, size)` on the pieces of bytes `from` to `to`
  /// of a row that stay contiguous in shared memory.
  template <typename Visit>
  void forEachChunk(Place shared, size_t row, uint32_t from, uint32_t to,
                    Visit visit) const;
  void checkShared(const Accessor &accessor, Place shared) const;
  void fill(Place place, uint32_t size) const;

  TensorType type = TensorType::U8;
  Swizzle swizzle = Swizzle::None;
  bool fillsWithNaN = false;
  uint32_t rowBytes = 0;
  /// The distance between rows in shared memory.
  uint32_t pitch = 0;
  /// The bytes of a row that lie inside the tensor along dimension 0.
  uint32_t begin = 0;
  uint32_t end = 0;
  /// Where byte `begin` of each row is; false if the row is wholly outside.
  std::vector<Place> rows;
};

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_TENSORBOX_H
