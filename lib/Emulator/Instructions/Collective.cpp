//===- Collective.cpp - Shuffles, votes and the like ----------------------===//

#include "InstructionSet.h"
#include "Instructions/Meeting.h"
#include "Instructions/Qualifiers.h"
#include "Numerics.h"

namespace gpuc::emulator {

/// Ends the decoding of an instruction whose last operand is a member mask.
static void takeMembers(Decoder &d) {
  d.require("sync");
  d.members();
  d.meetByForm();
  d.setTaint(Taint::Manual);
}

/// Calls `visit` on each set of active lanes that name the same members.
template <typename Visit>
static void forEachTeam(Context &c, const Lanes<LaneMask> &members,
                        Visit visit) {
  for (LaneMask rest = c.active; rest != 0;) {
    LaneMask team = members[firstLane(rest)] & c.active;
    if ((team & ~findLanes(members, members[firstLane(rest)])) != 0)
      return c.fail(ErrorKind::Access, "lanes give different member masks");
    visit(team);
    rest &= ~team;
  }
}

static void fill(Lanes<uint32_t> &values, LaneMask lanes, uint32_t value) {
  for (unsigned lane : lanesOf(lanes))
    values[lane] = value;
}

static Action decodeShuffle(Decoder &d) {
  enum class Mode : uint8_t { Up, Down, Butterfly, Index };
  enum : uint8_t { Result, InRange, Value, Source, Bounds, Members };
  Mode mode = d.requireOneOf<Mode>({{"idx", Mode::Index},
                                    {"up", Mode::Up},
                                    {"down", Mode::Down},
                                    {"bfly", Mode::Butterfly}});
  Type type = d.takeType(Type::B32);
  d.destination(type);
  d.pairedPredicate();
  for (unsigned i = Value; i < Members; ++i)
    d.source(type);
  takeMembers(d);

  return [=](Context &c) {
    Meeting m(c);
    Lanes<uint32_t> values = m.read<uint32_t>(Value);
    Lanes<int32_t> sources = m.read<int32_t>(Source);
    Lanes<int32_t> bounds = m.read<int32_t>(Bounds);
    Lanes<LaneMask> members = m.read<LaneMask>(Members);
    LaneMask garbage = m.getUndefined(Value);
    LaneMask undefined = m.getUndefined(Source) | m.getUndefined(Bounds);

    Lanes<uint32_t> results = {};
    LaneMask inRange = 0;
    for (int lane : lanesOf(c.active)) {
      int b = sources[lane] & 31;
      int segment = bounds[lane] >> 8 & 31;
      int limit = (lane & segment) | (bounds[lane] & 31 & ~segment);
      int from = (lane & segment) | (b & ~segment);
      if (mode != Mode::Index)
        from = mode == Mode::Up ? lane - b
                                : (mode == Mode::Down ? lane + b : lane ^ b);
      if (mode == Mode::Up ? from >= limit : from <= limit)
        inRange |= laneBit(lane);
      else
        from = lane;
      bool takesPart = hasLane(c.active & members[lane], from);
      results[lane] = takesPart ? values[from] : ~0U;
      if (!takesPart || hasLane(garbage, from))
        undefined |= laneBit(lane);
    }
    m.write(Result, results, undefined);
    m.writePredicate(InRange, inRange, 0);
    // A shuffle orders no memory, yet cooperative groups let one lane acquire
    // and tell the others with one.
    if (mode == Mode::Index && !c.warp.device.options.strict)
      c.warp.order.share(members[firstLane(c.active)] & c.active);
  };
}

static Action decodeVote(Decoder &d) {
  enum class Mode : uint8_t { All, Any, Uniform, Ballot };
  enum : uint8_t { Result, Vote, Members };
  Mode mode = d.requireOneOf<Mode>({{"all", Mode::All},
                                    {"any", Mode::Any},
                                    {"uni", Mode::Uniform},
                                    {"ballot", Mode::Ballot}});
  d.destination(d.takeType(mode == Mode::Ballot ? Type::B32 : Type::Pred));
  d.source(Type::Pred);
  takeMembers(d);

  return [=](Context &c) {
    Meeting m(c);
    LaneMask votes = m.readPredicate(Vote);
    Lanes<uint32_t> ballots = {};
    LaneMask results = 0;
    LaneMask undefined = 0;
    forEachTeam(c, m.read<LaneMask>(Members), [&](LaneMask team) {
      LaneMask ballot = votes & team;
      fill(ballots, team, ballot);
      if (ballot == team || (mode == Mode::Any && ballot != 0) ||
          (mode == Mode::Uniform && ballot == 0))
        results |= team;
      // The bits of a ballot may be masked apart later.
      LaneMask garbage = m.getUndefined(Vote) & team;
      if (mode == Mode::Ballot ? garbage == team : garbage != 0)
        undefined |= team;
    });
    if (mode == Mode::Ballot)
      m.write(Result, ballots, undefined);
    else
      m.writePredicate(Result, results, undefined);
  };
}

static Action decodeMatch(Decoder &d) {
  enum : uint8_t { Result, AllEqual, Value, Members };
  bool needsAll = d.requireOneOf<bool>({{"any", false}, {"all", true}});
  Type type = d.takeType({Type::B32, Type::B64});
  d.destination(Type::B32);
  d.pairedPredicate();
  d.source(type);
  takeMembers(d);

  return [=](Context &c) {
    Meeting m(c);
    Lanes<uint64_t> values = m.read<uint64_t>(Value);
    Lanes<uint32_t> results = {};
    LaneMask allEqual = 0;
    forEachTeam(c, m.read<LaneMask>(Members), [&](LaneMask team) {
      for (unsigned lane : lanesOf(team)) {
        LaneMask equal = findLanes(values, values[lane]) & team;
        allEqual |= equal == team ? team : 0;
        results[lane] = needsAll && equal != team ? 0 : equal;
      }
    });
    LaneMask undefined = m.getUndefined(Value);
    m.write(Result, results, undefined);
    m.writePredicate(AllEqual, allEqual, undefined);
  };
}

static Action decodeReduce(Decoder &d) {
  enum : uint8_t { Result, Value, Members };
  AtomicOp op = takeAtomicOp(d);
  Type type = d.takeType({Type::U32, Type::S32, Type::B32, Type::F32});
  std::function<uint64_t(uint64_t, uint64_t)> combine;
  uint32_t mask = ~0U;
  if (type == Type::F32 && (op == AtomicOp::Min || op == AtomicOp::Max)) {
    d.requireArchitecture(100);
    mask >>= d.take("abs") ? 1 : 0;
    combine = [op, propagates = d.take("NaN")](uint64_t a, uint64_t b) {
      return (op == AtomicOp::Min ? minFloat : maxFloat)(FloatFormat::F32, a, b,
                                                         propagates);
    };
  } else if (type == Type::F32 || op == AtomicOp::Inc || op == AtomicOp::Dec) {
    d.unsupported("the operation does not apply");
  } else {
    combine = getAtomicFunction(d, op, type, false);
  }
  d.destination(type);
  d.source(type);
  takeMembers(d);

  return [=](Context &c) {
    Meeting m(c);
    Lanes<uint32_t> values = m.read<uint32_t>(Value);
    Lanes<uint32_t> results = {};
    LaneMask undefined = 0;
    forEachTeam(c, m.read<LaneMask>(Members), [&](LaneMask team) {
      uint32_t total = values[firstLane(team)] & mask;
      for (unsigned lane : lanesOf(team & (team - 1)))
        total = combine(total, values[lane] & mask);
      fill(results, team, total);
      undefined |= (m.getUndefined(Value) & team) != 0 ? team : 0;
    });
    m.write(Result, results, undefined);
  };
}

static Action decodeElect(Decoder &d) {
  enum : uint8_t { Leader, IsLeader, Members };
  d.requireArchitecture(90);
  d.destination(Type::B32);
  if (!d.pairedPredicate())
    d.malformed("expected 'd|p'");
  takeMembers(d);
  return [](Context &c) {
    Meeting m(c);
    Lanes<uint32_t> leaders = {};
    LaneMask elected = 0;
    forEachTeam(c, m.read<LaneMask>(Members), [&](LaneMask team) {
      fill(leaders, team, firstLane(team));
      elected |= laneBit(firstLane(team));
    });
    m.write(Leader, leaders, 0);
    m.writePredicate(IsLeader, elected, 0);
  };
}

static Action decodeActiveMask(Decoder &d) {
  Operand result = d.destination(d.takeType(Type::B32));
  return [=](Context &c) {
    Lanes<uint32_t> masks;
    masks.fill(c.active);
    c.write(result, masks);
  };
}

static Action decodeWarpBarrier(Decoder &d) {
  takeMembers(d);
  return [](Context &c) {
    forEachTeam(c, Meeting(c).read<LaneMask>(0),
                [&](LaneMask team) { c.warp.order.synchronize(team); });
  };
}

void addCollectiveInstructions(InstructionSet &set) {
  set.add("shfl", decodeShuffle);
  set.add("vote", decodeVote);
  set.add("match", decodeMatch);
  set.add("redux", decodeReduce);
  set.add("elect", decodeElect);
  set.add("activemask", decodeActiveMask);
  set.add("bar.warp", decodeWarpBarrier);
}

} // namespace gpuc::emulator
