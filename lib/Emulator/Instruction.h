//===- Instruction.h - A decoded instruction --------------------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_INSTRUCTION_H
#define GPUC_LIB_EMULATOR_INSTRUCTION_H

#include "llvm/ADT/SmallVector.h"

#include <array>
#include <bit>
#include <cstdint>
#include <functional>

namespace gpuc::emulator {

class Context;

inline constexpr unsigned kWarpSize = 32;

/// Bit i stands for lane i.
using LaneMask = uint32_t;
inline constexpr LaneMask kAllLanes = ~LaneMask{0};

/// One value for each lane of a warp.
template <typename T>
using Lanes = std::array<T, kWarpSize>;

inline LaneMask laneBit(unsigned lane) { return LaneMask{1} << lane; }
inline bool hasLane(LaneMask mask, unsigned lane) {
  return (mask >> lane & 1) != 0;
}
inline unsigned firstLane(LaneMask mask) { return std::countr_zero(mask); }

/// The lanes of a mask in ascending order: `for (unsigned lane : lanesOf(m))`.
class LaneIterator {
public:
  explicit LaneIterator(LaneMask rest) : rest(rest) {}
  LaneIterator begin() const { return *this; }
  static LaneIterator end() { return LaneIterator(0); }
  unsigned operator*() const { return firstLane(rest); }
  void operator++() { rest &= rest - 1; }
  bool operator==(const LaneIterator &) const = default;

private:
  LaneMask rest;
};
inline LaneIterator lanesOf(LaneMask mask) { return LaneIterator(mask); }

/// The lanes that hold `value`.
template <typename T>
LaneMask findLanes(const Lanes<T> &values, T value) {
  LaneMask lanes = 0;
  for (unsigned lane = 0; lane < kWarpSize; ++lane)
    lanes |= values[lane] == value ? laneBit(lane) : 0;
  return lanes;
}

/// Calls `visit(value, alike)` for each distinct value among `lanes`, with
/// those of them that hold it.
template <typename T, typename Visit>
void forEachValue(const Lanes<T> &values, LaneMask lanes, Visit visit) {
  while (lanes != 0) {
    T value = values[firstLane(lanes)];
    LaneMask alike = findLanes(values, value) & lanes;
    visit(value, alike);
    lanes &= ~alike;
  }
}

struct Operand {
  enum class Kind : uint8_t {
    /// `_`, or an optional operand that is absent. Writes to it are dropped.
    None,
    Register,
    Immediate,
    /// A special register; `index` is a SpecialRegister.
    Special,
    /// The address `value` bytes into the executing CTA's shared memory.
    SharedOffset,
    /// The local address `value` bytes into the current call's frame.
    FrameOffset,
  };

  Kind kind = Kind::None;
  /// The width of the register; 1 for a predicate.
  uint8_t bits = 0;
  /// `!p`
  bool negated = false;
  /// A register's first row in the register file.
  uint32_t index = 0;
  /// An immediate, or the offset that an address adds to its register.
  uint64_t value = 0;

  explicit operator bool() const { return kind != Kind::None; }

  /// The low (0) or high (1) 64 bits of a 128-bit register.
  Operand getHalf(unsigned half) const {
    return {kind, 64, false, index + 2 * half, half == 0 ? value : 0};
  }
};

/// Which sources make a lane's result count as uninitialised. A result is
/// marked only if all of it is garbage, so that no correct kernel is blamed.
enum class Taint : uint8_t {
  /// Any register source: arithmetic, comparisons and conversions.
  Any,
  /// All register sources together: instructions that may drop or mask a whole
  /// source, such as `and`, `prmt`, `bfi`, `shf` and the packing conversions.
  All,
  /// None, unless the action calls Context::setUndefined.
  Manual,
};

/// The lanes that must arrive before an instruction executes.
enum class Convergence : uint8_t {
  None,
  /// `.sync` with a member mask: the lanes that it names.
  Members,
  /// `.sync.aligned`: every lane of the warp that has not exited.
  Warp,
};

/// A register that an instruction names.
struct RegisterUse {
  enum class Role : uint8_t { Source, Address, Destination };

  /// As in Operand.
  uint32_t row = 0;
  uint8_t bits = 0;
  Role role = Role::Source;
};

/// Executes an instruction for the active lanes of one warp.
using Action = std::function<void(Context &)>;

struct Instruction {
  Action action;
  /// `@p`; absent if the instruction is unconditional.
  Operand guard;
  Taint taint = Taint::Any;
  Convergence convergence = Convergence::None;
  /// Lanes may wait for each other at different instructions of the same form.
  bool meetsByForm = false;
  Operand members;
  /// Index into Kernel::forms.
  uint32_t form = 0;
  /// For an instruction that meets by form: its operands, in decoding order.
  llvm::SmallVector<Operand, 0> operands;
  /// For the timing model: the registers, the guard first, and the last operand
  /// that had to be a constant.
  llvm::SmallVector<RegisterUse, 4> uses;
  uint64_t constant = 0;
};

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_INSTRUCTION_H
