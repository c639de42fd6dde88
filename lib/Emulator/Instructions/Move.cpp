//===- Move.cpp - mov, and conversions of addresses -----------------------===//

#include "InstructionSet.h"
#include "Instructions/Qualifiers.h"
#include "Machine.h"

namespace gpuc::emulator {

static Type getBitsType(Decoder &d, unsigned bits) {
  for (Type type : {Type::B8, Type::B16, Type::B32, Type::B64})
    if (getBits(type) == bits)
      return type;
  d.malformed("the vector does not divide the type");
  return Type::B8;
}

/// How many 64-bit words hold `bits`.
static unsigned countWords(unsigned bits) { return bits > 64 ? 2 : 1; }

static Operand getWord(const Operand &operand, unsigned word) {
  return operand.bits > 64 || word != 0 ? operand.getHalf(word) : operand;
}

static Action decodePack(Decoder &d, Type type, unsigned count) {
  unsigned bits = getBits(type) / count;
  Operand result = d.destination(type);
  Operands parts = d.sources(getBitsType(d, bits), count);
  bool hasConstant = llvm::any_of(parts, [](const Operand &part) {
    return part.kind != Operand::Kind::Register;
  });
  d.setTaint(hasConstant ? Taint::Manual : Taint::All);
  // A register that was never written holds ones beyond its width, too.
  auto mask = llvm::maskTrailingOnes<uint64_t>(bits);
  return [=](Context &c) {
    c.beginCopy();
    std::array<Lanes<uint64_t>, 2> words = {};
    for (unsigned i = 0; i < count; ++i) {
      Lanes<uint64_t> part = c.read<uint64_t>(parts[i]);
      for (unsigned lane = 0; lane < kWarpSize; ++lane)
        words[i * bits / 64][lane] |= (part[lane] & mask) << (i * bits % 64);
    }
    for (unsigned word = 0; word < countWords(bits * count); ++word)
      c.write(getWord(result, word), words[word]);
  };
}

static Action decodeUnpack(Decoder &d, Type type, unsigned count) {
  unsigned bits = getBits(type) / count;
  Operands parts = d.destinations(getBitsType(d, bits), count);
  Operand whole = d.source(type);
  return [=](Context &c) {
    c.beginCopy();
    for (unsigned i = 0; i < count; ++i)
      c.map<uint64_t>(
          parts[i], [&](uint64_t word) { return word >> (i * bits % 64); },
          getWord(whole, i * bits / 64));
  };
}

static void move(Context &c, Type type, const Operand &to,
                 const Operand &from) {
  if (type == Type::Pred)
    return c.writePredicate(to, c.readPredicate(from));
  c.beginCopy();
  if (getBits(type) <= 32)
    return c.write(to, c.read<uint32_t>(from));
  for (unsigned word = 0; word < countWords(getBits(type)); ++word)
    c.write(getWord(to, word), c.read<uint64_t>(getWord(from, word)));
}

static Action decodeMove(Decoder &d) {
  unsigned count = takeVectorSize(d);
  Type type =
      d.takeType({Type::B32, Type::Pred, Type::B16, Type::B64, Type::B128,
                  Type::U16, Type::U32, Type::U64, Type::S16, Type::S32,
                  Type::S64, Type::F32, Type::F64});
  if (count != 1) {
    Operands to = d.destinations(type, count);
    Operands from = d.sources(type, count);
    d.setTaint(Taint::Manual);
    return [=](Context &c) {
      llvm::SmallVector<std::pair<Lanes<uint64_t>, LaneMask>, 4> values;
      for (const Operand &operand : from)
        values.emplace_back(c.read<uint64_t>(operand), c.getUndefined(operand));
      for (auto [operand, value] : llvm::zip_equal(to, values)) {
        c.setUndefined(value.second);
        c.write(operand, value.first);
      }
    };
  }
  if (unsigned parts = d.peekVectorSize(); parts > 1)
    return decodeUnpack(d, type, parts);
  if (unsigned parts = d.peekVectorSize(1); parts > 1)
    return decodePack(d, type, parts);
  Operand to = d.destination(type);
  Operand from = d.source(type);
  return [=](Context &c) { move(c, type, to, from); };
}

//===----------------------------------------------------------------------===//
// Addresses
//===----------------------------------------------------------------------===//

static Space requireSpace(Decoder &d) {
  Space space = takeSpace(d);
  if (space == Space::Generic)
    d.unsupported("expected a state space");
  return space;
}

static Action decodeConvertAddress(Decoder &d) {
  bool fromGeneric = d.take("to");
  Space space = requireSpace(d);
  Type type = d.takeType(Type::U64);
  Operand result = d.destination(type);
  Operand address = d.source(type);
  // The address of a `.func`'s parameter is a local address.
  if (address.kind == Operand::Kind::FrameOffset)
    space = Space::Local;
  return [=](Context &c) {
    uint64_t window = fromGeneric ? 0 : getWindow(space);
    uint64_t mask = space == Space::Global ? UINT64_MAX : kWindowSize - 1;
    // A generic `.shared::cta` address must say whose memory it means.
    uint64_t rank = space == Space::Shared && !fromGeneric
                        ? uint64_t{c.warp.cta.rank} << kRankShift
                        : 0;
    c.map<uint64_t>(
        result,
        [=](uint64_t a) {
          return window + (a & mask) +
                 ((a & mask) >> kRankShift == 0 ? rank : 0);
        },
        address);
  };
}

static Action decodeIsSpace(Decoder &d) {
  Space space = requireSpace(d);
  Operand result = d.destination(Type::Pred);
  Operand address = d.source(Type::U64);
  return [=](Context &c) {
    Lanes<uint64_t> addresses = c.read<uint64_t>(address);
    LaneMask inside = 0;
    for (unsigned lane : lanesOf(c.active)) {
      Space actual = classify(addresses[lane]);
      bool isOwn =
          actual == Space::SharedCluster &&
          addresses[lane] % kWindowSize >> kRankShift == c.warp.cta.rank;
      // The window of the kernel's parameters lies within the global one.
      if (actual == space || (space == Space::Shared && isOwn) ||
          (space == Space::Global && actual == Space::Param))
        inside |= laneBit(lane);
    }
    c.writePredicate(result, inside);
  };
}

static Action decodeMapAddress(Decoder &d) {
  d.requireArchitecture(90);
  d.take("shared::cluster");
  Type type = d.takeType({Type::U32, Type::U64});
  Operand result = d.destination(type);
  Operand address = d.source(type);
  Operand rank = d.source(Type::U32);
  return [=](Context &c) {
    constexpr uint64_t kRankMask = (kWindowSize - 1) & ~kSharedOffsetMask;
    // A rank outside the cluster is reported only if the address is used.
    c.map<uint64_t>(
        result,
        [](uint64_t a, uint64_t r) {
          return (a & ~kRankMask) | std::min(r << kRankShift, +kRankMask);
        },
        address, rank);
  };
}

static Action decodeGetRank(Decoder &d) {
  d.requireArchitecture(90);
  d.take("shared::cluster");
  Type type = d.takeType({Type::U32, Type::U64});
  Operand result = d.destination(Type::U32);
  Operand address = d.source(type);
  return [=](Context &c) {
    c.map<uint32_t>(
        result, [](uint32_t a) { return a >> kRankShift; }, address);
  };
}

void addMoveInstructions(InstructionSet &set) {
  set.add("mov", decodeMove);
  set.add("cvta", decodeConvertAddress);
  set.add("isspacep", decodeIsSpace);
  set.add("mapa", decodeMapAddress);
  set.add("getctarank", decodeGetRank);
}

} // namespace gpuc::emulator
