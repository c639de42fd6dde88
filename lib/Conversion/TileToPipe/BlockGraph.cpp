//===- BlockGraph.cpp - A block as a scheduling problem -------------------===//

#include "BlockGraph.h"

#include "gpuc/Dialect/Tile/Lowering.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace gpuc;
using schedule::Edge;

namespace {
/// Indices into `Problem::units`.
enum Unit : uint8_t { TensorCore, Alu, SharedMemory };
} // namespace

static schedule::Problem getEmptyProblem() {
  schedule::Problem problem;
  problem.units = {{"tensor core"}, {"ALU"}, {"shared memory"}};
  return problem;
}

//===----------------------------------------------------------------------===//
// Nodes
//===----------------------------------------------------------------------===//

static bool isFree(Operation *root) {
  return !root->walk([](Operation *op) {
                bool isDeclaration = isa<pipe::ArrayOp, pipe::ChannelOp,
                                         pipe::RingOp, pipe::ViewOp>(op);
                if (op->hasAttr(pipe::kComputeAttr) ||
                    (isa<pipe::PipeDialect>(op->getDialect()) &&
                     !isDeclaration) ||
                    (isa<RegionBranchOpInterface>(op) &&
                     llvm::any_of(op->getResultTypes(), tile::isTile)))
                  return WalkResult::interrupt();
                return WalkResult::advance();
              })
              .wasInterrupted();
}

/// Whether `op` has ended when the next one starts, and involves no other role.
static bool isSynchronous(Operation *op) {
  return isa<pipe::SyncOp>(op) || !(isa<pipe::PipeDialect>(op->getDialect()) ||
                                    isa<RegionBranchOpInterface>(op));
}

/// Whether a synchronous op must keep its order with others of its kind.
static bool hasEffects(Operation *op) {
  return isSynchronous(op) && !isMemoryEffectFree(op) &&
         !op->hasAttr(pipe::kInvariantAttr);
}

BlockGraph::BlockGraph(Block &block, const Machine &machine)
    : block(block), machine(machine) {
  findNodes();
}

void BlockGraph::findNodes() {
  bool inTransfer = false;
  for (Operation &op : block) {
    if (isFree(&op))
      continue;
    if (!inTransfer && !(isSynchronous(&op) && !nodes.empty() &&
                         isSynchronous(nodes.back().front())))
      nodes.emplace_back();
    nodes.back().push_back(&op);
    nodeOf[&op] = nodes.size() - 1;
    if (isa<pipe::AcquireOp>(op) ||
        (isa<pipe::WaitOp>(op) && op.hasAttr(pipe::kStreamAttr)))
      inTransfer = true;
    else if (isa<pipe::CommitOp, pipe::ReleaseOp>(op))
      inTransfer = false;
  }
}

bool BlockGraph::canPipeline() const {
  Operation *parent = block.getParentOp();
  return isa<scf::ForOp>(parent) && !parent->hasAttr(pipe::kInOrderAttr) &&
         llvm::none_of(nodes, [](const Node &node) {
           return isa<RegionBranchOpInterface>(node.front());
         });
}

bool BlockGraph::isAsynchronous() const {
  return llvm::any_of(nodes, [](const Node &node) {
    return !isSynchronous(node.front()) &&
           !isa<RegionBranchOpInterface>(node.front());
  });
}

int64_t BlockGraph::getMmaCycles(pipe::MmaOp mma) const {
  pipe::RingType a = mma.getA().getType();
  int64_t products = llvm::product_of(a.getLayout().inputSizes()) *
                     mma.getB().getType().getLayout().size(Input::dim(1));
  return llvm::divideCeil(2 * products * a.getElementBits() / 16,
                          machine.mmaFlopsPerCycle16.value);
}

/// The elements of the largest tile that `op` takes or makes.
static int64_t countElements(Operation *op) {
  int64_t elements = 0;
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
    if (auto tile = dyn_cast<RankedTensorType>(value.getType()))
      elements = std::max(elements, tile.getNumElements());
  return elements;
}

schedule::Node BlockGraph::describe(const Node &node) const {
  int64_t issue = 0, tensorCycles = 0, aluCycles = 0, sharedCycles = 0;
  auto accessShared = [&](pipe::RingType ring) {
    sharedCycles += llvm::divideCeil(ring.getTileBytes(),
                                     machine.sharedBytesPerCycle.value);
  };
  for (Operation *op : node) {
    if (auto mma = dyn_cast<pipe::MmaOp>(op)) {
      auto plan = tile::planMma(mma.getType(), mma.getA().getType().getTile(),
                                mma.getB().getType().getTile());
      issue += machine.mmaIssue.value * (plan ? plan->instructions.size() : 1);
      tensorCycles += getMmaCycles(mma);
    } else if (auto read = dyn_cast<pipe::ReadOp>(op)) {
      accessShared(read.getRing().getType());
    } else if (auto write = dyn_cast<pipe::WriteOp>(op)) {
      accessShared(write.getRing().getType());
    } else if (isa<pipe::CopyInOp, pipe::CopyOutOp>(op)) {
      issue += machine.copyIssue.value;
    } else if (int64_t elements = isSynchronous(op) ? countElements(op) : 0) {
      aluCycles += llvm::divideCeil(elements, machine.fmaPerCycle.value);
    } else {
      issue += machine.aluLatency.value;
    }
  }

  schedule::Node result;
  result.name = node.front()->getName().stripDialect();
  result.issue = issue + aluCycles + sharedCycles;
  result.stream = pipe::getMark(node.front(), pipe::kStreamAttr);
  for (schedule::UnitUse use : {schedule::UnitUse{TensorCore, tensorCycles},
                                {Alu, aluCycles},
                                {SharedMemory, sharedCycles}})
    if (use.cycles > 0)
      result.uses.push_back(use);
  return result;
}

unsigned BlockGraph::countResultRegisters(unsigned node) const {
  unsigned registers = 0;
  for (Operation *op : nodes[node])
    for (Value result : op->getResults())
      if (llvm::any_of(result.getUsers(), [&](Operation *user) {
            return nodeOf.lookup_or(user, UINT_MAX) != node;
          }))
        registers += tile::countRegisters(result.getType());
  return registers;
}

//===----------------------------------------------------------------------===//
// Edges
//===----------------------------------------------------------------------===//

/// The op that makes `value`, and how many iterations earlier. Null if the
/// value comes from outside the loop.
static std::pair<Operation *, unsigned> getDefinition(scf::ForOp loop,
                                                      Value value) {
  unsigned distance = 0;
  for (; llvm::is_contained(loop.getRegionIterArgs(), value); ++distance) {
    if (distance > loop.getNumRegionIterArgs())
      return {};
    value = loop.getTiedLoopYieldedValue(cast<BlockArgument>(value))->get();
  }
  return {value.getDefiningOp(), distance};
}

/// The first of the MMAs that accumulate into the same registers.
static pipe::MmaOp getChainHead(pipe::MmaOp mma) {
  while (auto previous = mma.getAcc().getDefiningOp<pipe::MmaOp>())
    mma = previous;
  return mma;
}

SmallVector<std::pair<unsigned, unsigned>> BlockGraph::getReadMmas() const {
  SmallVector<std::pair<unsigned, unsigned>> pairs;
  for (auto await : block.getOps<pipe::AwaitOp>())
    if (auto mma = await.getSource().getDefiningOp<pipe::MmaOp>();
        mma && !await->use_empty())
      pairs.emplace_back(nodeOf.at(getChainHead(mma)), nodeOf.at(await));
  return pairs;
}

void BlockGraph::addValueEdges(schedule::Problem &problem,
                               Operation *user) const {
  auto loop = cast<scf::ForOp>(block.getParentOp());
  unsigned to = nodeOf.at(user);
  SetVector<Value> inputs(user->operand_begin(), user->operand_end());
  getUsedValuesDefinedAbove(user->getRegions(), inputs);
  for (Value operand : inputs) {
    auto [op, distance] = getDefinition(loop, operand);
    if (!nodeOf.contains(op) || (nodeOf.at(op) == to && distance == 0))
      continue;
    unsigned from = nodeOf.at(op);
    Edge edge{from, to, problem.nodes[from].issue, distance,
              tile::isTile(operand.getType()) ? Edge::Kind::Register
                                              : Edge::Kind::Local};
    auto mma = dyn_cast<pipe::MmaOp>(op);
    if (mma)
      edge.latency = getMmaCycles(mma);
    if (mma && isa<pipe::AwaitOp>(user)) {
      edge.latency += machine.mmaLatency.value;
      // Registers in flight cannot be copied to make room for the next
      // iteration's, so they are read before it starts.
      if (user->use_empty())
        edge.kind = Edge::Kind::Local;
      else
        problem.edges.push_back({to, nodeOf.at(getChainHead(mma)),
                                 problem.nodes[to].issue, 1,
                                 Edge::Kind::Local});
    }
    problem.edges.push_back(edge);
  }
}

void BlockGraph::addSlotEdges(schedule::Problem &problem,
                              pipe::ReleaseOp release) const {
  auto addReader = [&](Operation *reader) {
    unsigned from = nodeOf.at(reader), to = nodeOf.at(release);
    if (from != to)
      problem.edges.push_back(
          {from, to, problem.nodes[from].issue, 0, Edge::Kind::Local});
  };
  for (Operation *user : release.getSlot().getUsers()) {
    addReader(user);
    if (isa<pipe::MmaOp>(user))
      for (Operation *await : user->getUsers())
        if (isa<pipe::AwaitOp>(await))
          addReader(await);
  }
}

void BlockGraph::addEffectEdges(schedule::Problem &problem) const {
  SmallVector<unsigned> chain;
  for (auto [index, node] : llvm::enumerate(nodes))
    if (llvm::any_of(node, hasEffects))
      chain.push_back(index);
  for (auto [position, from] : llvm::enumerate(chain)) {
    bool isLast = position + 1 == chain.size();
    problem.edges.push_back({from, chain[isLast ? 0 : position + 1],
                             problem.nodes[from].issue, isLast,
                             Edge::Kind::Local});
  }
}

void BlockGraph::addChannelEdges(schedule::Problem &problem) const {
  llvm::MapVector<Value, Handshakes> channels;
  for (Operation &op : block) {
    if (auto acquire = dyn_cast<pipe::AcquireOp>(op))
      channels[acquire.getChannel()].acquires.push_back(nodeOf.at(&op));
    else if (auto wait = dyn_cast<pipe::WaitOp>(op))
      channels[wait.getChannel()].waits.push_back(nodeOf.at(&op));
    else if (auto release = dyn_cast<pipe::ReleaseOp>(op))
      channels[release.getChannel()].releases.push_back(nodeOf.at(&op));
  }

  auto order = [&](unsigned from, unsigned to, unsigned distance) {
    problem.edges.push_back(
        {from, to, problem.nodes[from].issue + machine.barrierLatency.value,
         distance});
  };
  for (auto &[channel, uses] : channels) {
    for (auto [acquire, wait] : llvm::zip(uses.acquires, uses.waits))
      order(acquire, wait, 0);
    if (uses.acquires.size() == 1) {
      problem.nodes[uses.acquires[0]].bufferBytes =
          channel.getDefiningOp<pipe::ChannelOp>().getSlotBytes();
      problem.edges.push_back(
          {uses.acquires[0], uses.releases[0], 0, 0, Edge::Kind::Buffer});
      continue;
    }
    // A channel with several uses in an iteration is scheduled for one slot.
    for (auto [release, acquire] :
         llvm::zip(uses.releases, llvm::drop_begin(uses.acquires)))
      order(release, acquire, 0);
    order(uses.releases.back(), uses.acquires.front(), 1);
  }
}

schedule::Problem BlockGraph::getPipelinedProblem() const {
  schedule::Problem problem = getEmptyProblem();
  problem.maxStages = pipe::kMaxStages;
  for (auto [index, node] : llvm::enumerate(nodes)) {
    problem.nodes.push_back(describe(node));
    problem.nodes.back().registers = countResultRegisters(index);
  }
  for (const Node &node : nodes) {
    for (Operation *op : node) {
      addValueEdges(problem, op);
      if (auto release = dyn_cast<pipe::ReleaseOp>(op))
        addSlotEdges(problem, release);
    }
  }
  addEffectEdges(problem);
  addChannelEdges(problem);
  return problem;
}

schedule::Problem BlockGraph::getSequentialProblem() const {
  schedule::Problem problem = getEmptyProblem();
  problem.maxStages = 1;
  for (unsigned index : llvm::seq<unsigned>(nodes.size())) {
    problem.nodes.push_back(describe(nodes[index]));
    if (index > 0)
      problem.edges.push_back(
          {index - 1, index, problem.nodes[index - 1].issue});
  }
  return problem;
}
