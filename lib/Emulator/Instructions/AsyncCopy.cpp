//===- AsyncCopy.cpp - cp.async -------------------------------------------===//

#include "InstructionSet.h"
#include "Instructions/Qualifiers.h"
#include "Machine.h"

namespace gpuc::emulator {
namespace {

/// One instruction's copies, from issue until they are performed.
struct PendingCopy {
  void operator()(LaneMask lanes) const;

  Site site;
  uint32_t time = 0;
  unsigned size = 0;
  Clock issued;
  Lanes<Place> to;
  Lanes<Place> from;
  /// The bytes beyond these are zero.
  Lanes<uint32_t> sourceSizes = {};
};

void PendingCopy::operator()(LaneMask lanes) const {
  for (unsigned lane : lanesOf(lanes)) {
    Accessor accessor =
        Accessor::forAgent(*site.warp, site.pc, issued,
                           {site.warp->copies.block, laneBit(lane)}, time, 0);
    std::array<uint8_t, 16> bytes = {};
    uint32_t given = sourceSizes[lane];
    if (given != 0)
      load(accessor, from[lane], bytes.data(), given);
    accessor.access.flags |= Access::Write;
    store(accessor, to[lane], bytes.data(), size);
    if (given != 0 && from[lane].hasGarbage(given))
      transfer(accessor, from[lane], to[lane], given);
  }
}

} // namespace

static Action decodeCopy(Decoder &d) {
  bool cachesGlobally = d.requireOneOf<bool>({{"ca", false}, {"cg", true}});
  if (!d.take("shared"))
    d.require("shared::cta");
  d.require("global");
  bool hasCacheHint = takeCacheHints(d);
  Operand to = d.address();
  Operand from = d.address();
  int64_t size = d.immediate();
  if (size != 16 && (cachesGlobally || (size != 4 && size != 8)))
    d.malformed("invalid size");
  Operand sourceSize{.kind = Operand::Kind::Immediate,
                     .value = static_cast<uint64_t>(size)};
  Operand ignoresSource;
  if (d.peekRegisterBits() == 1)
    ignoresSource = d.source(Type::Pred);
  else if (d.getNumOperands() > (hasCacheHint ? 1 : 0))
    sourceSize = d.source(Type::U32);
  takeCachePolicy(d, hasCacheHint);

  return [=](Context &c) {
    Warp &warp = c.warp;
    PendingCopy copy{.site = getSite(c), .size = static_cast<unsigned>(size)};
    Lanes<uint64_t> targets = c.readAddress(to);
    copy.sourceSizes = c.readDefined<uint32_t>(sourceSize, "a size");
    c.checkDefined(ignoresSource, "a predicate");
    for (unsigned lane : lanesOf(c.readPredicate(ignoresSource)))
      copy.sourceSizes[lane] = 0;

    // A source of which nothing is read need not be valid.
    LaneMask reading = c.active & ~findLanes(copy.sourceSizes, 0U);
    Lanes<uint64_t> sources = {};
    if (reading != 0)
      sources = Context(warp, c.registers, c.instruction, c.pc, reading)
                    .readAddress(from);
    for (unsigned lane : lanesOf(c.active)) {
      if (copy.sourceSizes[lane] > size)
        c.fail(ErrorKind::Access, "the source is larger than the copy");
      if (c.failed())
        return;
      copy.to[lane] = locate(getSite(c, lane), Space::Shared, targets[lane],
                             size, size, Intent::Write);
      if (hasLane(reading, lane))
        copy.from[lane] = locate(getSite(c, lane), Space::Global, sources[lane],
                                 copy.sourceSizes[lane], size, Intent::Read);
    }
    if (c.failed())
      return;

    AsyncGroups &copies = warp.copies;
    if (copies.block == 0)
      copies.block = warp.cluster.addAgentBlock(copy.site);
    copy.time = ++copies.time;
    copy.issued = warp.order.snapshot(c.active);
    copies.pending.push_back({copies.time, c.active, std::move(copy)});
    if (copies.pending.size() > kMaxInFlight)
      copies.flush(kAllLanes, copies.pending.front().time);
  };
}

static void commit(Context &c) {
  AsyncGroups &copies = c.warp.copies;
  copies.commits.resize(kWarpSize);
  for (unsigned lane : lanesOf(c.active))
    copies.commits[lane].commit(copies.time);
}

static void wait(Context &c, uint64_t pending) {
  AsyncGroups &copies = c.warp.copies;
  if (copies.commits.empty())
    return;
  Lanes<uint32_t> times;
  for (unsigned lane = 0; lane < kWarpSize; ++lane)
    times[lane] = copies.commits[lane].getCompleted(pending);
  forEachValue(times, c.active & ~findLanes(times, 0U),
               [&](uint32_t until, LaneMask lanes) {
                 copies.flush(lanes, until);
                 c.warp.order.learnOwn({copies.block, lanes}, until);
               });
}

void addAsyncCopyInstructions(InstructionSet &set) {
  set.add("cp.async", decodeCopy);
  set.add("cp.async.commit_group", [](Decoder &) -> Action { return commit; });
  set.add("cp.async.wait_group", [](Decoder &d) -> Action {
    return [pending = d.immediate()](Context &c) { wait(c, pending); };
  });
  set.add("cp.async.wait_all", [](Decoder &) -> Action {
    return [](Context &c) {
      commit(c);
      wait(c, 0);
    };
  });
}

} // namespace gpuc::emulator
