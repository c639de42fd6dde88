//===- Warp.cpp - Thirty-two threads that share instructions --------------===//

#include "Warp.h"

#include "Machine.h"
#include "Profile/Profiler.h"
#include "Report.h"

#include "llvm/Support/MathExtras.h"
#include "llvm/Support/xxhash.h"

namespace gpuc::emulator {

using State = Fragment::State;

uint32_t Thread::grow(uint64_t bytes, uint32_t alignment) {
  uint64_t address = llvm::alignTo(stack.base + stack.size, alignment);
  if (bytes > kMaxLocalBytes || address + bytes > kLocalBase + kMaxLocalBytes)
    return 0;
  stack.size = address + bytes - stack.base;
  stack.storage.resize(stack.size, kPoison);
  stack.garbage.resize(stack.size, 1);
  stack.data = stack.storage.data();
  return address;
}

void Thread::shrink(uint32_t size) {
  stack.size = size;
  stack.storage.resize(size);
  stack.garbage.resize(size);
}

Warp::Warp(Cta &cta, unsigned index)
    : cta(cta), cluster(cta.cluster), device(cluster.device), index(index),
      indexInCluster(cta.rank * device.geometry.warpsPerCta + index),
      live(llvm::maskTrailingOnes<LaneMask>(std::min(
          kWarpSize, device.geometry.threadsPerCta - index * kWarpSize))),
      order(1 + indexInCluster, device.options.checkRaces,
            device.options.strict),
      registerLimit(device.entryRegisters) {
  Lanes<uint32_t> poison;
  poison.fill(~0U);
  registers.rows.assign(device.kernel.predicateRows.size(), poison);
  registers.states.resize(device.kernel.predicateRows.size());
  fragments.push_back({0, live});
}

Thread &Warp::getThread(unsigned lane) {
  if (threads.empty()) {
    const Function &entry = device.kernel.functions.front();
    threads.resize(kWarpSize);
    for (Thread &thread : threads)
      thread.frames.push_back(
          {.function = &entry,
           .base = thread.grow(entry.frameBytes, entry.frameAlignment)});
  }
  return threads[lane];
}

//===----------------------------------------------------------------------===//
// Running
//===----------------------------------------------------------------------===//

void Warp::execute(uint32_t at, LaneMask active) {
  const Instruction &instruction = device.kernel.instructions[at];
  if (instruction.convergence != Convergence::None && active == live)
    order.converge();
  device.executedForms[instruction.form] = 1;
  Context context(*this, registers, instruction, at, active);
  if (device.profiler) [[unlikely]]
    return device.profiler->execute(context);
  instruction.action(context);
}

/// Returns true if all the lanes that the instruction needs are active.
/// Otherwise the active ones wait for the rest.
bool Warp::gather(const Instruction &instruction, LaneMask active) {
  Lanes<LaneMask> masks;
  masks.fill(kAllLanes);
  if (instruction.convergence == Convergence::Members) {
    Context context(*this, registers, instruction, pc, active);
    masks = context.readDefined<LaneMask>(instruction.members, "a member mask");
  }
  LaneMask needed = 0;
  LaneMask outsiders = 0;
  for (unsigned lane : lanesOf(active)) {
    needed |= masks[lane];
    outsiders |= laneBit(lane) & ~masks[lane];
  }
  if (outsiders != 0 && !isFrozen)
    device.fail(ErrorKind::Access, {this, pc, outsiders},
                "a thread is not in its own member mask");
  if (outsiders != 0 || isFrozen)
    return false;
  if ((needed & live & ~active) == 0)
    return true;

  for (unsigned lane : lanesOf(active))
    awaited[lane] = masks[lane];
  fragments.push_back({pc, active, State::Gathering});
  running &= ~active;
  mayGather = mustReschedule = true;
  return false;
}

/// Executes one instruction whose lanes have all gathered, if there is one.
bool Warp::runGathered() {
  const auto &instructions = device.kernel.instructions;
  for (const Fragment &first : fragments) {
    if (first.state != State::Gathering)
      continue;
    const Instruction &instruction = instructions[first.pc];
    auto meets = [&, at = first.pc](const Fragment &other) {
      return other.state == State::Gathering &&
             (other.pc == at ||
              (instruction.meetsByForm &&
               instructions[other.pc].form == instruction.form));
    };
    LaneMask present = 0;
    for (const Fragment &other : fragments)
      present |= meets(other) ? other.lanes : 0;
    LaneMask complete = 0;
    for (unsigned lane : lanesOf(present))
      complete |= (awaited[lane] & live & ~present) == 0 ? laneBit(lane) : 0;
    if (complete == 0)
      continue;

    for (Fragment &other : fragments) {
      if (meets(other) && (other.lanes & complete) != 0) {
        meeting.push_back({other.pc, other.lanes & complete});
        other.lanes &= ~complete;
      }
    }
    llvm::erase_if(fragments, [](const Fragment &f) { return f.lanes == 0; });
    execute(meeting.front().pc, complete);
    for (const Fragment &part : meeting)
      fragments.push_back({part.pc + 1, part.lanes});
    meeting.clear();
    return true;
  }
  mayGather = false;
  return false;
}

void Warp::step() {
  const Instruction &instruction = device.kernel.instructions[pc];
  LaneMask active = running;
  if (instruction.guard) {
    Context context(*this, registers, instruction, pc, running);
    if (!context.checkDefined(instruction.guard, "a predicate"))
      return;
    active &= context.readPredicate(instruction.guard);
  }
  bool isConverged =
      instruction.convergence == Convergence::None ||
      (instruction.convergence == Convergence::Warp && active == live);
  if (active != 0 && (isConverged || gather(instruction, active)))
    execute(pc, active);
  else if (active == 0 && cluster.recorder)
    cluster.recorder->addStep(*this, pc, active);
  ++pc;
}

/// Takes the ready lanes at the lowest address. Returns the next address at
/// which ready lanes stand.
uint32_t Warp::pickFragment() {
  pc = UINT32_MAX;
  for (const Fragment &fragment : fragments)
    if (fragment.state == State::Ready)
      pc = std::min(pc, fragment.pc);
  uint32_t next = UINT32_MAX;
  llvm::erase_if(fragments, [&](const Fragment &fragment) {
    if (fragment.state != State::Ready)
      return false;
    if (fragment.pc == pc)
      running |= fragment.lanes;
    else
      next = std::min(next, fragment.pc);
    return fragment.pc == pc;
  });
  runningState = State::Ready;
  return next;
}

void Warp::resumeWaiters() {
  if (isFrozen || device.hasFailed())
    return;
  for (Fragment &fragment : fragments) {
    if (fragment.state == State::Yielded)
      fragment.state = State::Ready;
    if (fragment.state != State::Waiting)
      continue;
    Context context(*this, registers, device.kernel.instructions[fragment.pc],
                    fragment.pc, fragment.lanes);
    if (fragment.wait->resume(context))
      fragment = {fragment.pc + 1, fragment.lanes};
  }
}

unsigned Warp::run(unsigned budget) {
  auto mayRun = [&] { return !isFrozen && !device.hasFailed(); };
  resumeWaiters();
  unsigned steps = 0;
  while (steps < budget && mayRun()) {
    if (mayGather && runGathered()) {
      ++steps;
      continue;
    }
    uint32_t next = pickFragment();
    if (running == 0)
      break;
    mustReschedule = false;
    do {
      step();
    } while (++steps < budget && !mustReschedule && pc < next && mayRun());
    if (running != 0)
      fragments.push_back({pc, std::exchange(running, 0), runningState});
  }
  return steps;
}

//===----------------------------------------------------------------------===//
// For actions
//===----------------------------------------------------------------------===//

void Warp::jump(LaneMask lanes, uint32_t target) {
  if (lanes == running && fragments.empty()) {
    // `step` adds the one.
    pc = target - 1;
    return;
  }
  fragments.push_back({target, lanes});
  running &= ~lanes;
  mustReschedule = true;
}

void Warp::exit(LaneMask lanes) {
  running &= ~lanes;
  live &= ~lanes;
  mayGather = mustReschedule = true;
  noteProgress(Space::Shared);
  cta.noteExit({this, pc, lanes});
}

llvm::SmallVector<Fragment, 1> Warp::getMeeting(const Context &context) const {
  if (meeting.empty())
    return {{context.pc, context.active}};
  return meeting;
}

void Warp::block(Context &context, Wait wait) {
  if (meeting.empty() && wait.resume(context))
    return;
  auto shared = std::make_shared<const Wait>(std::move(wait));
  for (const Fragment &part : getMeeting(context))
    fragments.push_back({part.pc, part.lanes, State::Waiting, shared});
  meeting.clear();
  running &= ~context.active;
  mustReschedule = true;
}

void Warp::yield() {
  runningState = State::Yielded;
  mustReschedule = true;
}

void Warp::freeze(const Site &site, const llvm::Twine &message,
                  const llvm::Twine &note) {
  if (!device.isSuspicious())
    device.suspect(site.pc, message.str() + describe(site) + note.str());
  isFrozen = true;
  // The missing value may be in a copy that nobody will now wait for.
  for (const std::unique_ptr<Warp> &warp : cta.warps)
    warp->copies.flush(kAllLanes, warp->copies.time);
}

//===----------------------------------------------------------------------===//
// Polling
//===----------------------------------------------------------------------===//

void Warp::noteProgress(Space space) {
  if (space == Space::Global)
    ++device.progress;
  else if (space != Space::Local)
    ++cluster.progress;
}

uint64_t Warp::getProgress() const {
  return cluster.progress + (polling.pollsGlobalMemory ? device.progress : 0);
}

void Warp::notePoll(const Site &site, Place place, const MBarrier *barrier,
                    unsigned parity) {
  uint64_t key = place.getGenericAddress() ^ uint64_t { site.pc } << 40;
  if (!barrier && !llvm::is_contained(polling.recent, key)) {
    polling.recent[polling.nextRecent++ % polling.recent.size()] = key;
    return;
  }

  bool isGlobal = place.region->space == Space::Global;
  if (polling.progress != getProgress() ||
      (isGlobal && !polling.pollsGlobalMemory)) {
    polling.pollsGlobalMemory = isGlobal;
    polling.progress = getProgress();
    polling.lanes = polling.count = 0;
    polling.isSpinning = false;
  }
  polling.lanes |= running;
  polling.site = site;
  polling.place = place;
  polling.barrier = barrier;
  polling.parity = parity;
  yield();

  // A loop that counts its tries may give up, so it proves nothing until the
  // registers repeat. Nobody expects an mbarrier to change by itself, though.
  constexpr uint64_t kFirstSuspicion = 64;
  constexpr uint64_t kLongestCycle = 8;
  constexpr uint64_t kMBarrierPatience = 1 << 14;
  uint64_t count = ++polling.count;
  uint64_t sinceSample = count - std::bit_floor(count);
  if (count < kFirstSuspicion || polling.isSpinning ||
      sinceSample > kLongestCycle)
    return;
  uint64_t hash =
      site.pc + llvm::xxh3_64bits(llvm::ArrayRef(
                    reinterpret_cast<const uint8_t *>(registers.rows.data()),
                    registers.rows.size() * sizeof registers.rows.front()));
  if (sinceSample == 0)
    polling.registerHash = hash;
  else if (hash == polling.registerHash ||
           (barrier && count > kMBarrierPatience))
    polling.isSpinning = true;
}

/// Whether any lanes that can run have polled since the last progress.
bool Warp::arePollersAlone() const {
  return llvm::all_of(fragments, [&](const Fragment &fragment) {
    if (fragment.state == State::Gathering)
      return !mayGather;
    return fragment.state == State::Waiting ||
           (polling.progress == getProgress() &&
            (fragment.lanes & ~polling.lanes) == 0);
  });
}

bool Warp::isIdle() const { return isFrozen || arePollersAlone(); }

bool Warp::isStuck() const {
  auto isBlocked = [](const Fragment &fragment) {
    return fragment.state == State::Waiting ||
           fragment.state == State::Gathering;
  };
  return isFrozen ||
         (arePollersAlone() &&
          (polling.isSpinning || llvm::all_of(fragments, isBlocked)));
}

bool Warp::waitsOnGlobalMemory() const {
  return live != 0 && polling.pollsGlobalMemory;
}

std::string Warp::describeState() {
  std::string text;
  for (const Fragment &fragment : fragments) {
    Site site{this, fragment.pc, fragment.lanes};
    std::string activity = " is running";
    if (fragment.state == State::Waiting) {
      activity = " waits for " + fragment.wait->describe();
    } else if (fragment.state == State::Gathering) {
      LaneMask missing = awaited[firstLane(site.lanes)] & live & ~site.lanes;
      activity = " waits for its " + describeLanes(missing);
    } else if (polling.progress == getProgress() &&
               (polling.lanes & fragment.lanes) != 0) {
      site = polling.site;
      activity = polling.barrier
                     ? " waits for " +
                           polling.barrier->describeWait(site, polling.parity)
                     : " waits for a change to " + describe(polling.place);
    }
    text += describe(site, activity);
  }
  return text;
}

} // namespace gpuc::emulator
