//===- LoopEdges.cpp - What orders the nodes of a loop --------------------===//

#include "Accumulators.h"
#include "Alternation.h"
#include "Handoffs.h"
#include "LoopGraph.h"
#include "Rings.h"
#include "gpuc/Target/Machine.h"

#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace gpuc;
using schedule::Edge;

namespace {
/// The uses of one channel, by node, in program order.
struct Handshakes {
  SmallVector<unsigned, 1> acquires, commits, waits, releases;
};
} // namespace

/// The first of the MMAs in a block that accumulate into the same registers.
static pipe::MmaOp getChainHead(pipe::MmaOp mma) {
  while (auto previous = mma.getAcc().getDefiningOp<pipe::MmaOp>())
    mma = previous;
  return mma;
}

/// `to` follows all of `from`, in the same role.
static void addLocalEdge(schedule::Problem &problem, unsigned from, unsigned to,
                         unsigned distance) {
  problem.edges.push_back(
      {from, to, problem.nodes[from].issue, distance, Edge::Kind::Local});
}

void LoopGraph::addValueEdges(schedule::Problem &problem,
                              Operation *user) const {
  unsigned to = getNode(user);
  for (Value input : pipe::getInputs(user)) {
    auto [value, distance] = getDefinition(loop, input);
    Operation *op = value.getDefiningOp();
    unsigned from = getNode(op);
    if (from == nodes.size() || (from == to && distance == 0))
      continue;
    const schedule::Node &source = problem.nodes[from];
    Edge edge{from, to, source.issue, distance,
              tile::isTile(input.getType()) ? Edge::Kind::Register
                                            : Edge::Kind::Local};
    if (isa<pipe::MmaOp>(op)) {
      edge.latency = std::max(source.issue, source.uses.front().cycles);
      if (isa<pipe::AwaitOp>(user)) {
        edge.latency += machine->mmaLatency.value;
        if (user->use_empty())
          edge.kind = Edge::Kind::Local;
      }
    } else if (distance == 0) {
      if (estimateHandoff(input.getType(), *machine))
        edge.handoff = machine->barrierLatency.value;
    }
    if (residents.contains(value))
      edge.kind = std::exchange(edge.handoff, std::nullopt) ? Edge::Kind::Order
                                                            : Edge::Kind::Local;
    problem.edges.push_back(edge);
  }
}

/// Registers in flight cannot be copied to make room for the next iteration's.
/// Nor may they be in flight when the loop starts over, or ptxas serialises all
/// MMAs. Only an accumulator that nothing but MMAs touch is spared.
void LoopGraph::addAwaitEdges(schedule::Problem &problem,
                              pipe::AwaitOp await) const {
  auto mma = await.getSource().getDefiningOp<pipe::MmaOp>();
  unsigned node = getNode(await);
  if (getNode(mma) == nodes.size())
    return;
  if (!await->use_empty()) {
    addLocalEdge(problem, node, getNode(getChainHead(mma)), 1);
    problem.uncut.emplace_back(getNode(getChainHead(mma)), node);
  }
  if (!await.getHeld())
    return;
  auto [held, distance] = getDefinition(loop, await.getHeld());
  Operation *maker = held.getDefiningOp();
  if (getNode(maker) == nodes.size())
    return;
  problem.uncut.emplace_back(getNode(mma), node);
  if (distance == 0)
    problem.edges.push_back(
        {node, getNode(maker), problem.nodes[node].issue, 1});
}

void LoopGraph::addSlotEdges(schedule::Problem &problem,
                             pipe::ReleaseOp release) const {
  auto addReader = [&](Operation *reader) {
    if (getNode(reader) != getNode(release))
      addLocalEdge(problem, getNode(reader), getNode(release), 0);
  };
  for (Operation *user : release.getSlot().getUsers()) {
    addReader(user);
    if (isa<pipe::MmaOp>(user))
      for (Operation *await : user->getUsers())
        if (isa<pipe::AwaitOp>(await))
          addReader(await);
  }
}

/// The MMAs into one slot keep their order, also from trip to trip if the slot
/// is held throughout.
void LoopGraph::addSumEdges(schedule::Problem &problem) const {
  llvm::MapVector<Value, SmallVector<unsigned, 2>> sums;
  for (auto mma : loop.getOps<pipe::AccumulateOp>())
    sums[mma.getAccSlot()].push_back(getNode(mma));
  for (const auto &[slot, mmas] : sums) {
    for (auto [from, to] : llvm::zip(mmas, llvm::drop_begin(mmas)))
      addLocalEdge(problem, from, to, 0);
    if (loop.isDefinedOutsideOfLoop(slot))
      addLocalEdge(problem, mmas.back(), mmas.front(), 1);
  }
}

/// The nodes of one trip that `start` leads to or, `backwards`, follows from.
static llvm::BitVector findReachable(const schedule::Problem &problem,
                                     unsigned start, bool backwards) {
  llvm::BitVector reached(problem.nodes.size());
  reached.set(start);
  for (SmallVector<unsigned> open{start}; !open.empty();) {
    unsigned node = open.pop_back_val();
    for (const Edge &edge : problem.edges) {
      unsigned next = backwards ? edge.from : edge.to;
      if (edge.distance == 0 && (backwards ? edge.to : edge.from) == node &&
          !reached[next]) {
        reached.set(next);
        open.push_back(next);
      }
    }
  }
  return reached;
}

/// An MMA overwrites its accumulator. What else needs the old value comes first
/// if it can, or the registers would have to be copied.
void LoopGraph::addOverwriteEdges(schedule::Problem &problem) const {
  for (auto mma : loop.getOps<pipe::MmaOp>()) {
    auto [old, age] = getDefinition(loop, mma.getAcc());
    if (getNode(old.getDefiningOp()) == nodes.size() ||
        old.getDefiningOp<pipe::MmaOp>())
      continue;
    unsigned writer = getNode(mma);
    llvm::BitVector later = findReachable(problem, writer, /*backwards=*/false);
    for (auto [reader, ops] : llvm::enumerate(nodes))
      for (Operation *op : ops)
        for (Value input : pipe::getInputs(op))
          if (auto [value, own] = getDefinition(loop, input);
              value == old && (own < age || (own == age && !later[reader])))
            problem.edges.push_back({static_cast<unsigned>(reader), writer,
                                     problem.nodes[reader].issue, age - own});
  }
}

/// Orders the work of roles that take the trips in turn, where the model has
/// slack and would settle for any order.
void LoopGraph::addTurnEdges(schedule::Problem &problem) const {
  // The role's nodes on one side of `a`, but not on the other side of `b`.
  auto select = [&](unsigned a, bool areBefore, unsigned b) {
    llvm::BitVector found = findReachable(problem, a, areBefore);
    found.reset(findReachable(problem, b, !areBefore));
    return llvm::filter_to_vector(found.set_bits(), [&](unsigned node) {
      return !problem.nodes[node].stream;
    });
  };

  // While a role holds a carried tile, the other cannot go on. So it takes one
  // only when it has all else that the next value needs, and gives that at
  // once.
  bool carries = false;
  for (auto commit : loop.getOps<pipe::CommitOp>()) {
    if (!commit.getChannel().getDefiningOp()->hasAttr(kCarriesAttr))
      continue;
    carries = true;
    auto waits = loop.getOps<pipe::WaitOp>();
    unsigned give = getNode(commit),
             take = getNode(*llvm::find_if(waits, [&](pipe::WaitOp wait) {
               return wait.getChannel() == commit.getChannel();
             }));
    for (unsigned node : select(give, /*areBefore=*/true, take))
      addLocalEdge(problem, node, take, 0);
    for (unsigned node : select(take, /*areBefore=*/false, give))
      addLocalEdge(problem, give, node, 0);
  }
  if (!carries)
    return;

  // A rescaling needs the registers that the other operands of its MMA free.
  for (auto rescale : loop.getOps<pipe::RescaleOp>())
    for (auto mma : loop.getOps<pipe::AccumulateOp>())
      if (mma.getAcc() == rescale.getRing())
        for (unsigned node :
             select(getNode(mma), /*areBefore=*/true, getNode(rescale)))
          addLocalEdge(problem, node, getNode(rescale), 0);
}

void LoopGraph::addEffectEdges(schedule::Problem &problem) const {
  SmallVector<unsigned> chain;
  for (Operation &op : *loop.getBody())
    if (nodeOf.contains(&op) && hasEffects(&op) &&
        (chain.empty() || chain.back() != getNode(&op)))
      chain.push_back(getNode(&op));
  for (auto [position, from] : llvm::enumerate(chain)) {
    bool isLast = position + 1 == chain.size();
    addLocalEdge(problem, from, chain[isLast ? 0 : position + 1], isLast);
  }
}

void LoopGraph::addChannelEdges(schedule::Problem &problem) const {
  llvm::MapVector<Value, Handshakes> channels;
  for (Operation &op : *loop.getBody()) {
    if (auto acquire = dyn_cast<pipe::AcquireOp>(op))
      channels[acquire.getChannel()].acquires.push_back(getNode(&op));
    else if (auto commit = dyn_cast<pipe::CommitOp>(op))
      channels[commit.getChannel()].commits.push_back(getNode(&op));
    else if (auto wait = dyn_cast<pipe::WaitOp>(op))
      channels[wait.getChannel()].waits.push_back(getNode(&op));
    else if (auto release = dyn_cast<pipe::ReleaseOp>(op))
      channels[release.getChannel()].releases.push_back(getNode(&op));
  }

  // A barrier counts all the warps of a role.
  auto order = [&](unsigned from, unsigned to, unsigned distance) {
    const schedule::Node &giver = problem.nodes[from];
    int64_t end = isIssuerOp(nodes[from].front())
                      ? giver.uses.front().cycles + machine->mmaLatency.value
                      : giver.issue;
    problem.edges.push_back({.from = from,
                             .to = to,
                             .latency = end + machine->barrierLatency.value,
                             .distance = distance,
                             .allCopies = true});
  };
  for (auto &[channel, uses] : channels) {
    auto declaration = channel.getDefiningOp<pipe::ChannelOp>();
    // A trip takes the carried tile that the one before has given.
    unsigned lag = declaration->hasAttr(kCarriesAttr);
    for (auto [commit, wait] : llvm::zip(uses.commits, uses.waits))
      order(commit, wait, lag);
    unsigned count = uses.acquires.size();
    // A slot that an MMA gives back is free later than the solver would take it
    // to be, so with tensor memory all depths are given.
    if (count == 1 && !declaration->hasAttr(kPinnedAttr) &&
        machine->tensorMemoryColumns == 0) {
      problem.nodes[uses.acquires[0]].bufferBytes = declaration.getSlotBytes();
      problem.edges.push_back({.from = uses.acquires[0],
                               .to = uses.releases[0],
                               .kind = Edge::Kind::Buffer,
                               .allCopies = true});
      continue;
    }
    // Otherwise the depth is given, and each side takes the slots in order.
    for (unsigned use : llvm::seq(count)) {
      unsigned next = use + declaration.getDepth() - lag;
      order(uses.releases[use], uses.acquires[next % count], next / count);
      for (ArrayRef<unsigned> takes :
           {ArrayRef(uses.acquires), ArrayRef(uses.waits)})
        addLocalEdge(problem, takes[use], takes[(use + 1) % count],
                     (use + 1) / count);
    }
  }
}

/// A small side input that meets the result of an MMA is read after
/// that has been issued, where its latency and its fence hold nothing up.
static void readBehindMmas(schedule::Problem &problem, ArrayRef<Node> nodes) {
  auto has = [&](unsigned node, auto test) {
    return llvm::any_of(nodes[node], test);
  };
  auto feeds = [&](unsigned from, unsigned to) {
    return llvm::any_of(problem.edges, [&](const Edge &edge) {
      return edge.from == from && edge.to == to && edge.distance == 0;
    });
  };
  auto all = llvm::seq<unsigned>(nodes.size());
  for (unsigned read : all) {
    if (!has(read, llvm::IsaPred<pipe::ReadOp>) ||
        !problem.nodes[read].uses.empty())
      continue;
    llvm::BitVector later = findReachable(problem, read, /*backwards=*/false);
    for (Edge edge : problem.edges) {
      if (!has(edge.from, llvm::IsaPred<pipe::MmaOp>) ||
          !has(edge.to, llvm::IsaPred<pipe::AwaitOp>) ||
          llvm::none_of(all, [&](unsigned user) {
            return feeds(edge.to, user) && feeds(read, user);
          }))
        continue;
      if (!later[edge.from])
        addLocalEdge(problem, edge.from, read, 0);
      break;
    }
  }
}

schedule::Problem LoopGraph::getProblem(unsigned copies) const {
  schedule::Problem problem;
  problem.units = {
      {"tensor core"}, {"ALU"}, {"special functions"}, {"shared memory"}};
  problem.maxStages = pipe::kMaxStages;
  for (unsigned node : llvm::seq<unsigned>(nodes.size()))
    problem.nodes.push_back(describe(node, copies));
  for (const Node &node : nodes) {
    for (Operation *op : node) {
      addValueEdges(problem, op);
      if (auto await = dyn_cast<pipe::AwaitOp>(op))
        addAwaitEdges(problem, await);
      else if (auto release = dyn_cast<pipe::ReleaseOp>(op))
        addSlotEdges(problem, release);
    }
  }
  addSumEdges(problem);
  addEffectEdges(problem);
  addChannelEdges(problem);
  addOverwriteEdges(problem);
  addTurnEdges(problem);
  readBehindMmas(problem, nodes);
  return problem;
}
