//===- Cursor.cpp - A warp's place in its path ----------------------------===//

#include "Profile/Cursor.h"

#include "Program.h"

namespace gpuc::emulator {

const CodeRegion &Code::getRegion(uint32_t firstPc, uint32_t length) {
  auto [entry, isNew] = regions.try_emplace({firstPc, length});
  if (isNew)
    entry->second = scheduleRegion(kernel, operations, firstPc, length);
  return entry->second;
}

Cursor::Cursor(Code &code, const Path &path)
    : code(&code), path(&path),
      registerTimes(code.kernel.predicateRows.size()) {
  enterRegion();
  settle();
}

llvm::ArrayRef<Link> Cursor::getLinks() const {
  auto links =
      std::ranges::equal_range(path->links, getStepIndex(), {}, &Link::step);
  return {std::to_address(links.begin()), links.size()};
}

bool Cursor::jumps() const {
  uint32_t next = getStepIndex() + 1;
  return next < path->steps.size() && path->steps[next].pc != getStep().pc + 1;
}

Cycle Cursor::getTime(const CodeRegion::Values &values) const {
  Cycle time = 0;
  for (CodeRegion::Value value : values)
    time = std::max(
        time, (value.isRegister ? registerTimes : nodeTimes)[value.index]);
  return time;
}

void Cursor::enterRegion() {
  const std::vector<Step> &steps = path->steps;
  region = nullptr;
  begin = end;
  if (begin == steps.size())
    return;
  do
    ++end;
  while (end < steps.size() && steps[end].pc == steps[end - 1].pc + 1 &&
         !code->operations[steps[end - 1].pc].isBoundary());
  region = &code->getRegion(steps[begin].pc, end - begin);
  position = 0;
  nodeTimes.resize(region->nodes.size());
}

void Cursor::leaveRegion() {
  // The outputs are made of the old registers, and may permute them.
  llvm::SmallVector<Cycle> times;
  for (const auto &output : region->outputs)
    times.push_back(getTime(output.second));
  for (auto [output, time] : llvm::zip_equal(region->outputs, times))
    registerTimes[output.first] = time;
}

/// Goes on to the next node that has yet to issue, in whichever region.
void Cursor::settle() {
  while (region && position == region->order.size()) {
    leaveRegion();
    enterRegion();
  }
  if (region)
    inputsTime = getTime(region->nodes[region->order[position]].inputs);
}

void Cursor::advance(Cycle resultTime) {
  nodeTimes[region->order[position++]] = resultTime;
  settle();
}

} // namespace gpuc::emulator
