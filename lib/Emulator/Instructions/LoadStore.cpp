//===- LoadStore.cpp - ld, st, atom and red -------------------------------===//

#include "InstructionSet.h"
#include "Instructions/Payload.h"
#include "Instructions/Qualifiers.h"
#include "Machine.h"
#include "Report.h"

namespace gpuc::emulator {

static Type takeMemoryType(Decoder &d) {
  return d.takeType({Type::B32, Type::B8, Type::B16, Type::B64, Type::B128,
                     Type::U8, Type::U16, Type::U32, Type::U64, Type::S8,
                     Type::S16, Type::S32, Type::S64, Type::F32, Type::F64});
}

static Ordering takeAccessOrdering(Decoder &d) {
  if (d.take("volatile"))
    return {.isStrong = true};
  if (d.take("weak"))
    return {};
  d.take("mmio");
  return takeOrdering(d, {});
}

//===----------------------------------------------------------------------===//
// ld and st
//===----------------------------------------------------------------------===//

/// The cache behind `ld.global.nc` may miss any write of the same launch,
/// however the two are ordered.
static void checkNeverWritten(const Accessor &reader, Place place,
                              unsigned size) {
  Shadow *shadow = place.region->shadow.get();
  for (unsigned byte = 0; shadow && byte < size; ++byte)
    if (Access write = shadow->getLastWrite(place.getAddress() + byte))
      return reportAccesses(reader.warp->device, ErrorKind::Race,
                            "non-coherent load of " + describe(place + byte) +
                                ", which this launch has written",
                            {write, reader.access});
}

static Action decodeLoad(Decoder &d) {
  Ordering ordering = takeAccessOrdering(d);
  if (ordering.releases)
    d.unsupported("a load cannot release");
  Space space = takeSpace(d);
  bool isNonCoherent = space == Space::Global && d.take("nc");
  d.takeAny({"ca", "cg", "cs", "lu", "cv"});
  bool hasCacheHint = takeCacheHints(d);
  unsigned count = takeVectorSize(d);
  Payload payload = Payload::takeDestination(d, takeMemoryType(d), count);
  Operand address = d.address();
  takeCachePolicy(d, hasCacheHint);

  return [=](Context &c) {
    Lanes<uint64_t> addresses = c.readAddress(address);
    if (c.failed())
      return;
    unsigned size = payload.getSize();
    Payload::Bytes bytes;
    Place place;
    for (unsigned lane : lanesOf(c.active)) {
      place = locate(getSite(c, lane), space, addresses[lane], size, size,
                     Intent::Read);
      if (!place)
        return;
      Accessor reader =
          Accessor::forThread(c.warp, c.pc, lane, ordering.getFlags());
      reader.observes = ordering.isStrong;
      load(reader, place, bytes[lane], size);
      if (isNonCoherent)
        checkNeverWritten(reader, place, size);
      payload.noteGarbage(bytes, lane, place);
      if (ordering.isStrong)
        addresses[lane] = place.getGenericAddress();
    }
    payload.write(c, bytes);
    if (ordering.isStrong) {
      c.warp.device.handoffs.synchronize(c, addresses, Handoffs::Kind::Load,
                                         ordering);
      c.warp.notePoll(getSite(c), place);
    }
  };
}

static Action decodeStore(Decoder &d) {
  Ordering ordering = takeAccessOrdering(d);
  if (ordering.acquires)
    d.unsupported("a store cannot acquire");
  Space space = takeSpace(d);
  d.takeAny({"wb", "cg", "cs", "wt"});
  bool hasCacheHint = takeCacheHints(d);
  unsigned count = takeVectorSize(d);
  Type type = takeMemoryType(d);
  Operand address = d.address();
  Payload payload = Payload::takeSource(d, type, count);
  takeCachePolicy(d, hasCacheHint);

  return [=](Context &c) {
    Lanes<uint64_t> addresses = c.readAddress(address);
    Payload::Bytes bytes;
    payload.read(c, bytes);
    if (c.failed())
      return;
    unsigned size = payload.getSize();
    LaneMask garbage = 0;
    for (LaneMask lanes : bytes.garbage)
      garbage |= lanes;
    for (unsigned lane : lanesOf(c.active)) {
      Place place = locate(getSite(c, lane), space, addresses[lane], size, size,
                           Intent::Write);
      if (!place || (hasLane(garbage, lane) &&
                     !payload.checkStorable(c, bytes, lane, place)))
        return;
      store(Accessor::forThread(c.warp, c.pc, lane,
                                Access::Write | ordering.getFlags()),
            place, bytes[lane], size);
      if (hasLane(garbage, lane))
        payload.markGarbage(bytes, lane, place);
      if (ordering.isStrong)
        addresses[lane] = place.getGenericAddress();
    }
    if (ordering.isStrong)
      c.warp.device.handoffs.synchronize(c, addresses, Handoffs::Kind::Store,
                                         ordering);
  };
}

static Action decodeBulkStore(Decoder &d) {
  d.requireArchitecture(100);
  d.take("weak");
  Space space = takeSharedSpace(d, /*mayBeRemote=*/false);
  Operand address = d.address();
  Operand size = d.source(d.peekRegisterBits() == 32 ? Type::B32 : Type::B64);
  if (d.immediate() != 0)
    d.malformed("the value must be 0");
  return [=](Context &c) {
    Lanes<uint64_t> addresses = c.readAddress(address);
    Lanes<uint64_t> sizes = c.readDefined<uint64_t>(size, "a size");
    for (unsigned lane : lanesOf(c.active)) {
      if (sizes[lane] % 8 != 0)
        c.fail(ErrorKind::Access, "the size is not a multiple of 8");
      if (c.failed())
        return;
      Place place = locateShared(getSite(c, lane), space, addresses[lane],
                                 sizes[lane], 8, /*mayBeRemote=*/false);
      if (place && sizes[lane] != 0)
        store(Accessor::forThread(c.warp, c.pc, lane, Access::Write), place,
              std::vector<uint8_t>(sizes[lane]).data(), sizes[lane]);
    }
  };
}

//===----------------------------------------------------------------------===//
// atom and red
//===----------------------------------------------------------------------===//

namespace {

struct Atomic {
  void operator()(Context &c) const;
  /// Turns the bytes in memory into the bytes to store.
  void update(uint8_t *value, const uint8_t *operand, const uint8_t *compared,
              Space actual) const;

  Ordering ordering;
  Space space = Space::Generic;
  /// Both are null for `exch` and `cas`.
  AtomicFunction inGlobal = nullptr;
  AtomicFunction inShared = nullptr;
  Operand address;
  /// These two have no operands where the instruction lacks them.
  Payload result;
  Payload comparand;
  Payload operand;
};

void Atomic::update(uint8_t *value, const uint8_t *given,
                    const uint8_t *compared, Space actual) const {
  unsigned size = operand.getSize();
  AtomicFunction function = actual == Space::Global ? inGlobal : inShared;
  if (!function) {
    if (comparand.operands.empty() || std::memcmp(value, compared, size) == 0)
      std::memcpy(value, given, size);
    return;
  }
  for (unsigned offset = 0; offset < size; offset += operand.elementBytes) {
    uint64_t a = 0;
    uint64_t b = 0;
    std::memcpy(&a, value + offset, operand.elementBytes);
    std::memcpy(&b, given + offset, operand.elementBytes);
    a = function(a, b);
    std::memcpy(value + offset, &a, operand.elementBytes);
  }
}

void Atomic::operator()(Context &c) const {
  Lanes<uint64_t> addresses = c.readAddress(address);
  Payload::Bytes given;
  Payload::Bytes compared;
  Payload::Bytes old;
  operand.read(c, given);
  comparand.read(c, compared);
  bool returnsValue = !result.operands.empty();
  bool isExchange = !inGlobal && comparand.operands.empty();
  unsigned flags = Access::Write | ordering.getFlags() |
                   (comparand.operands.empty() ? 0 : Access::CompareAndSwap);
  unsigned size = operand.getSize();

  bool changed = false;
  Place place;
  for (unsigned lane : lanesOf(c.active)) {
    if (c.failed())
      return;
    place = locate(getSite(c, lane), space, addresses[lane], size, size,
                   Intent::Write);
    if (!place || !operand.checkStorable(c, given, lane, place))
      return;
    if (place.region->space == Space::Local)
      return c.fail(ErrorKind::Access, "atomic operation on local memory");

    std::memcpy(old[lane], place.getData(), size);
    operand.noteGarbage(old, lane, place);
    std::array<uint8_t, Payload::kMaxBytes> value = old.lanes[lane];
    update(value.data(), given[lane], compared[lane], place.region->space);
    changed |= std::memcmp(value.data(), old[lane], size) != 0;

    Accessor writer = Accessor::forThread(c.warp, c.pc, lane, flags);
    writer.observes = returnsValue;
    store(writer, place, value.data(), size);
    operand.markGarbage(given, lane, place);
    if (!isExchange)
      operand.markGarbage(old, lane, place);
    addresses[lane] = place.getGenericAddress();
  }
  result.write(c, old);
  c.warp.device.handoffs.synchronize(c, addresses,
                                     returnsValue ? Handoffs::Kind::Atomic
                                                  : Handoffs::Kind::Reduction,
                                     ordering);
  if (returnsValue && !changed)
    c.warp.notePoll(getSite(c), place);
}

} // namespace

static Action decodeAtomic(Decoder &d) {
  bool returnsValue = d.getName() == "atom";
  Atomic atomic;
  atomic.ordering = takeOrdering(d, {.isStrong = true});
  if (atomic.ordering.acquires && !returnsValue)
    d.unsupported("a reduction cannot acquire");
  atomic.space = takeSpace(d);
  bool hasCacheHint = takeCacheHints(d);
  unsigned count = takeVectorSize(d);

  bool compares = returnsValue && d.take("cas");
  Type type = Type::B32;
  if (compares || (returnsValue && d.take("exch"))) {
    type = d.takeType({Type::B32, Type::B16, Type::B64, Type::B128});
  } else {
    AtomicOp op = takeAtomicOp(d);
    type = d.takeType({Type::U32, Type::B32, Type::B64, Type::U64, Type::S32,
                       Type::S64, Type::F32, Type::F64, Type::F16, Type::F16x2,
                       Type::BF16, Type::BF16x2});
    if (isFloat(type) && type != Type::F32 && type != Type::F64)
      d.require("noftz");
    atomic.inGlobal = getAtomicFunction(d, op, type, true);
    atomic.inShared = getAtomicFunction(d, op, type, false);
  }
  if (count != 1 && !isFloat(type))
    d.unsupported("only floating-point types form vectors");

  if (returnsValue)
    atomic.result = Payload::takeDestination(d, type, count);
  atomic.address = d.address();
  if (compares)
    atomic.comparand = Payload::takeSource(d, type, count);
  atomic.operand = Payload::takeSource(d, type, count);
  takeCachePolicy(d, hasCacheHint);
  return atomic;
}

//===----------------------------------------------------------------------===//
// Hints
//===----------------------------------------------------------------------===//

static Action decodePrefetch(Decoder &d) {
  takeSpace(d);
  if (!d.takeAny(
          {"L1", "L2", "L2::evict_last", "L2::evict_normal", "tensormap"}))
    d.unsupported("expected a cache level");
  d.address();
  if (d.getName() == "applypriority")
    d.immediate();
  return [](Context &) {};
}

static Action decodeDiscard(Decoder &d) {
  constexpr unsigned kLine = 128;
  Space space = d.take("global") ? Space::Global : Space::Generic;
  d.require("L2");
  Operand address = d.address();
  if (d.immediate() != kLine)
    d.malformed("the size must be 128");
  return [=](Context &c) {
    std::array<uint8_t, kLine> poison;
    poison.fill(kPoison);
    Lanes<uint64_t> addresses = c.readAddress(address);
    for (unsigned lane : lanesOf(c.active)) {
      Place place = c.failed()
                        ? Place()
                        : locate(getSite(c, lane), space, addresses[lane],
                                 kLine, kLine, Intent::Write);
      if (!place)
        return;
      store(Accessor::forThread(c.warp, c.pc, lane, Access::Write), place,
            poison.data(), kLine);
      place.setGarbage(kLine, true);
    }
  };
}

static Action decodeCreatePolicy(Decoder &d) {
  bool isRange = d.take("range");
  bool isFractional = !isRange && d.take("fractional");
  if (isRange)
    d.take("global");
  if (isRange || isFractional) {
    d.takeAny({"L2::evict_last", "L2::evict_normal", "L2::evict_first",
               "L2::evict_unchanged"});
    d.takeAny({"L2::evict_first", "L2::evict_unchanged"});
  } else {
    d.require("cvt");
    d.require("L2");
  }
  Operand policy = d.destination(d.takeType(Type::B64));
  if (isRange) {
    d.address();
    d.source(Type::B32);
    d.source(Type::B32);
  } else if (!isFractional || d.getNumOperands() != 0) {
    d.source(isFractional ? Type::F32 : Type::B64);
  }
  return [=](Context &c) { c.write(policy, Lanes<uint64_t>{}); };
}

void addLoadStoreInstructions(InstructionSet &set) {
  set.add("ld", decodeLoad);
  set.add("ldu", decodeLoad);
  set.add("st", decodeStore);
  set.add("st.bulk", decodeBulkStore);
  set.add("atom", decodeAtomic);
  set.add("red", decodeAtomic);
  set.add("prefetch", decodePrefetch);
  set.add("prefetchu", decodePrefetch);
  set.add("applypriority", decodePrefetch);
  set.add("discard", decodeDiscard);
  set.add("createpolicy", decodeCreatePolicy);
}

} // namespace gpuc::emulator
