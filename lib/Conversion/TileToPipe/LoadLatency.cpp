//===- LoadLatency.cpp - Loads that depth cannot hide ---------------------===//

#include "LoadLatency.h"
#include "Accumulators.h"

#include "gpuc/Dialect/Pipe/Pipe.h"
#include "gpuc/Target/Machine.h"

#include <algorithm>

using namespace mlir;
using namespace gpuc;

/// The channel that `node` loads into ahead of its readers, if any.
static pipe::ChannelOp getLoadedChannel(const Node &node) {
  auto acquire = dyn_cast<pipe::AcquireOp>(node.front());
  return acquire && (pipe::isInStream(acquire, pipe::Stream::Load) ||
                     pipe::isInStream(acquire, pipe::Stream::Fetch))
             ? acquire.getChannel().getDefiningOp<pipe::ChannelOp>()
             : nullptr;
}

static int64_t estimateLatency(pipe::ChannelOp channel,
                               const Machine &machine) {
  return machine.loadLatency.value +
         channel.getSlotBytes() / machine.loadBytesPerCycle.value;
}

/// When the last slot of `channel` that a trip takes is free again.
static int64_t findRelease(pipe::ChannelOp channel, const LoopSchedule &result,
                           const LoopGraph &graph) {
  int64_t time = 0;
  for (auto [ops, node, start] :
       llvm::zip(graph.getNodes(), result.problem.nodes,
                 result.solution.schedule.start))
    for (Operation *op : ops)
      if (isa<pipe::ReleaseOp>(op) && op->getOperand(0) == channel)
        time = start + (isIssuerOp(op) ? node.uses.front().cycles : 0);
  return time;
}

static bool starvesLoads(const LoopSchedule &result, const LoopGraph &graph,
                         int64_t spareBytes) {
  const schedule::Schedule &schedule = result.solution.schedule;
  int64_t lackingBytes = 0;
  for (auto [node, start, solved] :
       llvm::zip(graph.getNodes(), schedule.start, schedule.depth)) {
    pipe::ChannelOp channel = getLoadedChannel(node);
    if (!channel)
      continue;
    unsigned depth = std::max(solved, channel.getDepth());
    spareBytes -= (depth - channel.getDepth()) * channel.getSlotBytes();
    int64_t held = findRelease(channel, result, graph) - start;
    if (held > schedule.interval &&
        held + estimateLatency(channel, graph.getMachine()) >
            depth * schedule.interval)
      lackingBytes += channel.getSlotBytes();
  }
  return lackingBytes > std::max<int64_t>(spareBytes, 0);
}

std::optional<schedule::Problem>
gpuc::poseSlowLoads(const LoopSchedule &result, const LoopGraph &graph,
                    const LoopResources &resources) {
  if (resources.turns > 1 || !starvesLoads(result, graph, resources.spareBytes))
    return std::nullopt;
  const Machine &machine = graph.getMachine();
  schedule::Problem problem = result.problem;
  // A release behind a long MMA is late, since few instructions can queue.
  int64_t queued = machine.queuedMmas.value * machine.mmaIssue.value;
  for (auto [node, ops] : llvm::zip(problem.nodes, graph.getNodes()))
    if (isa<pipe::MmaOp>(ops.back()) && node.issue > 4 * queued)
      node.issue = std::max(node.issue, node.uses.front().cycles *
                                            (node.issue - queued) / node.issue);
  // Without slack every delay shows, so expect to miss L2.
  for (schedule::Edge &edge : problem.edges)
    if (pipe::ChannelOp channel = getLoadedChannel(graph.getNodes()[edge.from]);
        channel && edge.kind == schedule::Edge::Kind::Order &&
        edge.distance == 0)
      edge.latency += estimateLatency(channel, machine) * 3 / 2;
  return problem;
}
