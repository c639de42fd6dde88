//===- Bulk.cpp - Bulk copies, and asynchronous stores --------------------===//

#include "Instructions/Bulk.h"

#include "InstructionSet.h"
#include "Instructions/Payload.h"
#include "Report.h"

namespace gpuc::emulator {

//===----------------------------------------------------------------------===//
// Completion on an mbarrier
//===----------------------------------------------------------------------===//

void Delivery::takeQualifiers(Decoder &d, Space destinationSpace) {
  space = destinationSpace;
  d.require("mbarrier::complete_tx::bytes");
  multicasts = space == Space::SharedCluster && d.take("multicast::cluster");
}

void Delivery::takeBarrier(Decoder &d) {
  barrier = d.address();
  if (multicasts)
    mask = d.source(Type::B16);
}

void Delivery::issue(Context &c, unsigned lane, Place to, uint32_t bytes,
                     const Deliver &deliver, unsigned flags) const {
  Site site = getSite(c, lane);
  uint64_t address = c.readAddress(barrier)[lane];
  uint32_t ranks = 1U << to.region->cta->rank;
  if (multicasts)
    ranks = c.readDefined<uint32_t>(mask, "a mask of CTAs")[lane];
  if (c.failed())
    return;
  Place given = locateShared(site, signalsPair ? Space::SharedCluster : space,
                             address, 8, 8, /*mayBeRemote=*/true);
  if (!given)
    return;
  unsigned givenRank = given.region->cta->rank;
  if (!multicasts && (givenRank ^ to.region->cta->rank) > (signalsPair ? 1 : 0))
    return c.fail(ErrorKind::Access,
                  "the mbarrier is not in the CTA that receives the copy");

  auto issued =
      std::make_shared<const Clock>(c.warp.order.snapshot(site.lanes));
  for (unsigned rank : lanesOf(ranks)) {
    Place target = mapToRank(site, to, rank);
    unsigned signalled = signalsPair ? (rank & ~1U) | (givenRank & 1) : rank;
    MBarrier *done = MBarrier::find(site, mapToRank(site, given, signalled));
    if (!target || !done)
      return;
    c.warp.cluster.defer([=] {
      deliver(done->getAccessor(site, *issued, flags & ~Access::Strong),
              done->getAccessor(site, *issued, flags | Access::Write), target);
      done->complete(site, *issued, bytes, 0);
    });
  }
}

//===----------------------------------------------------------------------===//
// Completion in groups
//===----------------------------------------------------------------------===//

static BulkGroups *findBulkGroups(Warp &warp, unsigned lane) {
  return warp.bulkGroups.empty() ? nullptr : warp.bulkGroups[lane].get();
}

void issueToBulkGroup(const Site &site, Send send) {
  Warp &warp = *site.warp;
  warp.bulkGroups.resize(kWarpSize);
  std::unique_ptr<BulkGroups> &groups = warp.bulkGroups[firstLane(site.lanes)];
  if (!groups) {
    groups = std::make_unique<BulkGroups>();
    groups->reader = warp.cluster.addAgent(site);
    groups->writer = warp.cluster.addAgent(site);
  }
  groups->pending.emplace_back([site, &own = *groups, time = ++groups->time,
                                issued = warp.order.snapshot(site.lanes),
                                send = std::move(send)]() mutable {
    send(Accessor::forAgent(*site.warp, site.pc, issued, own.reader, time,
                            Access::AsyncProxy),
         Accessor::forAgent(*site.warp, site.pc, issued, own.writer, time,
                            Access::AsyncProxy | Access::Write));
  });
  if (groups->pending.size() > kMaxInFlight)
    groups->flush(groups->time - kMaxInFlight);
}

/// Empty groups before a thread's first copy can hold nothing back, so they
/// need no record.
static Action decodeCommit(Decoder &d) {
  d.requireArchitecture(90);
  return [](Context &c) {
    for (unsigned lane : lanesOf(c.active))
      if (BulkGroups *groups = findBulkGroups(c.warp, lane))
        groups->commits.commit(groups->time);
  };
}

static Action decodeWait(Decoder &d) {
  d.requireArchitecture(90);
  bool onlyReads = d.take("read");
  uint64_t pending = d.immediate();
  return [=](Context &c) {
    for (unsigned lane : lanesOf(c.active)) {
      BulkGroups *groups = findBulkGroups(c.warp, lane);
      if (!groups)
        continue;
      uint32_t until = groups->commits.getCompleted(pending);
      groups->flush(until);
      groups->leavesPending = pending != 0;
      c.warp.order.learn(laneBit(lane), groups->reader, until);
      if (!onlyReads)
        c.warp.order.learn(laneBit(lane), groups->writer, until);
    }
  };
}

void reduce(Accessor writer, Place to, const uint8_t *operands, uint64_t size,
            AtomicFunction function, unsigned elementBytes) {
  writer.access.flags |= Access::Strong;
  checkAccess(writer, to, size);
  for (uint64_t offset = 0; offset < size; offset += elementBytes) {
    uint64_t value = 0;
    uint64_t operand = 0;
    std::memcpy(&value, to.getData() + offset, elementBytes);
    std::memcpy(&operand, operands + offset, elementBytes);
    value = function(value, operand);
    std::memcpy(to.getData() + offset, &value, elementBytes);
  }
  writer.warp->noteProgress(to.region->space);
}

//===----------------------------------------------------------------------===//
// cp.async.bulk and cp.reduce.async.bulk
//===----------------------------------------------------------------------===//

namespace {

struct BulkCopy {
  void operator()(Context &c) const;
  void move(const Accessor &reader, Place from, const Accessor &writer,
            Place to, uint32_t bytes, uint32_t byteMask) const;

  Space toSpace = Space::Global;
  Space fromSpace = Space::Global;
  AtomicFunction reduction = nullptr;
  unsigned elementBytes = 1;
  Operand target;
  Operand source;
  Operand size;
  /// `.cp_mask`: which bytes of each 16 are copied.
  Operand mask{.kind = Operand::Kind::Immediate, .value = UINT16_MAX};
  Delivery delivery;
};

void BulkCopy::move(const Accessor &reader, Place from, const Accessor &writer,
                    Place to, uint32_t bytes, uint32_t byteMask) const {
  if (!reduction && byteMask == UINT16_MAX)
    return copy(reader, from, writer, to, bytes);
  checkAccess(reader, from, bytes);
  if (reduction) {
    if (from.hasGarbage(bytes))
      reportGarbageCopy(writer, from);
    reduce(writer, to, from.getData(), bytes, reduction, elementBytes);
  } else {
    for (uint32_t offset = 0; offset < bytes; ++offset) {
      if (hasLane(byteMask, offset % 16)) {
        checkAccess(writer, to + offset, 1);
        transfer(writer, from + offset, to + offset, 1);
      }
    }
  }
}

void BulkCopy::operator()(Context &c) const {
  Lanes<uint64_t> targets = c.readAddress(target);
  Lanes<uint64_t> sources = c.readAddress(source);
  Lanes<uint32_t> sizes = c.readDefined<uint32_t>(size, "a size");
  Lanes<uint32_t> masks = c.readDefined<uint32_t>(mask, "a mask");
  for (unsigned lane : lanesOf(c.active)) {
    uint32_t bytes = sizes[lane];
    if (bytes % 16 != 0)
      c.fail(ErrorKind::Access, "a bulk copy of " + countOf(bytes, "byte") +
                                    " is not a multiple of 16");
    if (c.failed())
      return;
    if (bytes == 0)
      continue;
    Site site = getSite(c, lane);
    Place to = locate(site, toSpace, targets[lane], bytes, 16, Intent::Write);
    Place from =
        locate(site, fromSpace, sources[lane], bytes, 16, Intent::Read);
    if (!to || !from)
      return;
    uint32_t byteMask = masks[lane];
    if (toSpace == Space::Global)
      issueToBulkGroup(
          site, [=, this](const Accessor &reader, const Accessor &writer) {
            move(reader, from, writer, to, bytes, byteMask);
          });
    else
      delivery.issue(c, lane, to, bytes,
                     [=, this](const Accessor &reader, const Accessor &writer,
                               Place each) {
                       move(reader, from, writer, each, bytes, byteMask);
                     });
  }
}

} // namespace

static Action decodeBulkCopy(Decoder &d) {
  d.requireArchitecture(90);
  BulkCopy copy;
  copy.toSpace = takeSpace(d);
  copy.fromSpace = takeSpace(d);
  bool reduces = d.getName() == "cp.reduce.async.bulk";
  bool isLoad =
      copy.fromSpace == Space::Global && !reduces &&
      (copy.toSpace == Space::Shared || copy.toSpace == Space::SharedCluster);
  bool isStore = copy.toSpace == Space::Global;
  if (!isLoad && (copy.fromSpace != Space::Shared ||
                  (!isStore && copy.toSpace != Space::SharedCluster)))
    d.unsupported("there is no bulk copy between these state spaces");
  if (isStore)
    d.require("bulk_group");
  else
    copy.delivery.takeQualifiers(d, copy.toSpace);
  bool hasCacheHint = d.take("L2::cache_hint");
  bool hasMask = isStore && !reduces && d.take("cp_mask");
  if (reduces) {
    AtomicOp op = takeAtomicOp(d);
    Type type =
        d.takeType({Type::U32, Type::B32, Type::S32, Type::B64, Type::U64,
                    Type::S64, Type::F16, Type::BF16, Type::F32, Type::F64});
    if (getBits(type) == 16 && op == AtomicOp::Add)
      d.require("noftz");
    copy.reduction = getAtomicFunction(d, op, type, true);
    copy.elementBytes = getBits(type) / 8;
  }

  copy.target = d.address();
  copy.source = d.address();
  copy.size = d.source(Type::U32);
  if (!isStore)
    copy.delivery.takeBarrier(d);
  takeCachePolicy(d, hasCacheHint);
  if (hasMask)
    copy.mask = d.source(Type::B16);
  return copy;
}

static Action decodeBulkPrefetch(Decoder &d) {
  d.requireArchitecture(90);
  d.require("L2");
  d.require("global");
  bool hasCacheHint = d.take("L2::cache_hint");
  d.address();
  d.source(Type::U32);
  takeCachePolicy(d, hasCacheHint);
  return [](Context &) {};
}

//===----------------------------------------------------------------------===//
// st.async and red.async
//===----------------------------------------------------------------------===//

static Action decodeAsyncStore(Decoder &d) {
  d.requireArchitecture(90);
  bool reduces = d.getName() == "red.async";
  d.take(reduces ? "relaxed" : "weak");
  d.take("cluster");
  Delivery delivery;
  delivery.takeQualifiers(d, takeSharedSpace(d, /*mayBeRemote=*/true));
  unsigned count = reduces ? 1 : takeVectorSize(d);
  Type type = d.takeType({Type::B32, Type::B64, Type::U32, Type::U64, Type::S32,
                          Type::S64, Type::F32, Type::F64});
  AtomicFunction reduction =
      reduces ? getAtomicFunction(d, takeAtomicOp(d), type, false) : nullptr;
  Operand address = d.address();
  Payload payload = Payload::takeSource(d, type, count);
  delivery.takeBarrier(d);

  return [=](Context &c) {
    Lanes<uint64_t> addresses = c.readAddress(address);
    auto bytes = std::make_shared<Payload::Bytes>();
    payload.read(c, *bytes);
    unsigned size = payload.getSize();
    for (unsigned lane : lanesOf(c.active)) {
      Place to = c.failed() ? Place()
                            : locateShared(getSite(c, lane), delivery.space,
                                           addresses[lane], size, size, true);
      if (!to)
        return;
      auto deliver = [=, &payload](const Accessor &, const Accessor &writer,
                                   Place place) {
        if (reduction)
          reduce(writer, place, (*bytes)[lane], size, reduction, size);
        else
          store(writer, place, (*bytes)[lane], size);
        payload.markGarbage(*bytes, lane, place);
      };
      delivery.issue(c, lane, to, size, deliver, /*flags=*/0);
    }
  };
}

void addBulkInstructions(InstructionSet &set) {
  set.add("cp.async.bulk", decodeBulkCopy);
  set.add("cp.reduce.async.bulk", decodeBulkCopy);
  set.add("cp.async.bulk.prefetch", decodeBulkPrefetch);
  set.add("cp.async.bulk.commit_group", decodeCommit);
  set.add("cp.async.bulk.wait_group", decodeWait);
  set.add("st.async", decodeAsyncStore);
  set.add("red.async", decodeAsyncStore);
}

} // namespace gpuc::emulator
