//===- Meeting.h - Operands of lanes that met by form -----------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_INSTRUCTIONS_MEETING_H
#define GPUC_LIB_EMULATOR_INSTRUCTIONS_MEETING_H

#include "Machine.h"

namespace gpuc::emulator {

/// Lanes that met at different instructions of one form each use the operands
/// of their own. This stands in for a Context, and names an operand by its
/// place in Instruction::operands.
class Meeting {
public:
  explicit Meeting(Context &c) {
    for (const Fragment &part : c.warp.getMeeting(c))
      parts.emplace_back(c.warp, c.registers,
                         c.warp.device.kernel.instructions[part.pc], part.pc,
                         part.lanes);
  }

  template <typename T>
  Lanes<T> read(unsigned index) {
    Lanes<T> values = parts.front().read<T>(get(parts.front(), index));
    for (Context &part : llvm::drop_begin(parts)) {
      Lanes<T> own = part.read<T>(get(part, index));
      for (unsigned lane : lanesOf(part.active))
        values[lane] = own[lane];
    }
    return values;
  }

  LaneMask readPredicate(unsigned index) {
    LaneMask values = 0;
    for (Context &part : parts)
      values |= part.readPredicate(get(part, index)) & part.active;
    return values;
  }

  LaneMask getUndefined(unsigned index) const {
    LaneMask lanes = 0;
    for (const Context &part : parts)
      lanes |= part.getUndefined(get(part, index)) & part.active;
    return lanes;
  }

  /// These two need Taint::Manual.
  void write(unsigned index, const Lanes<uint32_t> &values,
             LaneMask undefined) {
    for (Context &part : parts) {
      part.setUndefined(undefined);
      part.write(get(part, index), values);
    }
  }
  void writePredicate(unsigned index, LaneMask values, LaneMask undefined) {
    for (Context &part : parts) {
      part.setUndefined(undefined);
      part.writePredicate(get(part, index), values);
    }
  }

private:
  static const Operand &get(const Context &part, unsigned index) {
    return part.instruction.operands[index];
  }

  llvm::SmallVector<Context, 1> parts;
};

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_INSTRUCTIONS_MEETING_H
