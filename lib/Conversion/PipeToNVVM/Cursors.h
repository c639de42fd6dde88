//===- Cursors.h - Where each role stands in its channels -------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_CURSORS_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_CURSORS_H

#include "Kernel.h"

#include "llvm/ADT/MapVector.h"

namespace gpuc::lowering {

/// Commits arrive on a slot's `Full` barrier, and releases on the other.
enum class Barrier : uint8_t { Full, Empty };

/// A role has a cursor for each side of a channel on which it takes slots.
class Cursors {
public:
  /// A role, a channel, and the barrier that the role waits on.
  using Key = std::tuple<mlir::Operation *, mlir::Value, Barrier>;
  /// None unless `op` takes, skips or peeks at a slot.
  static std::optional<Key> getKey(mlir::Operation *op);

  explicit Cursors(tile::LaunchOp launch);

  auto getKeys() const { return cursors.keys(); }

  /// Emits their variables, in the kernel's entry block. In a role without
  /// tiles, cursors that move equally often in every block share a register.
  void declare(Emitter &b);

  /// A cursor's slot and phase. If it `moves`, it goes on to the next.
  std::pair<mlir::Value, mlir::Value> emitStep(Emitter &b, const Key &key,
                                               bool moves = true) const;

private:
  enum class Form : uint8_t {
    /// A count of the slots taken has the slot and the phase in its bits.
    Count,
    /// The phase is the lowest bit. A role that only copies is shorter of
    /// registers than of time.
    Packed,
    Apart,
  };
  struct Cursor {
    Form form = Form::Count;
    unsigned pairs = 0;
    /// How often the ops of each block move it, not counting nested ones.
    llvm::DenseMap<mlir::Block *, unsigned> moves;
    mlir::Value slot, phase;
  };

  bool keepStep(const Key &a, const Key &b) const;
  /// Sets `follower` from `leader` on entering and on leaving each loop of
  /// `block`, at whose start it is `ahead` by so many slots.
  void follow(const Key &follower, const Key &leader, mlir::Block &block,
              int64_t ahead) const;

  llvm::MapVector<Key, Cursor> cursors;
};

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_CURSORS_H
