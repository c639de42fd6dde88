//===- Payload.h - Registers as bytes ---------------------------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_INSTRUCTIONS_PAYLOAD_H
#define GPUC_LIB_EMULATOR_INSTRUCTIONS_PAYLOAD_H

#include "Context.h"
#include "Decoder.h"
#include "Memory.h"

namespace gpuc::emulator {

/// The register operands of a load, store or atomic: a vector of one type.
struct Payload {
  static constexpr unsigned kMaxBytes = 32;

  /// The operands as each lane has them in memory.
  struct Bytes {
    Lanes<std::array<uint8_t, kMaxBytes>> lanes;
    /// For each element, the lanes in which it is garbage.
    std::array<LaneMask, 8> garbage = {};

    uint8_t *operator[](unsigned lane) { return lanes[lane].data(); }
  };

  static Payload takeDestination(Decoder &d, Type type, unsigned count);
  static Payload takeSource(Decoder &d, Type type, unsigned count);

  unsigned getSize() const { return elementBytes * operands.size(); }
  void read(Context &c, Bytes &bytes) const;
  /// The instruction must have Taint::Manual.
  void write(Context &c, const Bytes &bytes) const;

  /// Notes in `bytes` which elements at `place` are garbage.
  void noteGarbage(Bytes &bytes, unsigned lane, Place place) const;
  /// Marks the elements just stored at `place` that are garbage.
  void markGarbage(const Bytes &bytes, unsigned lane, Place place) const;
  /// Reports garbage that is about to go where it cannot be marked.
  bool checkStorable(Context &c, const Bytes &bytes, unsigned lane,
                     Place place) const;

  Operands operands;
  unsigned elementBytes = 1;
  bool isSigned = false;
};

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_INSTRUCTIONS_PAYLOAD_H
