//===- LoopGraph.cpp - A loop as a scheduling problem ---------------------===//

#include "LoopGraph.h"
#include "Costs.h"
#include "Handoffs.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Target/Machine.h"

#include <queue>

using namespace mlir;
using namespace gpuc;
using schedule::Edge;

namespace {
/// Indices into `Problem::units`.
enum Unit : uint8_t { TensorCore, Alu, Special, SharedMemory };
} // namespace

/// A unit that is busy for less is no constraint worth the solver's time.
static constexpr int64_t leastUnitCycles = 16;
/// What an MMA that is not asynchronous needs for parts of its operands.
static constexpr unsigned fragmentRegisters = 40;
/// Pipelining a longer loop gains little, and triples its code.
static constexpr int64_t maxTransfersAndMmas = 64;

LoopGraph::LoopGraph(scf::ForOp loop, const Machine &machine)
    : loop(loop), machine(&machine) {
  setNodes(findNodes(loop));
  findResidents();
}

llvm::Expected<LoopGraph> LoopGraph::create(scf::ForOp loop,
                                            const Machine &machine) {
  if (llvm::any_of(*loop.getBody(), [](Operation &op) {
        return isSharedControlFlow(&op) && !isFree(&op);
      }))
    return llvm::createStringError("it holds control flow with copies or MMAs "
                                   "in it, or with scalar results");
  if (llvm::count_if(*loop.getBody(), [](Operation &op) {
        return isa<pipe::AcquireOp, pipe::MmaOp, pipe::AccumulateOp>(op);
      }) > maxTransfersAndMmas)
    return llvm::createStringError("it holds too many copies and MMAs");
  if (!loop->hasAttr(pipe::kInOrderAttr))
    if (LoopGraph graph(loop, machine); succeeded(graph.sortNodes()))
      return graph;
  return llvm::createStringError("it holds accesses whose order matters");
}

void LoopGraph::setNodes(SmallVector<Node> list) {
  nodes = std::move(list);
  for (auto [index, node] : llvm::enumerate(nodes))
    for (Operation *op : node)
      nodeOf[op] = index;
}

/// As close to program order as the edges allow.
LogicalResult LoopGraph::sortNodes() {
  SmallVector<SmallVector<unsigned>> successors(nodes.size());
  SmallVector<unsigned> blockers(nodes.size());
  for (const Edge &edge : getProblem(1).edges) {
    if (edge.distance == 0) {
      successors[edge.from].push_back(edge.to);
      ++blockers[edge.to];
    }
  }
  auto isLater = [&](unsigned a, unsigned b) {
    return nodes[b].back()->isBeforeInBlock(nodes[a].back());
  };
  std::priority_queue<unsigned, std::vector<unsigned>, decltype(isLater)> ready(
      isLater);
  for (auto [node, count] : llvm::enumerate(blockers))
    if (count == 0)
      ready.push(node);
  SmallVector<Node> sorted;
  while (!ready.empty()) {
    unsigned node = ready.top();
    ready.pop();
    sorted.push_back(nodes[node]);
    for (unsigned next : successors[node])
      if (--blockers[next] == 0)
        ready.push(next);
  }
  if (sorted.size() < nodes.size())
    return failure();
  setNodes(std::move(sorted));
  return success();
}

/// The node that `op` is part of, or the number of nodes.
unsigned LoopGraph::getNode(Operation *op) const {
  return nodeOf.lookup_or(op ? loop.getBody()->findAncestorOpInBlock(*op) : op,
                          nodes.size());
}

SmallVector<Value> LoopGraph::getOutputs(unsigned node) const {
  SmallVector<Value> outputs;
  for (Operation *op : nodes[node])
    for (Value value : op->getResults())
      if (tile::isTile(value.getType()) &&
          llvm::any_of(value.getUsers(),
                       [&](Operation *user) { return getNode(user) != node; }))
        outputs.push_back(value);
  return outputs;
}

/// A broadcast only gives the registers of its source more names.
static unsigned countOwnRegisters(Value tile) {
  while (auto broadcast = tile.getDefiningOp<tile::BroadcastOp>())
    tile = broadcast.getSource();
  return tile::countRegisters(tile.getType());
}

/// To the solver, all that a node makes lives equally long. A large tile would
/// then seem to live as long as the small ones beside it, or the carried ones.
void LoopGraph::findResidents() {
  for (unsigned node : llvm::seq<unsigned>(nodes.size())) {
    SmallVector<Value> outputs = getOutputs(node);
    if (outputs.size() < 2)
      continue;
    auto sizes = llvm::map_to_vector(outputs, countOwnRegisters);
    for (auto [value, size] : llvm::zip(outputs, sizes))
      if (4 * size <= *llvm::max_element(sizes) ||
          llvm::is_contained(loop.getYieldedValues(), value))
        residents.insert(value);
  }
}

unsigned LoopGraph::countResidentRegisters() const {
  unsigned registers = 0;
  for (Value value : residents)
    registers += countOwnRegisters(value);
  return registers;
}

/// Arithmetic can work in place, but what comes from memory has to go
/// somewhere.
unsigned LoopGraph::countTemporaryRegisters() const {
  unsigned most = 0;
  for (auto [op, node] : nodeOf) {
    if (isa<tile::MmaOp>(op))
      most = std::max(most, fragmentRegisters);
    if (isa<pipe::ReadOp, tile::LoadOp, tile::GatherOp>(op) &&
        !llvm::is_contained(getOutputs(node), op->getResult(0)))
      most = std::max(most, tile::countRegisters(op->getResultTypes().front()));
  }
  return most;
}

Operation *LoopGraph::getMainOp(unsigned node) const {
  auto cycles = llvm::map_to_vector(nodes[node], [&](Operation *op) {
    return estimateCost(op, *machine).issue;
  });
  return nodes[node][llvm::max_element(cycles) - cycles.begin()];
}

schedule::Node LoopGraph::describe(unsigned node, unsigned copies) const {
  ArrayRef<Operation *> ops = nodes[node];
  schedule::Node result;
  result.stream = pipe::getMark(ops.front(), pipe::kStreamAttr);
  Cost cost = estimateCost(ops, *machine, result.stream ? 1 : copies);
  result.issue = cost.issue;
  for (schedule::UnitUse use : {schedule::UnitUse{TensorCore, cost.tensor},
                                {Alu, cost.alu},
                                {Special, cost.special},
                                {SharedMemory, cost.shared}})
    if (use.cycles >= (use.unit == TensorCore ? 1 : leastUnitCycles))
      result.uses.push_back(use);

  result.name = getMainOp(node)->getName().stripDialect();
  for (Value value : getOutputs(node))
    if (!residents.contains(value))
      result.registers += countOwnRegisters(value);
  // Half of a hand-off's time is the writer's, and half the reader's.
  for (Value value : getOutputs(node)) {
    if (std::optional<int64_t> cycles =
            estimateHandoff(value.getType(), *machine);
        cycles && !residents.contains(value)) {
      result.handoffBytes += tile::countBytes(value.getType());
      result.handoffIssue += *cycles / 2;
    }
  }
  return result;
}
