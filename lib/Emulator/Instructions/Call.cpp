//===- Call.cpp - Calls and the stack -------------------------------------===//
//
// Every function has rows of its own in the warp's register file, so only a
// recursive call saves registers. Parameters and locals are in a frame on the
// thread's stack.
//
//===----------------------------------------------------------------------===//

#include "Decoder.h"
#include "InstructionSet.h"
#include "Instructions/SystemCall.h"
#include "Machine.h"
#include "Report.h"

namespace gpuc::emulator {
namespace {

/// The contents of a Slot.
struct Value {
  llvm::SmallVector<uint8_t, 16> bytes;
  llvm::SmallVector<uint8_t, 16> garbage;
};

/// One lane's view of its registers and its stack.
class Caller {
public:
  Caller(Context &c, unsigned lane)
      : c(c), lane(lane), thread(c.warp.getThread(lane)) {}

  /// These two return where the lane goes on.
  uint32_t call(const CallSite &site, const Function &callee);
  uint32_t leave();
  void callSystem(const CallSite &site, const SystemCall &callee);

private:
  Place getPlace(const Slot &slot) const {
    return {&thread.stack,
            thread.frames.back().base - kLocalBase + slot.operand.value};
  }
  std::vector<Value> read(llvm::ArrayRef<Slot> slots) const;
  void write(llvm::ArrayRef<Slot> slots, std::vector<Value> values) const;
  void saveRegisters(Thread::Frame &frame) const;
  void restoreRegisters(const Thread::Frame &frame) const;

  Context &c;
  unsigned lane;
  Thread &thread;
};

std::vector<Value> Caller::read(llvm::ArrayRef<Slot> slots) const {
  std::vector<Value> values;
  for (const Slot &slot : slots) {
    Value &value = values.emplace_back();
    const Operand &operand = slot.operand;
    if (operand.kind == Operand::Kind::FrameOffset) {
      Place place = getPlace(slot);
      value.bytes.assign(place.getData(), place.getData() + slot.bytes);
      auto marks = thread.stack.garbage.begin() + place.offset;
      value.garbage.assign(marks, marks + slot.bytes);
      continue;
    }
    uint64_t bits = operand.bits == 1 ? hasLane(c.readPredicate(operand), lane)
                                      : c.read<uint64_t>(operand)[lane];
    value.bytes.resize(sizeof bits);
    std::memcpy(value.bytes.data(), &bits, sizeof bits);
    value.garbage.assign(sizeof bits, hasLane(c.getUndefined(operand), lane));
  }
  return values;
}

void Caller::write(llvm::ArrayRef<Slot> slots,
                   std::vector<Value> values) const {
  for (auto [slot, value] : llvm::zip(slots, values)) {
    bool inFrame = slot.operand.kind == Operand::Kind::FrameOffset;
    value.bytes.resize(inFrame ? slot.bytes : sizeof(uint64_t));
    value.garbage.resize(value.bytes.size());
    if (inFrame) {
      Place place = getPlace(slot);
      llvm::copy(value.bytes, place.getData());
      llvm::copy(value.garbage, thread.stack.garbage.begin() + place.offset);
      continue;
    }
    Context alone(c.warp, c.registers, c.instruction, c.pc, laneBit(lane));
    alone.setUndefined(value.garbage.front() != 0 ? kAllLanes : 0);
    Lanes<uint64_t> bits = {};
    std::memcpy(&bits[lane], value.bytes.data(), sizeof(uint64_t));
    if (slot.operand.bits == 1)
      alone.writePredicate(slot.operand, bits[lane] != 0 ? kAllLanes : 0);
    else
      alone.write(slot.operand, bits);
  }
}

void Caller::saveRegisters(Thread::Frame &frame) const {
  for (uint32_t row = frame.function->firstRow; row < frame.function->endRow;
       ++row) {
    const Lanes<uint32_t> &values = c.registers.rows[row];
    frame.savedRows.emplace_back(
        c.warp.device.kernel.predicateRows[row] ? values[0] : values[lane],
        hasLane(c.registers.states[row].undefined, lane));
  }
}

void Caller::restoreRegisters(const Thread::Frame &frame) const {
  auto restoreBit = [&](LaneMask &mask, bool bit) {
    mask = (mask & ~laneBit(lane)) | (bit ? laneBit(lane) : 0);
  };
  uint32_t row = frame.function->firstRow;
  for (auto [value, isUndefined] : frame.savedRows) {
    if (c.warp.device.kernel.predicateRows[row])
      restoreBit(c.registers.rows[row][0], hasLane(value, lane));
    else
      c.registers.rows[row][lane] = value;
    restoreBit(c.registers.states[row++].undefined, isUndefined);
  }
}

uint32_t Caller::call(const CallSite &site, const Function &callee) {
  constexpr size_t kDeepest = 4096;
  std::vector<Value> arguments = read(site.arguments);
  Thread::Frame frame{.function = &callee,
                      .site = &site,
                      .returnPc = c.pc + 1,
                      .previousSize = static_cast<uint32_t>(thread.stack.size)};
  frame.base = thread.grow(callee.frameBytes, callee.frameAlignment);
  if (frame.base == 0 || thread.frames.size() == kDeepest) {
    c.fail(ErrorKind::Access, "stack overflow");
    return c.pc;
  }
  if (llvm::any_of(llvm::reverse(thread.frames),
                   [&](const Thread::Frame &outer) {
                     return outer.function == &callee;
                   }))
    saveRegisters(frame);
  thread.frames.push_back(std::move(frame));
  write(callee.parameters, std::move(arguments));
  return callee.firstPc;
}

uint32_t Caller::leave() {
  std::vector<Value> results = read(thread.frames.back().function->results);
  Thread::Frame frame = std::move(thread.frames.back());
  thread.frames.pop_back();
  thread.shrink(frame.previousSize);
  restoreRegisters(frame);
  write(frame.site->results, std::move(results));
  return frame.returnPc;
}

void Caller::callSystem(const CallSite &site, const SystemCall &callee) {
  llvm::SmallVector<uint64_t> arguments;
  for (Value &value : read(site.arguments)) {
    value.bytes.resize(sizeof(uint64_t));
    std::memcpy(&arguments.emplace_back(), value.bytes.data(),
                sizeof(uint64_t));
  }
  uint64_t bits = callee.run(getSite(c, lane), arguments);
  Value result;
  result.bytes.resize(sizeof bits);
  std::memcpy(result.bytes.data(), &bits, sizeof bits);
  write(site.results, {result});
}

} // namespace

static void jumpEach(Context &c, const Lanes<uint32_t> &targets) {
  forEachValue(targets, c.active, [&](uint32_t target, LaneMask lanes) {
    c.warp.jump(lanes, target);
  });
}

static void executeCall(Context &c, const CallSite &site) {
  auto functions = llvm::drop_begin(c.warp.device.kernel.functions);
  Lanes<uint64_t> callees = c.readDefined<uint64_t>(site.callee, "a callee");
  Lanes<uint32_t> targets = {};
  for (unsigned lane : lanesOf(c.active)) {
    auto callee = llvm::find_if(functions, [&](const Function &function) {
      return function.address == callees[lane];
    });
    if (callee == functions.end())
      c.fail(ErrorKind::Access,
             "call to " + toHex(callees[lane]) + ", which is not a function");
    else if (callee->parameters.size() != site.arguments.size() ||
             callee->results.size() != site.results.size())
      c.fail(ErrorKind::Access, "the call does not match the function");
    if (c.failed())
      return;
    targets[lane] = Caller(c, lane).call(site, *callee);
  }
  jumpEach(c, targets);
}

static Action decodeCall(Decoder &d) {
  d.take("uni");
  d.setTaint(Taint::Manual);
  CallSite site = d.callSite();
  if (site.external.empty())
    return [=](Context &c) { executeCall(c, site); };

  const SystemCall *callee = findSystemCall(site.external);
  if (!callee)
    d.unsupported("'" + site.external + "' is not defined in this module");
  else if (callee->numArguments != site.arguments.size())
    d.malformed("wrong number of arguments");
  return [=](Context &c) {
    for (unsigned lane : lanesOf(c.active))
      if (!c.failed())
        Caller(c, lane).callSystem(site, *callee);
  };
}

static Action decodeReturn(Decoder &d) {
  d.take("uni");
  d.setTaint(Taint::Manual);
  return [](Context &c) {
    const std::vector<Function> &functions = c.warp.device.kernel.functions;
    if (functions.size() == 1 || c.pc < functions[1].firstPc)
      return c.warp.exit(c.active);
    Lanes<uint32_t> targets = {};
    for (unsigned lane : lanesOf(c.active))
      targets[lane] = Caller(c, lane).leave();
    jumpEach(c, targets);
  };
}

//===----------------------------------------------------------------------===//
// The stack
//===----------------------------------------------------------------------===//

static Action decodeAllocate(Decoder &d) {
  constexpr int64_t kLargestAlignment = 1 << 16;
  Type type = d.takeType({Type::U64, Type::U32});
  Operand result = d.destination(type);
  Operand size = d.source(type);
  int64_t alignment = d.getNumOperands() != 0 ? d.immediate() : 8;
  if (alignment > kLargestAlignment ||
      !std::has_single_bit(static_cast<uint64_t>(alignment)) || alignment < 0)
    d.malformed("invalid alignment");
  return [=](Context &c) {
    Lanes<uint64_t> values = c.readDefined<uint64_t>(size, "a size");
    for (unsigned lane : lanesOf(c.active))
      if ((values[lane] =
               c.warp.getThread(lane).grow(values[lane], alignment)) == 0)
        return c.fail(ErrorKind::Access, "stack overflow");
    c.write(result, values);
  };
}

static Action decodeStackSave(Decoder &d) {
  Operand result = d.destination(d.takeType({Type::U64, Type::U32}));
  return [=](Context &c) {
    Lanes<uint64_t> tops = {};
    for (unsigned lane : lanesOf(c.active))
      tops[lane] = kLocalBase + c.warp.getThread(lane).stack.size;
    c.write(result, tops);
  };
}

static Action decodeStackRestore(Decoder &d) {
  Operand saved = d.source(d.takeType({Type::U64, Type::U32}));
  return [=](Context &c) {
    Lanes<uint64_t> tops = c.readDefined<uint64_t>(saved, "a stack pointer");
    for (unsigned lane : lanesOf(c.active)) {
      Thread &thread = c.warp.getThread(lane);
      const Thread::Frame &frame = thread.frames.back();
      if (tops[lane] < frame.base + frame.function->frameBytes ||
          tops[lane] > kLocalBase + thread.stack.size)
        return c.fail(ErrorKind::Access, "invalid stack pointer");
      thread.shrink(tops[lane] - kLocalBase);
    }
  };
}

void addCallInstructions(InstructionSet &set) {
  set.add("call", decodeCall);
  set.add("ret", decodeReturn);
  set.add("alloca", decodeAllocate);
  set.add("stacksave", decodeStackSave);
  set.add("stackrestore", decodeStackRestore);
}

} // namespace gpuc::emulator
