//===- MBarrierOps.cpp - The mbarrier instructions ------------------------===//

#include "InstructionSet.h"
#include "Instructions/Qualifiers.h"
#include "Machine.h"

namespace gpuc::emulator {

/// The opaque state that an arrival returns: the phase, and the pending count.
static constexpr unsigned kPhaseShift = 32;

/// Calls `visit(site, barrier)` for each barrier, with the lanes that name it.
template <typename Visit>
static void forEachBarrier(Context &c, Space space, const Operand &address,
                           bool mayBeRemote, Visit visit) {
  forEachValue(c.readAddress(address), c.active,
               [&](uint64_t at, LaneMask lanes) {
                 if (c.failed())
                   return;
                 Site site{&c.warp, c.pc, lanes};
                 Place place = locateShared(site, space, at, 8, 8, mayBeRemote);
                 if (MBarrier *barrier = MBarrier::find(site, place))
                   visit(site, *barrier);
               });
}

static Action decodeInit(Decoder &d) {
  Space space = takeSharedSpace(d, /*mayBeRemote=*/false);
  d.takeType(Type::B64);
  Operand address = d.address();
  Operand count = d.source(Type::U32);
  return [=](Context &c) {
    Lanes<uint64_t> addresses = c.readAddress(address);
    Lanes<uint32_t> counts = c.readDefined<uint32_t>(count, "a count");
    for (unsigned lane : lanesOf(c.active)) {
      if (c.failed())
        return;
      Site site = getSite(c, lane);
      if (Place place = locateShared(site, space, addresses[lane], 8, 8, false))
        MBarrier::initialize(site, place, counts[lane]);
    }
  };
}

static Action decodeInvalidate(Decoder &d) {
  Space space = takeSharedSpace(d, /*mayBeRemote=*/false);
  d.takeType(Type::B64);
  Operand address = d.address();
  return [=](Context &c) {
    forEachBarrier(
        c, space, address, false,
        [](const Site &site, MBarrier &barrier) { barrier.invalidate(site); });
  };
}

static Action decodeTransactions(Decoder &d) {
  d.requireArchitecture(90);
  int64_t sign = d.getName() == "mbarrier.expect_tx" ? 1 : -1;
  d.take("relaxed");
  Ordering ordering{.isStrong = true,
                    .scope = takeScope(d).value_or(Scope::Cta)};
  Space space = takeSharedSpace(d, /*mayBeRemote=*/true);
  d.takeType(Type::B64);
  Operand address = d.address();
  Operand bytes = d.source(Type::U32);
  return [=](Context &c) {
    Lanes<uint32_t> counts = c.readDefined<uint32_t>(bytes, "a byte count");
    forEachBarrier(c, space, address, true,
                   [&](const Site &site, MBarrier &barrier) {
                     barrier.release(site, ordering);
                     for (unsigned lane : lanesOf(site.lanes))
                       barrier.addTransactions(site, sign * counts[lane]);
                   });
  };
}

static Action decodeArrive(Decoder &d) {
  bool drops = d.getName() == "mbarrier.arrive_drop";
  bool expectsBytes = d.take("expect_tx");
  bool mustNotComplete = d.take("noComplete");
  Ordering ordering = takeOrdering(
      d, {.isStrong = true, .releases = true, .scope = Scope::Cta});
  if (ordering.acquires)
    d.unsupported("an arrival cannot acquire");
  Space space = takeSharedSpace(d, /*mayBeRemote=*/true);
  Operand state = d.destination(d.takeType(Type::B64));
  Operand address = d.address();
  Operand amount{.kind = Operand::Kind::Immediate, .value = 1};
  if (expectsBytes || d.getNumOperands() != 0)
    amount = d.source(Type::U32);

  return [=](Context &c) {
    Lanes<uint32_t> amounts = c.readDefined<uint32_t>(amount, "a count");
    Lanes<uint64_t> states = {};
    forEachBarrier(
        c, space, address, !state, [&](const Site &site, MBarrier &barrier) {
          uint32_t phase = barrier.getPhase();
          // Lanes release together only if they all arrive in one phase.
          uint64_t total = 0;
          for (unsigned lane : lanesOf(site.lanes))
            total += expectsBytes ? 1 : amounts[lane];
          bool together = total <= barrier.getPending();
          if (together)
            barrier.release(site, ordering);

          for (unsigned lane : lanesOf(site.lanes)) {
            Site own = getSite(c, lane);
            uint32_t count = expectsBytes ? 1 : amounts[lane];
            states[lane] = uint64_t{barrier.getPhase()} << kPhaseShift |
                           barrier.getPending();
            if (!together)
              barrier.release(own, ordering);
            if (expectsBytes)
              barrier.addTransactions(own, amounts[lane]);
            if (drops)
              barrier.drop(own, count);
            barrier.arrive(own, count);
          }
          if (mustNotComplete && barrier.getPhase() != phase)
            c.fail(ErrorKind::Access,
                   "a .noComplete arrival completes the phase");
        });
    c.write(state, states);
  };
}

static Action decodeWait(Decoder &d) {
  bool hasParity = d.take("parity");
  Ordering ordering = takeOrdering(
      d, {.isStrong = true, .acquires = true, .scope = Scope::Cta});
  if (ordering.releases)
    d.unsupported("a wait cannot release");
  Space space = takeSharedSpace(d, /*mayBeRemote=*/false);
  d.takeType(Type::B64);
  Operand result = d.destination(Type::Pred);
  Operand address = d.address();
  Operand phase = d.source(hasParity ? Type::U32 : Type::B64);
  if (d.getName() == "mbarrier.try_wait" && d.getNumOperands() != 0)
    d.source(Type::U32);

  return [=](Context &c) {
    Lanes<uint64_t> phases = c.readDefined<uint64_t>(phase, "a phase");
    LaneMask odd = 0;
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      odd |= (phases[lane] >> (hasParity ? 0 : kPhaseShift) & 1) << lane;
    LaneMask done = 0;
    forEachBarrier(
        c, space, address, false, [&](const Site &site, MBarrier &barrier) {
          for (unsigned parity : {0, 1}) {
            Site own{site.warp, site.pc,
                     site.lanes & (parity != 0 ? odd : ~odd)};
            if (own.lanes != 0 && barrier.test(own, parity, ordering))
              done |= own.lanes;
          }
        });
    c.writePredicate(result, done);
  };
}

static Action decodePendingCount(Decoder &d) {
  Type type = d.takeType(Type::B64);
  Operand result = d.destination(Type::U32);
  Operand state = d.source(type);
  return [=](Context &c) { c.write(result, c.read<uint32_t>(state)); };
}

/// Arrives for each of the site's lanes, whose copies up to `until` are done.
static void arriveAfterCopies(const Site &site, MBarrier &barrier, Clock known,
                              uint32_t until) {
  AsyncGroups &copies = site.warp->copies;
  copies.flush(site.lanes, until);
  // A phase learns only of the lanes that arrive in it.
  for (LaneMask rest = site.lanes; rest != 0;) {
    LaneMask lanes = 0;
    unsigned count =
        std::clamp<unsigned>(barrier.getPending(), 1, std::popcount(rest));
    for (unsigned i = 0; i < count; ++i)
      lanes |= laneBit(firstLane(rest & ~lanes));
    if (until != 0)
      known.advance({copies.block, lanes}, until);
    barrier.complete(site, known, 0, count);
    rest &= ~lanes;
  }
}

static Action decodeArriveAfterCopies(Decoder &d) {
  bool addsPending = !d.take("noinc");
  Space space = takeSharedSpace(d, /*mayBeRemote=*/false);
  d.takeType(Type::B64);
  Operand address = d.address();
  return [=](Context &c) {
    forEachBarrier(
        c, space, address, false, [&](const Site &site, MBarrier &barrier) {
          if (addsPending)
            barrier.addPending(site, std::popcount(site.lanes));
          c.warp.cluster.defer(
              [site, &barrier, until = c.warp.copies.time,
               known = c.warp.order.snapshot(site.lanes)]() mutable {
                arriveAfterCopies(site, barrier, std::move(known), until);
              });
        });
  };
}

void addMBarrierInstructions(InstructionSet &set) {
  set.add("mbarrier.init", decodeInit);
  set.add("mbarrier.inval", decodeInvalidate);
  set.add("mbarrier.expect_tx", decodeTransactions);
  set.add("mbarrier.complete_tx", decodeTransactions);
  set.add("mbarrier.arrive", decodeArrive);
  set.add("mbarrier.arrive_drop", decodeArrive);
  set.add("mbarrier.test_wait", decodeWait);
  set.add("mbarrier.try_wait", decodeWait);
  set.add("mbarrier.pending_count", decodePendingCount);
  set.add("cp.async.mbarrier.arrive", decodeArriveAfterCopies);
}

} // namespace gpuc::emulator
