//===- Nodes.cpp - The units of scheduling --------------------------------===//

#include "Nodes.h"
#include "Accumulators.h"
#include "Alternation.h"

#include "llvm/ADT/BitVector.h"

using namespace mlir;
using namespace gpuc;

//===----------------------------------------------------------------------===//
// Kinds of ops
//===----------------------------------------------------------------------===//

bool gpuc::isFree(Operation *root) {
  return !tile::containsOp(root, [](Operation *op) {
    return op->hasAttr(pipe::kComputeAttr) ||
           (isa<pipe::PipeDialect>(op->getDialect()) &&
            !isa<pipe::ArrayOp, pipe::ChannelOp, pipe::RingOp, pipe::ViewOp>(
                op) &&
            !(isPure(op) && op->getNumOperands() == 0)) ||
           (isa<RegionBranchOpInterface>(op) &&
            llvm::any_of(op->getResultTypes(), tile::isTile));
  });
}

static bool isAsynchronous(Operation *op) {
  return isa<pipe::PipeDialect>(op->getDialect()) && !isPure(op) &&
         !isa<pipe::ReadOp, pipe::SyncOp>(op);
}

bool gpuc::isSharedControlFlow(Operation *op) {
  return isa<RegionBranchOpInterface>(op) && !op->hasAttr(pipe::kStreamAttr) &&
         (!llvm::all_of(op->getResultTypes(), tile::isTile) ||
          tile::containsOp(op, isAsynchronous));
}

bool gpuc::isSynchronous(Operation *op) {
  return !isAsynchronous(op) && !op->hasAttr(pipe::kStreamAttr) &&
         !isSharedControlFlow(op);
}

bool gpuc::hasEffects(Operation *root) {
  return isSynchronous(root) && tile::containsOp(root, [](Operation *op) {
           return !isa<RegionBranchOpInterface, pipe::ReadOp>(op) &&
                  !op->hasTrait<OpTrait::IsTerminator>() &&
                  !isMemoryEffectFree(op) && !op->hasAttr(pipe::kInvariantAttr);
         });
}

std::pair<Value, unsigned> gpuc::getDefinition(scf::ForOp loop, Value value) {
  unsigned distance = 0;
  for (; llvm::is_contained(loop.getRegionIterArgs(), value); ++distance) {
    if (distance > loop.getNumRegionIterArgs())
      break;
    value = loop.getTiedLoopYieldedValue(cast<BlockArgument>(value))->get();
  }
  return {value, distance};
}

//===----------------------------------------------------------------------===//
// Grouping
//===----------------------------------------------------------------------===//

namespace {

/// What an op waits for: by node, in its own iteration and in earlier ones.
struct Sources {
  llvm::BitVector own, earlier;
  bool operator==(const Sources &) const = default;
};

class Grouping {
public:
  explicit Grouping(scf::ForOp loop) : loop(loop) {}

  SmallVector<Node> run();

private:
  /// Gives a node to each op that the others may have to wait for.
  void findAnchors();
  void findSources();
  void merge();
  bool maySink(Operation *op) const;
  void sink();
  void sinkForks();
  void joinWaits();

  scf::ForOp loop;
  SmallVector<Operation *> ops;
  DenseMap<Operation *, unsigned> nodeOf;
  unsigned count = 0;
  /// By node: whether synchronous ops may join it.
  SmallVector<bool> isOpen;
  /// The nodes that await an MMA.
  llvm::BitVector awaits;
  DenseMap<Operation *, Sources> sources;
  /// MMAs that may have to follow what comes after them in the program.
  DenseSet<Operation *> postponed;
};

} // namespace

static bool makesHeldOperand(Operation *op) {
  return llvm::any_of(op->getUsers(), [&](Operation *user) {
    auto mma = dyn_cast<pipe::MmaOp>(user);
    return mma && mma.getA().getDefiningOp() == op;
  });
}

/// Whether the next trip waits for what `op` makes, in another role.
static bool makesCarriedTile(Operation *op) {
  return llvm::any_of(op->getUsers(), [](Operation *user) {
    auto write = isa<pipe::PickOp>(user)
                     ? dyn_cast<pipe::WriteOp>(user->getNextNode())
                     : nullptr;
    auto acquire =
        write ? write.getSlot().getDefiningOp<pipe::AcquireOp>() : nullptr;
    return acquire &&
           acquire.getChannel().getDefiningOp()->hasAttr(kCarriesAttr);
  });
}

/// Whether `op` waits for a slot that is read and given back at once.
static bool startsHandback(Operation *op) {
  auto wait = dyn_cast<pipe::WaitOp>(op);
  auto channel =
      wait ? wait.getChannel().getDefiningOp<pipe::ChannelOp>() : nullptr;
  return channel &&
         (channel.getTensorSlotBytes() > 0 || channel->hasAttr(kCarriesAttr));
}

/// Whether `op` releases a slot whose one reader `previous` has just awaited.
/// There is no better place for it.
static bool followsItsReader(Operation *op, Operation *previous) {
  auto release = dyn_cast<pipe::ReleaseOp>(op);
  auto await = dyn_cast<pipe::AwaitOp>(previous);
  return release && await &&
         llvm::all_of(release.getSlot().getUsers(), [&](Operation *user) {
           return user == op || user == await.getSource().getDefiningOp();
         });
}

void Grouping::findAnchors() {
  bool inTransfer = false;
  // An MMA into tensor memory is one node with the takes before it and the
  // gives after it.
  SmallVector<Operation *> takes;
  unsigned lastMma = 0;
  for (Operation &op : *loop.getBody()) {
    if (isFree(&op))
      continue;
    ops.push_back(&op);
    if (isIssuerOp(&op)) {
      if (isa<pipe::AcquireOp, pipe::WaitOp>(op)) {
        takes.push_back(&op);
        continue;
      }
      if (isa<pipe::AccumulateOp>(op)) {
        lastMma = count++;
        isOpen.push_back(false);
        awaits.push_back(false);
        for (Operation *take : std::exchange(takes, {}))
          nodeOf[take] = lastMma;
      }
      nodeOf[&op] = lastMma;
      continue;
    }
    if (inTransfer ||
        (ops.size() > 1 && followsItsReader(&op, ops.end()[-2]))) {
      nodeOf[&op] = count - 1;
    } else if (!isSynchronous(&op) || makesHeldOperand(&op) ||
               makesCarriedTile(&op)) {
      // An operand in registers has to wait until the last one has been read.
      nodeOf[&op] = count++;
      isOpen.push_back(isSynchronous(&op));
      awaits.push_back(isa<pipe::AwaitOp>(op) || startsHandback(&op));
    }
    if (isa<pipe::AcquireOp>(op) || startsHandback(&op) ||
        (isa<pipe::WaitOp>(op) && op.hasAttr(pipe::kStreamAttr)))
      inTransfer = true;
    else if (isa<pipe::CommitOp, pipe::ReleaseOp>(op))
      inTransfer = false;
  }
}

/// Whether `op` waits for a load that nothing in the loop holds up.
static bool isPrefetched(Operation *op) {
  auto wait = dyn_cast<pipe::WaitOp>(op);
  return wait && !startsHandback(op) &&
         llvm::none_of(wait.getChannel().getUsers(), [&](Operation *user) {
           return user != op && user->getBlock() == op->getBlock() &&
                  (isa<pipe::WaitOp>(user) ||
                   (isa<pipe::AcquireOp>(user) &&
                    !user->hasAttr(pipe::kStreamAttr)));
         });
}

void Grouping::findSources() {
  for (Operation *op : ops)
    sources[op] = {llvm::BitVector(count), llvm::BitVector(count)};
  // The second round sees what the first has found for the values yielded.
  for (unsigned round = 0; round < 2; ++round) {
    Operation *lastEffect = nullptr;
    for (Operation *op : ops) {
      Sources &own = sources[op];
      auto inherit = [&](Operation *from, unsigned distance) {
        auto found = sources.find(from);
        if (found == sources.end())
          return;
        (distance > 0 ? own.earlier : own.own) |= found->second.own;
        if (distance == 0)
          own.earlier |= found->second.earlier;
      };
      for (Value input : pipe::getInputs(op)) {
        auto [value, distance] = getDefinition(loop, input);
        inherit(value.getDefiningOp(), distance);
      }
      if (hasEffects(op))
        inherit(std::exchange(lastEffect, op), 0);
      if (nodeOf.contains(op) && !isPrefetched(op))
        own.own.set(nodeOf[op]);
      own.earlier.reset(own.own);
    }
  }
}

void Grouping::merge() {
  SmallVector<Operation *> leaders;
  for (Operation *op : ops) {
    if (nodeOf.contains(op))
      continue;
    Operation **leader = llvm::find_if(leaders, [&](Operation *other) {
      return sources[other] == sources[op] &&
             other->getAttr(pipe::kRoleAttr) == op->getAttr(pipe::kRoleAttr);
    });
    // Ops of two roles may depend on each other both ways.
    if (leader != leaders.end() &&
        llvm::any_of(pipe::getInputs(op), [&](Value input) {
          Operation *from = input.getDefiningOp();
          return nodeOf.lookup(from) > nodeOf[*leader] &&
                 sources[from] == sources[op];
        })) {
      leaders.erase(leader);
      leader = leaders.end();
    }
    unsigned node = leader == leaders.end() ? count++ : nodeOf[*leader];
    nodeOf[op] = node;
    if (leader == leaders.end()) {
      leaders.push_back(op);
      isOpen.push_back(true);
    }
  }
}

/// Whether `op` is better run with its users: nothing is gained by running it
/// early if it waits for no MMA, and registers are lost if it is a broadcast.
bool Grouping::maySink(Operation *op) const {
  if (!isSynchronous(op) || hasEffects(op) || makesHeldOperand(op) ||
      makesCarriedTile(op) || !isOpen[nodeOf.at(op)] || op->use_empty())
    return false;
  if (auto read = dyn_cast<pipe::ReadOp>(op)) {
    // A slot that is read late may hold up the next one of its channel.
    Operation *wait = read.getSlot().getDefiningOp();
    if (nodeOf.contains(wait) && !isPrefetched(wait))
      return false;
    // A few registers are a small price for reading while the MMA runs.
    constexpr unsigned fewRegisters = 4;
    if (tile::countRegisters(read.getType()) <= fewRegisters &&
        llvm::any_of(op->getUsers(), [&](Operation *user) {
          return llvm::any_of(ops, [&](Operation *other) {
            return nodeOf.at(other) == nodeOf.lookup_or(user, count) &&
                   sources.at(other).own.anyCommon(awaits);
          });
        }))
      return false;
  }
  auto registers = [](TypeRange types) {
    return llvm::sum_of(llvm::map_range(types, tile::countRegisters), 0U);
  };
  return !sources.at(op).own.anyCommon(awaits) ||
         registers(op->getResultTypes()) > registers(op->getOperandTypes());
}

void Grouping::sink() {
  for (Operation *op : llvm::reverse(ops)) {
    if (!maySink(op))
      continue;
    auto getNode = [&](Operation *user) {
      user = loop.getBody()->findAncestorOpInBlock(*user);
      return user->getAttr(pipe::kRoleAttr) == op->getAttr(pipe::kRoleAttr)
                 ? nodeOf.lookup_or(user, count)
                 : count;
    };
    unsigned node = getNode(*op->user_begin());
    if (node < count && isOpen[node] &&
        llvm::all_equal(llvm::map_range(op->getUsers(), getNode)))
      nodeOf[op] = node;
  }
}

/// A node that makes a second large tile beside one that is narrowed to an
/// MMA's operand would keep both for as long as the second waits for its users.
/// So it runs with those, and so does the narrowing.
void Grouping::sinkForks() {
  auto getNode = [&](Operation *op) {
    return nodeOf.lookup_or(
        op ? loop.getBody()->findAncestorOpInBlock(*op) : op, count);
  };
  for (Operation *op : ops) {
    if (!makesHeldOperand(op) || op->getNumOperands() != 1 ||
        !llvm::all_of(op->getUsers(),
                      llvm::IsaPred<pipe::MmaOp, pipe::AwaitOp>))
      continue;
    Value wide = op->getOperand(0);
    unsigned node = getNode(wide.getDefiningOp());
    if (node == count || !isOpen[node])
      continue;
    auto members = llvm::filter_to_vector(
        ops, [&](Operation *other) { return nodeOf[other] == node; });
    SetVector<unsigned> next;
    bool forks = false;
    for (Operation *member : members) {
      for (OpOperand &use : member->getUses()) {
        if (use.getOwner() == op || getNode(use.getOwner()) == node)
          continue;
        next.insert(getNode(use.getOwner()));
        forks |=
            use.get() != wide && tile::countRegisters(use.get().getType()) >=
                                     tile::countRegisters(wide.getType());
      }
    }
    if (!forks || next.size() != 1 || next[0] == count || !isOpen[next[0]] ||
        llvm::any_of(members, hasEffects) ||
        // The second tile's users may wait for this very MMA.
        llvm::any_of(ops, [&](Operation *other) {
          return nodeOf[other] == next[0] &&
                 (sources[other].own.test(nodeOf[op]) ||
                  other->getAttr(pipe::kRoleAttr) !=
                      op->getAttr(pipe::kRoleAttr));
        }))
      continue;
    for (Operation *other : ops)
      if (other != op && nodeOf[other] == nodeOf[op])
        members.push_back(other);
    members.push_back(op);
    for (Operation *member : members)
      nodeOf[member] = next[0];
    postponed.insert_range(op->getUsers());
  }
}

/// The model takes loads to be instant. The later the wait for one, the closer
/// that is to the truth, so it joins the first op to read the slot.
void Grouping::joinWaits() {
  for (Operation *wait : llvm::make_filter_range(ops, isPrefetched)) {
    SmallVector<Operation *> readers;
    for (Operation *user : wait->getUsers())
      if (!isa<pipe::ReleaseOp>(user))
        readers.push_back(loop.getBody()->findAncestorOpInBlock(*user));
    if (readers.empty() || wait->hasAttr(pipe::kStreamAttr))
      continue;
    Operation *first =
        *llvm::min_element(readers, std::mem_fn(&Operation::isBeforeInBlock));
    if ((isa<pipe::MmaOp>(first) && !postponed.contains(first)) ||
        (isOpen[nodeOf[first]] && llvm::all_of(readers, [&](Operation *reader) {
           return nodeOf[reader] == nodeOf[first];
         })))
      nodeOf[wait] = nodeOf[first];
  }
}

SmallVector<Node> Grouping::run() {
  findAnchors();
  findSources();
  merge();
  sink();
  sinkForks();
  joinWaits();
  SmallVector<Node> nodes(count);
  for (Operation *op : ops)
    nodes[nodeOf[op]].push_back(op);
  llvm::erase_if(nodes, std::mem_fn(&Node::empty));
  return nodes;
}

SmallVector<Node> gpuc::findNodes(scf::ForOp loop) {
  return Grouping(loop).run();
}
