//===- Context.h - What an executing instruction sees -----------*- C++ -*-===//
//
// An action runs once for a warp. It reads each source for all 32 lanes,
// computes all 32 results in a loop that the compiler can vectorise, and
// writes them; only the active lanes keep theirs. Inactive lanes hold garbage,
// so the computation must be total: no division by zero, no oversized shift.
// Read every source before the first write, since they may be one register.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_EMULATOR_CONTEXT_H
#define GPUC_LIB_EMULATOR_CONTEXT_H

#include "Instruction.h"

#include "llvm/ADT/Twine.h"

#include <optional>
#include <type_traits>
#include <vector>

namespace gpuc::emulator {

enum class ErrorKind : uint8_t;
struct Warp;

/// What is known about a register besides its value.
struct RegisterState {
  /// The lanes whose value is garbage.
  LaneMask undefined = kAllLanes;
  /// The load that produced the garbage; kNeverWritten if there was none.
  uint32_t origin = kNeverWritten;
  /// The number of the warp's last wgmma that accumulates into the register,
  /// and of the last that reads it. Later than RegisterFile::retiredMma means
  /// in flight.
  uint32_t writingMma = 0;
  uint32_t readingMma = 0;
  /// The N of `writingMma`, and RegisterFile::fences when it was issued.
  uint32_t mmaColumns = 0;
  uint32_t mmaFence = 0;
  /// An instruction that has already given the register its next value while
  /// `readingMma` was in flight, or 0.
  uint32_t redefinedAt = 0;
  /// RegisterFile::fences when an ordinary instruction last used the register,
  /// and when one last computed its value.
  uint32_t usedAtFence = 0;
  uint32_t computedAtFence = 0;
  /// The number of the `tcgen05.ld` that a use of the register waits for.
  uint32_t tensorLoad = 0;

  static constexpr uint32_t kNeverWritten = ~0U;
};

/// A warp's registers, in rows of 32 bits a lane. A narrower register is
/// zero-extended, a wider one takes several rows, low bits first, and a
/// predicate is a lane mask in the first word of its row.
struct RegisterFile {
  std::vector<Lanes<uint32_t>> rows;
  std::vector<RegisterState> states;
  /// The condition code of the extended-precision instructions.
  LaneMask carry = 0;
  uint32_t retiredMma = 0;
  uint32_t retiredTensorLoad = 0;
  /// Counts executions of `wgmma.fence`, from 1.
  uint32_t fences = 1;
};

class Context {
public:
  Context(Warp &warp, RegisterFile &registers, const Instruction &instruction,
          uint32_t pc, LaneMask active)
      : warp(warp), registers(registers), instruction(instruction), pc(pc),
        active(active) {}

  Warp &warp;
  RegisterFile &registers;
  const Instruction &instruction;
  /// The index of `instruction` in its kernel.
  const uint32_t pc;
  /// The lanes that execute it; never empty.
  const LaneMask active;

  /// T is an integer type, float or double. The operand's bits are truncated or
  /// zero-extended to T's size.
  template <typename T>
  Lanes<T> read(const Operand &operand) {
    if constexpr (sizeof(T) == 8) {
      return std::bit_cast<Lanes<T>>(read64(operand));
    } else if constexpr (sizeof(T) == 4) {
      return std::bit_cast<Lanes<T>>(read32(operand));
    } else {
      return convert<T>(read32(operand));
    }
  }

  /// The values are truncated to the register's width, or extended to it as
  /// T's signedness says.
  template <typename T>
  void write(const Operand &operand, const Lanes<T> &values) {
    if constexpr (sizeof(T) == 8) {
      write64(operand, std::bit_cast<Lanes<uint64_t>>(values));
    } else if constexpr (sizeof(T) == 4) {
      write32(operand, std::bit_cast<Lanes<uint32_t>>(values),
              std::is_integral_v<T> && std::is_signed_v<T>);
    } else {
      write32(operand, convert<uint32_t>(values), std::is_signed_v<T>);
    }
  }

  /// Applies the operand's `!`, if it has one.
  LaneMask readPredicate(const Operand &operand);
  void writePredicate(const Operand &operand, LaneMask values);

  /// `result = f(operands...)` in each lane, reading every operand as a Source.
  template <typename Result, typename Source = Result, typename F,
            typename... Ts>
  void map(const Operand &result, F f, const Ts &...operands) {
    [&](const auto &...sources) {
      Lanes<Result> values;
      for (unsigned lane = 0; lane < kWarpSize; ++lane)
        values[lane] = static_cast<Result>(f(sources[lane]...));
      write(result, values);
    }(read<Source>(operands)...);
  }

  /// The lanes in which the operand is garbage.
  LaneMask getUndefined(const Operand &operand) const {
    return operand.kind == Operand::Kind::Register
               ? registers.states[operand.index].undefined
               : 0;
  }
  /// Under Taint::Manual, the lanes that later writes mark as garbage. `selp`
  /// passes those in which the chosen source, or the predicate, is.
  void setUndefined(LaneMask lanes) { manuallyUndefined = lanes; }
  /// Blames the instruction at `source` for that garbage.
  void setOrigin(uint32_t source) { origin = source; }
  /// Reports the operand if an active lane of it is garbage. `use` completes
  /// "uninitialised value used as ...".
  bool checkDefined(const Operand &operand, const char *use);

  /// Says that the instruction only copies. ptxas coalesces the copies that
  /// compilers put between wgmmas, so a copy of an accumulator in flight is not
  /// a use of it: it is in flight itself.
  void beginCopy() { isCopy = true; }

  /// Reads an operand that steers execution, so must not be garbage.
  template <typename T>
  Lanes<T> readDefined(const Operand &operand, const char *use) {
    checkDefined(operand, use);
    return read<T>(operand);
  }
  /// Reads an operand that must be defined and equal in all active lanes.
  uint64_t readUniform(const Operand &operand, const char *use);
  Lanes<uint64_t> readAddress(const Operand &operand);

  /// Reports, and returns false, unless all 32 lanes are active.
  bool checkWholeWarp();

  /// Stops the launch after this instruction. The report starts with the
  /// instruction's location and the warp. Only the first one counts.
  void fail(ErrorKind kind, const llvm::Twine &message);
  bool failed() const;

private:
  template <typename To, typename From>
  static Lanes<To> convert(const Lanes<From> &values) {
    Lanes<To> result;
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      result[lane] = static_cast<To>(+values[lane]);
    return result;
  }

  Lanes<uint32_t> read32(const Operand &operand);
  Lanes<uint64_t> read64(const Operand &operand);
  void write32(const Operand &operand, const Lanes<uint32_t> &values,
               bool signExtend);
  void write64(const Operand &operand, const Lanes<uint64_t> &values);
  void writeRow(uint32_t row, const Lanes<uint32_t> &values);
  void noteRead(const Operand &operand);
  void noteWrite(const Operand &operand);

  LaneMask anyUndefined = 0;
  LaneMask allUndefined = kAllLanes;
  LaneMask manuallyUndefined = 0;
  uint32_t origin = RegisterState::kNeverWritten;
  bool isCopy = false;
  /// For a copy, the state of the source that a wgmma wrote last.
  std::optional<RegisterState> copied;
};

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_CONTEXT_H
