//===- BlockGraph.cpp - A block as a scheduling problem -------------------===//

#include "BlockGraph.h"

#include "gpuc/Target/Wgmma.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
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
                if (isa<pipe::RingOp, pipe::ViewOp, pipe::ChannelOp>(op) ||
                    tile::isSplat(op))
                  return WalkResult::advance();
                if (isa<pipe::PipeDialect>(op->getDialect()) ||
                    llvm::any_of(op->getResultTypes(), tile::isTile))
                  return WalkResult::interrupt();
                return WalkResult::advance();
              })
              .wasInterrupted();
}

static bool isOnRegisters(Operation *op) {
  return isa<pipe::PickOp>(op) || op->hasTrait<OpTrait::Elementwise>();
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
    if (!inTransfer && !(isOnRegisters(&op) && !nodes.empty() &&
                         isOnRegisters(nodes.back().front())))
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
           return node.front()->getNumRegions();
         });
}

int64_t BlockGraph::getMmaCycles(pipe::MmaOp mma) const {
  int64_t k = mma.getA().getType().getTile().getDimSize(1);
  return llvm::divideCeil(2 * mma.getType().getNumElements() * k,
                          machine.mmaFlopsPerCycle16.value);
}

schedule::Node BlockGraph::describe(const Node &node) const {
  int64_t issue = 0, tensorCycles = 0, aluCycles = 0, sharedCycles = 0;
  auto accessShared = [&](pipe::RingType ring) {
    sharedCycles += llvm::divideCeil(ring.getTileBytes(),
                                     machine.sharedBytesPerCycle.value);
  };
  for (Operation *op : node) {
    if (auto mma = dyn_cast<pipe::MmaOp>(op)) {
      pipe::RingType a = mma.getA().getType();
      auto plan =
          planWgmma(*tile::getLayout(mma.getType()), a.getLayout(),
                    mma.getB().getType().getLayout(), a.getElementBits());
      issue += machine.mmaIssue.value * (plan ? plan->instructions.size() : 1);
      tensorCycles += getMmaCycles(mma);
    } else if (auto read = dyn_cast<pipe::ReadOp>(op)) {
      accessShared(read.getRing().getType());
    } else if (auto write = dyn_cast<pipe::WriteOp>(op)) {
      accessShared(write.getRing().getType());
    } else if (isa<pipe::CopyInOp, pipe::CopyOutOp>(op)) {
      issue += machine.copyIssue.value;
    } else if (op->hasTrait<OpTrait::Elementwise>()) {
      aluCycles += llvm::divideCeil(
          cast<ShapedType>(op->getResultTypes()[0]).getNumElements(),
          machine.fmaPerCycle.value);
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
            return !llvm::is_contained(nodes[node], user);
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
  for (Value operand : user->getOperands()) {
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
