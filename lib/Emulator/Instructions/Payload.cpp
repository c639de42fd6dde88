//===- Payload.cpp - Registers as bytes -----------------------------------===//

#include "Instructions/Payload.h"

#include "Machine.h"

namespace gpuc::emulator {

static Payload makePayload(Decoder &d, Operands operands, Type type) {
  Payload payload{std::move(operands), getBits(type) / 8, isSigned(type)};
  if (payload.getSize() > Payload::kMaxBytes)
    d.unsupported("the vector is too wide");
  return payload;
}

Payload Payload::takeDestination(Decoder &d, Type type, unsigned count) {
  d.setTaint(Taint::Manual);
  return makePayload(d, d.destinations(type, count, Fit::AtLeast), type);
}

Payload Payload::takeSource(Decoder &d, Type type, unsigned count) {
  return makePayload(d, d.sources(type, count, Fit::AtLeast), type);
}

template <typename T>
static void spread(Context &c, const Operand &operand, Payload::Bytes &bytes,
                   unsigned offset) {
  Lanes<T> values = c.read<T>(operand);
  for (unsigned lane = 0; lane < kWarpSize; ++lane)
    std::memcpy(bytes[lane] + offset, &values[lane], sizeof(T));
}

template <typename T>
static void collect(Context &c, const Operand &operand,
                    const Payload::Bytes &bytes, unsigned offset,
                    bool isSigned) {
  Lanes<T> values = {};
  for (unsigned lane : lanesOf(c.active))
    std::memcpy(&values[lane], &bytes.lanes[lane][offset], sizeof(T));
  if (isSigned)
    c.write(operand, std::bit_cast<Lanes<std::make_signed_t<T>>>(values));
  else
    c.write(operand, values);
}

void Payload::read(Context &c, Bytes &bytes) const {
  for (auto [i, operand] : llvm::enumerate(operands)) {
    unsigned offset = i * elementBytes;
    bytes.garbage[i] = c.getUndefined(operand);
    if (elementBytes == 1) {
      spread<uint8_t>(c, operand, bytes, offset);
    } else if (elementBytes == 2) {
      spread<uint16_t>(c, operand, bytes, offset);
    } else if (elementBytes == 4) {
      spread<uint32_t>(c, operand, bytes, offset);
    } else {
      for (unsigned half = 0; half < elementBytes / 8; ++half)
        spread<uint64_t>(c, operand.getHalf(half), bytes, offset + 8 * half);
    }
  }
}

void Payload::write(Context &c, const Bytes &bytes) const {
  c.setOrigin(c.pc);
  for (auto [i, operand] : llvm::enumerate(operands)) {
    unsigned offset = i * elementBytes;
    c.setUndefined(bytes.garbage[i]);
    if (elementBytes == 1) {
      collect<uint8_t>(c, operand, bytes, offset, isSigned);
    } else if (elementBytes == 2) {
      collect<uint16_t>(c, operand, bytes, offset, isSigned);
    } else if (elementBytes == 4) {
      collect<uint32_t>(c, operand, bytes, offset, isSigned);
    } else {
      for (unsigned half = 0; half < elementBytes / 8; ++half)
        collect<uint64_t>(c, operand.getHalf(half), bytes, offset + 8 * half,
                          false);
    }
  }
}

void Payload::noteGarbage(Bytes &bytes, unsigned lane, Place place) const {
  if (!place.hasGarbage(getSize()))
    return;
  for (size_t i = 0; i < operands.size(); ++i)
    if ((place + i * elementBytes).isGarbage(elementBytes))
      bytes.garbage[i] |= laneBit(lane);
}

void Payload::markGarbage(const Bytes &bytes, unsigned lane,
                          Place place) const {
  for (size_t i = 0; i < operands.size(); ++i)
    if (hasLane(bytes.garbage[i], lane))
      (place + i * elementBytes).setGarbage(elementBytes, true);
}

bool Payload::checkStorable(Context &c, const Bytes &bytes, unsigned lane,
                            Place place) const {
  if (!place.region->garbage.empty() || !c.warp.device.options.checkRaces)
    return true;
  auto isGarbage = [&](LaneMask lanes) { return hasLane(lanes, lane); };
  llvm::ArrayRef<LaneMask> garbage(bytes.garbage.data(), operands.size());
  for (auto [operand, lanes] : llvm::zip_equal(operands, garbage)) {
    if (!isGarbage(lanes))
      continue;
    // Compilers fill the padding of a struct from a register they never write.
    bool isPadding = c.registers.states[operand.index].origin ==
                         RegisterState::kNeverWritten &&
                     !llvm::all_of(garbage, isGarbage);
    if (!isPadding || c.warp.device.options.strict)
      return c.checkDefined(operand, "data for global memory");
  }
  return true;
}

} // namespace gpuc::emulator
