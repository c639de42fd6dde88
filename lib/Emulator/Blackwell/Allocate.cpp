//===- Allocate.cpp - tcgen05.alloc, dealloc and relinquish ---------------===//

#include "InstructionSet.h"
#include "Instructions/Qualifiers.h"
#include "Report.h"
#include "TensorMemory.h"

namespace gpuc::emulator {

/// One warp from each CTA of a group, at the same kind of instruction. The
/// manual lets the first block until the second comes, or go on. So here it
/// always blocks, and under strict rules learns nothing by that.
struct PairMeeting {
  enum class Purpose : uint8_t { Allocate, Free, Relinquish };
  struct Member {
    Site site;
    Clock clock;
  };

  bool isFull() const {
    return llvm::all_of(members, [](const Member &m) { return m.site.warp; });
  }

  Purpose purpose;
  TensorMemory::Group group;
  llvm::SmallVector<Member, 2> members;
  unsigned columns;
  /// The block to free, or the one that was allocated.
  unsigned column;
  bool isDone = false;
};

using Purpose = PairMeeting::Purpose;

/// Returns null after a failure.
static std::shared_ptr<PairMeeting> join(Context &c, unsigned groupSize,
                                         Purpose purpose, unsigned columns = 0,
                                         unsigned column = 0) {
  if (!c.checkWholeWarp() || c.failed())
    return nullptr;
  TensorMemory::Group group = TensorMemory::getGroup(getSite(c), groupSize);
  if (group.empty())
    return nullptr;
  unsigned own = c.warp.cta.rank % groupSize;
  auto &meetings = group.front()->meetings;
  std::erase_if(meetings, [](const auto &other) { return other->isFull(); });
  auto found = llvm::find_if(meetings, [&](const auto &other) {
    return other->purpose == purpose && !other->members[own].site.warp;
  });
  std::shared_ptr<PairMeeting> meeting =
      found != meetings.end()
          ? *found
          : meetings.emplace_back(std::make_shared<PairMeeting>(
                PairMeeting{purpose, group, {}, columns, column}));
  meeting->members.resize(groupSize);
  if (meeting->columns != columns || meeting->column != column) {
    c.warp.device.fail(
        ErrorKind::Access, c.pc,
        "the CTAs of a pair name different columns of tensor memory" +
            describe(meeting->members[1 - own].site) + describe(getSite(c)));
    return nullptr;
  }
  meeting->members[own] = {getSite(c), c.warp.order.snapshot(c.active)};
  c.warp.noteProgress(Space::Shared);
  return meeting;
}

/// Blocks until the meeting is full and `perform`, which runs for the whole
/// group, has succeeded. Then each warp runs `finish`.
static void attend(Context &c, const std::shared_ptr<PairMeeting> &meeting,
                   bool (*perform)(PairMeeting &),
                   std::function<void(Context &)> finish = nullptr) {
  if (!meeting)
    return;
  auto resume = [=, finish = std::move(finish)](Context &context) {
    Warp &warp = context.warp;
    if (!meeting->isDone && (!meeting->isFull() || !perform(*meeting)))
      return false;
    meeting->isDone = true;
    warp.noteProgress(Space::Shared);
    if (!warp.device.options.strict)
      for (const PairMeeting::Member &member : meeting->members)
        warp.order.acquire(context.active, member.clock, Conveys::Execution);
    if (finish)
      finish(context);
    return true;
  };
  auto describeWait = [meeting]() -> std::string {
    if (meeting->isFull())
      return countOf(meeting->columns, "column") +
             " of tensor memory, which the CTA's other allocations hold";
    return "a warp of the peer CTA to execute the same instruction";
  };
  c.warp.block(c, {std::move(resume), std::move(describeWait)});
}

static unsigned readColumns(Context &c, const Operand &operand) {
  constexpr unsigned kMinColumns = 32;
  uint64_t columns = c.readUniform(operand, "a number of columns");
  if (!c.failed() && (!std::has_single_bit(columns) || columns < kMinColumns ||
                      columns > kTensorColumns))
    c.fail(ErrorKind::Access,
           "tensor memory comes in 32, 64, 128, 256 or 512 columns, not " +
               llvm::Twine(columns));
  return columns;
}

/// Another CTA on the SM may hold the first columns, so strict mode picks any.
static bool allocate(PairMeeting &meeting) {
  // The CTAs of a pair allocate and free together, so have the same blocks.
  auto blocks = meeting.group.front()->findFreeBlocks(meeting.columns);
  if (blocks.empty())
    return false;
  Device &device = meeting.members.front().site.warp->device;
  meeting.column =
      blocks[device.options.strict ? device.random(blocks.size()) : 0];
  for (auto [memory, member] : llvm::zip(meeting.group, meeting.members))
    memory->allocate(member.site, meeting.column, meeting.columns);
  return true;
}

static Action decodeAllocate(Decoder &d) {
  unsigned groupSize = takeGroupSize(d);
  d.requireSyncAligned();
  Space space = takeSharedSpace(d, /*mayBeRemote=*/false);
  d.takeType({Type::B32});
  Operand result = d.address();
  Operand count = d.source(Type::U32);
  return [=](Context &c) {
    unsigned columns = readColumns(c, count);
    Place place = locateShared(getSite(c), space, readUniformAddress(c, result),
                               kCellBytes, kCellBytes, /*mayBeRemote=*/false);
    if (c.failed())
      return;
    TensorMemory &memory = TensorMemory::of(c.warp.cta);
    if (memory.relinquishment)
      return c.warp.device.fail(
          ErrorKind::Access, c.pc,
          "tensor memory is allocated after the right to was given up" +
              describe(*memory.relinquishment) + describe(getSite(c)));
    if (columns > memory.lastAllocation && c.warp.device.options.strict)
      return c.fail(ErrorKind::Access, "an allocation of " +
                                           countOf(columns, "column") +
                                           " cannot follow one of " +
                                           llvm::Twine(memory.lastAllocation));

    auto meeting = join(c, groupSize, Purpose::Allocate, columns);
    attend(c, meeting, allocate, [meeting, place](Context &resumed) {
      Clock scratch;
      const Clock &clock = resumed.warp.order.getJointClock(scratch);
      uint32_t address = meeting->column;
      store(Accessor::forWarp(resumed.warp, resumed.pc, clock, Access::Write),
            place, &address, sizeof address);
    });
  };
}

static bool deallocate(PairMeeting &meeting) {
  TensorArea area{.column = meeting.column, .columns = meeting.columns};
  for (TensorMemory *memory : meeting.group) {
    memory->deallocate(meeting.column);
    if (!memory->shadow)
      continue;
    // By the manual, either warp of a pair may free the memory of both.
    for (const auto &[site, clock] : meeting.members)
      if (&site.warp->cta == &memory->cta || site.warp->device.options.strict)
        memory->shadow->check({.site = site, .use = TensorUse::Free},
                              {clock, clock}, area);
    memory->shadow->record({.use = TensorUse::Free}, area);
  }
  return true;
}

static Action decodeDeallocate(Decoder &d) {
  unsigned groupSize = takeGroupSize(d);
  d.requireSyncAligned();
  d.takeType({Type::B32});
  Operand block = d.source(Type::B32);
  Operand count = d.source(Type::U32);
  return [=](Context &c) {
    TensorMemoryAddress address(c.readUniform(block, "an address"));
    unsigned columns = readColumns(c, count);
    if (!c.failed() && TensorMemory::of(c.warp.cta)
                           .checkAllocation(getSite(c), address, columns))
      attend(c, join(c, groupSize, Purpose::Free, columns, address.column),
             deallocate);
  };
}

static Action decodeRelinquish(Decoder &d) {
  unsigned groupSize = takeGroupSize(d);
  d.requireSyncAligned();
  return [=](Context &c) {
    TensorMemory::of(c.warp.cta).relinquishment = getSite(c);
    // Working kernels give up the right at will, even after the peer has left.
    if (c.warp.device.options.strict)
      attend(c, join(c, groupSize, Purpose::Relinquish),
             [](PairMeeting &) { return true; });
  };
}

void addTensorAllocationInstructions(InstructionSet &set) {
  set.add("tcgen05.alloc", decodeAllocate);
  set.add("tcgen05.dealloc", decodeDeallocate);
  set.add("tcgen05.relinquish_alloc_permit", decodeRelinquish);
}

} // namespace gpuc::emulator
