//===- PartialReads.cpp - Epilogues, one part at a time -------------------===//

#include "PartialReads.h"
#include "Nodes.h"
#include "Staging.h"
#include "gpuc/Dialect/Pipe/Pipe.h"

#include "gpuc/Dialect/Tile/LaunchAnalysis.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Layout/Distribution.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

#include <map>

using namespace mlir;
using namespace gpuc;

/// Up to here it is better to read at once, and give the slot back early.
static constexpr unsigned mostWholeRegisters = 128;

/// Whether `op` can be repeated for each part of its result.
static bool isDivisible(Operation *op) {
  if (op->getNumResults() != 1 || !tile::isTile(op->getResultTypes().front()))
    return false;
  if (auto broadcast = dyn_cast<tile::BroadcastOp>(op))
    return *tile::getLayout(broadcast.getSource().getType()) ==
           dropAxes(*tile::getLayout(broadcast.getType()),
                    llvm::to_vector_of<unsigned>(broadcast.getDims()));
  return isa<pipe::ReadOp>(op) ||
         (isa<tile::LoadOp>(op) && op->hasAttr(pipe::kInvariantAttr)) ||
         (op->hasTrait<OpTrait::Elementwise>() && isMemoryEffectFree(op));
}

namespace {
/// The ops that serve only to make a stored tile, last first.
struct Tree {
  explicit Tree(ArrayRef<Operation *> picks);

  SmallVector<Operation *> ops;
  SmallPtrSet<Operation *, 16> members;
  /// Of what they bring from memory.
  unsigned registers = 0;
  bool readsTensorMemory = false;
};

/// Makes one part of each tile of a tree.
class PartMaker {
public:
  PartMaker(const Tree &tree, pipe::PickOp pick)
      : tree(tree), b(pick.getLoc(), pick->getPrevNode()) {}

  /// The window of `whole` that has `shape` and starts at `origin`.
  Value make(Value whole, ArrayRef<int64_t> origin, ArrayRef<int64_t> shape);

private:
  Value remake(Operation *op, ArrayRef<int64_t> origin, RankedTensorType type);

  const Tree &tree;
  /// Before the acquire, so that the part is ready by the time its slot is.
  ImplicitLocOpBuilder b;
  std::map<std::tuple<void *, Coordinates, Coordinates>, Value> parts;
};
} // namespace

Tree::Tree(ArrayRef<Operation *> picks) : members(picks.begin(), picks.end()) {
  // Holding a slot across an MMA could take memory that the MMA needs.
  bool mayHold = true;
  for (Operation *op = picks.front()->getPrevNode(); op;
       op = op->getPrevNode()) {
    mayHold &= !tile::containsOp<pipe::AccumulateOp>(op);
    if (!isDivisible(op) || (!mayHold && isa<pipe::ReadOp>(op)) ||
        op->use_empty() || !llvm::all_of(op->getUsers(), [&](Operation *user) {
          return members.contains(user);
        }))
      continue;
    members.insert(op);
    ops.push_back(op);
    if (isa<pipe::ReadOp, tile::LoadOp>(op))
      registers += tile::countRegisters(op->getResultTypes().front());
    if (auto read = dyn_cast<pipe::ReadOp>(op))
      readsTensorMemory |= read.getRing().getType().isInTensorMemory();
  }
}

Value PartMaker::remake(Operation *op, ArrayRef<int64_t> origin,
                        RankedTensorType type) {
  IRMapping operands;
  if (auto broadcast = dyn_cast<tile::BroadcastOp>(op)) {
    Coordinates start, shape;
    for (auto [axis, offset] : llvm::enumerate(origin)) {
      if (!llvm::is_contained(broadcast.getDims(), axis)) {
        start.push_back(offset);
        shape.push_back(type.getDimSize(axis));
      }
    }
    operands.map(broadcast.getSource(),
                 make(broadcast.getSource(), start, shape));
  } else {
    for (Value operand : op->getOperands())
      if (tile::isTile(operand.getType()))
        operands.map(operand, make(operand, origin, type.getShape()));
  }

  SmallVector<Value> indices;
  if (auto load = dyn_cast<tile::LoadOp>(op))
    indices = addOffset(b, load.getIndices(), origin);
  Operation *copy = b.clone(*op, operands);
  copy->getResult(0).setType(type);
  if (auto load = dyn_cast<tile::LoadOp>(copy)) {
    load.getIndicesMutable().assign(indices);
    if (std::optional<int64_t> width = pipe::getMark(load, pipe::kWidthAttr))
      pipe::setMark(
          load, pipe::kWidthAttr,
          std::min(*width, tile::getRunLength(*tile::getLayout(type),
                                              *tile::getContiguousAxis(load))));
  }
  return copy->getResult(0);
}

Value PartMaker::make(Value whole, ArrayRef<int64_t> origin,
                      ArrayRef<int64_t> shape) {
  Value &part = parts[{whole.getAsOpaquePointer(), Coordinates(origin),
                       Coordinates(shape)}];
  if (part)
    return part;
  RegisterSlice slice =
      *sliceRegisters(*tile::getLayout(whole.getType()), origin, shape);
  RankedTensorType type = tile::withLayout(
      RankedTensorType::get(shape, getElementTypeOrSelf(whole)), slice.layout);
  Operation *op = whole.getDefiningOp();
  if (tree.members.contains(op)) {
    auto read = dyn_cast<pipe::ReadOp>(op);
    if (!read)
      return part = remake(op, origin, type);
    Operation *again = b.clone(*read);
    for (Operation *user : read.getSlot().getUsers())
      if (isa<pipe::ReleaseOp>(user) && user->isBeforeInBlock(again))
        user->moveAfter(again);
    whole = again->getResult(0);
  }
  return part = pipe::PickOp::create(
             b, type, whole, llvm::to_vector_of<int32_t>(slice.registers));
}

static void cut(ArrayRef<Operation *> picks) {
  Tree tree(picks);
  if (!tree.readsTensorMemory || tree.registers <= mostWholeRegisters)
    return;
  for (Operation *op : picks) {
    auto pick = cast<pipe::PickOp>(op);
    Coordinates origin =
        tile::getLayout(pick.getSource().getType())
            ->contribution(Input::Register, pick.getRegisters().front());
    pick.replaceAllUsesWith(
        PartMaker(tree, pick)
            .make(pick.getSource(), origin, pick.getType().getShape()));
  }
  for (Operation *op : llvm::concat<Operation *const>(picks, tree.ops))
    op->erase();
}

void gpuc::readInParts(tile::LaunchOp launch) {
  llvm::MapVector<Value, SmallVector<Operation *>> stores;
  launch.walk(
      [&](pipe::PickOp pick) { stores[pick.getSource()].push_back(pick); });
  for (auto &[tile, picks] : stores) {
    Block *block = tile.getParentBlock();
    // A loop that is pipelined reads each slot in one step.
    bool keepsOrder = llvm::any_of(*block, [](Operation &op) {
      return isSharedControlFlow(&op) && !isFree(&op);
    });
    if (keepsOrder && picks.size() > 1 &&
        llvm::all_of(
            picks, [&](Operation *pick) { return pick->getBlock() == block; }))
      cut(picks);
  }
}
