//===- Context.cpp - What an executing instruction sees -------------------===//

#include "Context.h"

#include "Blackwell/TensorMemory.h"
#include "Machine.h"
#include "Report.h"
#include "SpecialRegisters.h"

namespace gpuc::emulator {

using Kind = Operand::Kind;

void Context::fail(ErrorKind kind, const llvm::Twine &message) {
  // What a frozen warp computes from garbage is not worth reporting.
  if (!warp.isFrozen)
    warp.device.fail(kind, getSite(*this), message);
}

bool Context::checkWholeWarp() {
  if (active != kAllLanes)
    fail(ErrorKind::Access,
         "this instruction needs all 32 threads of the warp");
  return active == kAllLanes;
}

bool Context::failed() const {
  return warp.isFrozen || warp.device.hasFailed();
}

//===----------------------------------------------------------------------===//
// Checks on registers
//===----------------------------------------------------------------------===//

void Context::noteRead(const Operand &operand) {
  RegisterState &state = registers.states[operand.index];
  anyUndefined |= state.undefined;
  allUndefined &= state.undefined;
  if ((state.undefined & active) != 0)
    origin = state.origin;
  if (isCopy) {
    if (!copied || copied->writingMma < state.writingMma)
      copied = state;
    return;
  }
  state.usedAtFence = registers.fences;
  if (state.writingMma > registers.retiredMma)
    reportInFlight(getSite(*this), state.writingMma, "an accumulator is read");
  if (state.tensorLoad > registers.retiredTensorLoad)
    retireTensorLoads(warp, state.tensorLoad);
}

void Context::noteWrite(const Operand &operand) {
  RegisterState &state = registers.states[operand.index];
  LaneMask undefined = manuallyUndefined;
  if (instruction.taint == Taint::Any)
    undefined = anyUndefined;
  else if (instruction.taint == Taint::All)
    undefined = anyUndefined & allUndefined;
  state.undefined = (state.undefined & ~active) | (undefined & active);
  if ((undefined & active) != 0)
    state.origin = origin;

  uint32_t retired = registers.retiredMma;
  if (state.writingMma > retired && !(copied && copied->writingMma > retired))
    reportInFlight(getSite(*this), state.writingMma,
                   "an accumulator is overwritten");
  if (state.readingMma > retired) {
    // A loop may compute its next operand early, and leave it to ptxas to sink
    // that below a later wait. The next wgmma to read it checks for that wait.
    bool startsIteration =
        copied || pc < warp.mmas.pending[state.readingMma - retired - 1].pc;
    if (startsIteration && !warp.device.options.strict)
      state.redefinedAt = pc;
    else
      reportInFlight(getSite(*this), state.readingMma,
                     "an operand is overwritten");
  }

  state.usedAtFence = copied ? copied->usedAtFence : registers.fences;
  state.computedAtFence = isCopy ? 0 : registers.fences;
  state.tensorLoad = copied ? copied->tensorLoad : 0;
  if (copied) {
    state.computedAtFence = copied->computedAtFence;
    state.writingMma = copied->writingMma;
    state.mmaColumns = copied->mmaColumns;
    state.mmaFence = copied->mmaFence;
  }
}

bool Context::checkDefined(const Operand &operand, const char *use) {
  LaneMask lanes = getUndefined(operand) & active;
  if (lanes == 0)
    return true;
  uint32_t source = registers.states[operand.index].origin;
  warp.freeze({&warp, pc, lanes},
              llvm::Twine("uninitialised value used as ") + use,
              source == RegisterState::kNeverWritten
                  ? "\n  It comes from a register that was never written."
                  : "\n  It comes from\n    " +
                        describeInstruction(warp.device, source));
  return false;
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

Lanes<uint32_t> Context::read32(const Operand &operand) {
  if (operand.kind == Kind::Register) {
    noteRead(operand);
    return registers.rows[operand.index];
  }
  if (operand.kind != Kind::Immediate)
    return convert<uint32_t>(read64(operand));
  Lanes<uint32_t> values;
  values.fill(operand.value);
  return values;
}

Lanes<uint64_t> Context::read64(const Operand &operand) {
  Lanes<uint64_t> values;
  switch (operand.kind) {
  case Kind::Register: {
    noteRead(operand);
    const Lanes<uint32_t> &low = registers.rows[operand.index];
    if (operand.bits <= 32)
      return convert<uint64_t>(low);
    const Lanes<uint32_t> &high = registers.rows[operand.index + 1];
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      values[lane] = uint64_t{high[lane]} << 32 | low[lane];
    return values;
  }
  case Kind::Special:
    return readSpecialRegister(warp, operand.index);
  case Kind::SharedOffset:
    values.fill(warp.cta.getSharedAddress(operand.value));
    return values;
  case Kind::FrameOffset:
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      values[lane] = warp.getThread(lane).frames.back().base + operand.value;
    return values;
  default:
    values.fill(operand.value);
    return values;
  }
}

LaneMask Context::readPredicate(const Operand &operand) {
  LaneMask values = 0;
  if (operand.kind == Kind::Register) {
    noteRead(operand);
    values = registers.rows[operand.index][0];
  } else if (read64(operand)[0] != 0) {
    values = kAllLanes;
  }
  return operand.negated ? ~values : values;
}

uint64_t Context::readUniform(const Operand &operand, const char *use) {
  if (operand.kind == Kind::Immediate)
    return operand.value;
  Lanes<uint64_t> values = readDefined<uint64_t>(operand, use);
  uint64_t first = values[firstLane(active)];
  if ((active & ~findLanes(values, first)) != 0)
    fail(ErrorKind::Access, llvm::Twine("the lanes disagree about ") + use);
  return first;
}

Lanes<uint64_t> Context::readAddress(const Operand &operand) {
  Lanes<uint64_t> addresses = readDefined<uint64_t>(operand, "an address");
  if (operand.kind == Kind::Register)
    for (uint64_t &address : addresses)
      address += operand.value;
  return addresses;
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

void Context::writeRow(uint32_t row, const Lanes<uint32_t> &values) {
  Lanes<uint32_t> &target = registers.rows[row];
  if (active == kAllLanes) {
    target = values;
    return;
  }
  for (unsigned lane : lanesOf(active))
    target[lane] = values[lane];
}

void Context::write32(const Operand &operand, const Lanes<uint32_t> &values,
                      bool signExtend) {
  if (operand.kind != Kind::Register)
    return;
  noteWrite(operand);
  if (operand.bits == 32)
    return writeRow(operand.index, values);

  Lanes<uint32_t> row;
  if (operand.bits < 32) {
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      row[lane] = values[lane] & ((1U << operand.bits) - 1);
    return writeRow(operand.index, row);
  }
  for (unsigned lane = 0; lane < kWarpSize; ++lane)
    row[lane] = signExtend ? 0 - (values[lane] >> 31) : 0;
  writeRow(operand.index, values);
  writeRow(operand.index + 1, row);
}

void Context::write64(const Operand &operand, const Lanes<uint64_t> &values) {
  if (operand.kind != Kind::Register || operand.bits <= 32)
    return write32(operand, convert<uint32_t>(values), false);
  noteWrite(operand);
  Lanes<uint32_t> high;
  for (unsigned lane = 0; lane < kWarpSize; ++lane)
    high[lane] = values[lane] >> 32;
  writeRow(operand.index, convert<uint32_t>(values));
  writeRow(operand.index + 1, high);
}

void Context::writePredicate(const Operand &operand, LaneMask values) {
  if (operand.kind != Kind::Register)
    return;
  noteWrite(operand);
  uint32_t &mask = registers.rows[operand.index][0];
  mask = (mask & ~active) | (values & active);
}

} // namespace gpuc::emulator
