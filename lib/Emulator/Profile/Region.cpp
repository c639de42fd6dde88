//===- Region.cpp - Straight-line code as ptxas orders it -----------------===//

#include "Profile/Region.h"

#include "Program.h"

#include "llvm/ADT/MapVector.h"

#include <queue>

namespace gpuc::emulator {

using Kind = Operation::Kind;
using Role = RegisterUse::Role;
using Values = CodeRegion::Values;

static void merge(Values &into, const Values &values) {
  for (CodeRegion::Value value : values)
    if (!llvm::is_contained(into, value))
      into.push_back(value);
}

/// Fills in the nodes and the outputs.
static CodeRegion rename(llvm::ArrayRef<Instruction> instructions,
                         llvm::ArrayRef<Operation> operations) {
  CodeRegion region;
  llvm::MapVector<uint32_t, Values> written;
  auto read = [&](uint32_t row) {
    auto *found = written.find(row);
    return found != written.end() ? found->second : Values{{row, true}};
  };
  for (auto [offset, instruction] : llvm::enumerate(instructions)) {
    Kind kind = operations[offset].kind;
    Values inputs;
    for (RegisterUse use : instruction.uses)
      if (use.role != Role::Destination || kind == Kind::Mma)
        merge(inputs, read(use.row));
    Values results = inputs;
    if (kind != Kind::Folded) {
      results = {{static_cast<uint32_t>(region.nodes.size()), false}};
      region.nodes.push_back({static_cast<uint32_t>(offset), inputs});
    }
    // An accumulator is guarded by waits, and not by the scoreboard.
    for (RegisterUse use : instruction.uses) {
      if (use.role != Role::Destination || kind == Kind::Mma)
        continue;
      Values parts = results;
      if (instruction.guard)
        merge(parts, read(use.row));
      written[use.row] = std::move(parts);
    }
  }
  region.outputs.assign(written.begin(), written.end());
  return region;
}

namespace {

/// A list scheduler, for one warp that has a sub-core to itself.
class Scheduler {
public:
  Scheduler(const CodeRegion &region, llvm::ArrayRef<Operation> operations);

  std::vector<uint32_t> run();

private:
  struct Task {
    /// The issue slots that others can fill while its unit is busy.
    unsigned getGaps() const {
      return std::max(operation.cycles - operation.slots, 0);
    }

    Operation operation;
    /// Later tasks, and by how many cycles each must follow.
    llvm::SmallVector<std::pair<uint32_t, unsigned>, 2> successors;
    unsigned unscheduledInputs = 0;
    /// The longest path from here to the end of the region.
    uint64_t height = 0;
    uint64_t readyAt = 0;
  };
  /// Keys with tasks; the least key, and then the earliest task, is on top.
  using Queue = std::priority_queue<std::pair<int64_t, uint32_t>,
                                    std::vector<std::pair<int64_t, uint32_t>>,
                                    std::greater<>>;
  struct Pipe {
    /// By negated height.
    Queue ready;
    uint64_t freeAt = 0;
    uint64_t remainingGaps = 0;
  };

  void addEdge(uint32_t from, uint32_t to, unsigned delay);
  void orderAccesses(bool Operation::*mayAlias);
  Pipe &getPipe(const Task &task) {
    return pipes[static_cast<unsigned>(task.operation.unit)];
  }
  Pipe *pickPipe(uint64_t now);

  std::vector<Task> tasks;
  std::array<Pipe, kNumUnits> pipes;
};

} // namespace

Scheduler::Scheduler(const CodeRegion &region,
                     llvm::ArrayRef<Operation> operations) {
  for (auto [index, node] : llvm::enumerate(region.nodes)) {
    tasks.push_back({operations[node.offset]});
    for (CodeRegion::Value input : node.inputs)
      if (!input.isRegister)
        addEdge(input.index, index, tasks[input.index].operation.latency);
  }
  orderAccesses(&Operation::mayAliasShared);
  orderAccesses(&Operation::mayAliasGlobal);
  if (!tasks.empty() && tasks.back().operation.isBoundary())
    for (uint32_t index = 0; index + 1 < tasks.size(); ++index)
      addEdge(index, tasks.size() - 1, 0);

  for (Task &task : llvm::reverse(tasks)) {
    task.height = task.operation.latency;
    for (auto [successor, delay] : task.successors)
      task.height = std::max(task.height, tasks[successor].height + delay);
    getPipe(task).remainingGaps += task.getGaps();
  }
}

void Scheduler::addEdge(uint32_t from, uint32_t to, unsigned delay) {
  tasks[from].successors.emplace_back(to, delay);
  ++tasks[to].unscheduledInputs;
}

/// In one state space, only loads pass each other.
void Scheduler::orderAccesses(bool Operation::*mayAlias) {
  std::optional<uint32_t> lastWrite;
  llvm::SmallVector<uint32_t> loadsSince;
  for (auto [index, task] : llvm::enumerate(tasks)) {
    if (!(task.operation.*mayAlias))
      continue;
    if (lastWrite)
      addEdge(*lastWrite, index, 0);
    if (task.operation.kind == Kind::Load) {
      loadsSince.push_back(index);
      continue;
    }
    for (uint32_t load : std::exchange(loadsSince, {}))
      addEdge(load, index, 0);
    lastWrite = index;
  }
}

/// Height alone would starve a slow unit until the fast ones had finished.
Scheduler::Pipe *Scheduler::pickPipe(uint64_t now) {
  auto getUrgency = [&](const Pipe &pipe) {
    return tasks[pipe.ready.top().second].height + pipe.remainingGaps;
  };
  Pipe *best = nullptr;
  for (Pipe &pipe : pipes)
    if (!pipe.ready.empty() && pipe.freeAt <= now &&
        (!best || getUrgency(pipe) > getUrgency(*best)))
      best = &pipe;
  return best;
}

std::vector<uint32_t> Scheduler::run() {
  Queue waiting;
  for (auto [index, task] : llvm::enumerate(tasks))
    if (task.unscheduledInputs == 0)
      waiting.emplace(0, index);

  std::vector<uint32_t> order;
  for (uint64_t now = 0; order.size() < tasks.size();) {
    for (; !waiting.empty() && tasks[waiting.top().second].readyAt <= now;
         waiting.pop()) {
      uint32_t index = waiting.top().second;
      getPipe(tasks[index])
          .ready.emplace(-static_cast<int64_t>(tasks[index].height), index);
    }
    Pipe *pipe = pickPipe(now);
    if (!pipe) {
      ++now;
      continue;
    }
    order.push_back(pipe->ready.top().second);
    pipe->ready.pop();
    const Task &task = tasks[order.back()];
    pipe->freeAt = now + task.operation.cycles;
    pipe->remainingGaps -= task.getGaps();
    for (auto [index, delay] : task.successors) {
      Task &successor = tasks[index];
      successor.readyAt = std::max(successor.readyAt, now + delay);
      if (--successor.unscheduledInputs == 0)
        waiting.emplace(successor.readyAt, index);
    }
    now += task.operation.slots;
  }
  return order;
}

CodeRegion scheduleRegion(const Kernel &kernel,
                          llvm::ArrayRef<Operation> operations,
                          uint32_t firstPc, uint32_t length) {
  operations = operations.slice(firstPc, length);
  CodeRegion region = rename(
      llvm::ArrayRef(kernel.instructions).slice(firstPc, length), operations);
  region.order = Scheduler(region, operations).run();
  return region;
}

} // namespace gpuc::emulator
