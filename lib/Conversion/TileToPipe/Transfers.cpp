//===- Transfers.cpp - Tiles through shared memory ------------------------===//

#include "Transfers.h"

#include "Staging.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/SetOperations.h"

using namespace mlir;
using namespace gpuc;
using pipe::Stream;

template <typename Op>
static Op inStream(std::optional<Stream> stream, Op op) {
  if (stream)
    pipe::setMark(op, pipe::kStreamAttr, llvm::to_underlying(*stream));
  return op;
}

static pipe::RingType getRingType(Value tile) {
  return pipe::RingType::get(tile.getContext(),
                             cast<RankedTensorType>(tile.getType()));
}

template <typename Op, typename... Args>
Op Transfers::declare(Location loc, Args &&...args) {
  auto b = OpBuilder::atBlockBegin(launch.getBody());
  if (lastDeclaration)
    b.setInsertionPointAfter(lastDeclaration);
  auto op = Op::create(b, loc, std::forward<Args>(args)...);
  lastDeclaration = op;
  return op;
}

Value Transfers::declareRing(Location loc, pipe::RingType type) {
  return declare<pipe::RingOp>(loc, type, /*depth=*/1, IntegerAttr());
}

Value Transfers::declareChannel(Location loc, ValueRange rings) {
  auto channel =
      declare<pipe::ChannelOp>(loc, /*depth=*/1, rings, IntegerAttr());
  declaredBytes += channel.getSlotBytes();
  return channel;
}

//===----------------------------------------------------------------------===//
// Into shared memory
//===----------------------------------------------------------------------===//

static void collectUsers(Value tile, SetVector<Operation *> &users) {
  for (Operation *user : tile.getUsers()) {
    if (auto transpose = dyn_cast<tile::TransposeOp>(user))
      collectUsers(transpose, users);
    else
      users.insert(user);
  }
}

SmallVector<Transfers::Group, 0> Transfers::findGroups() {
  SmallVector<Group, 0> groups;
  // The groups that more loads may join, by one of their users.
  DenseMap<Operation *, SmallVector<size_t, 2>> open;
  launch.walk([&](Operation *op) {
    if (!isa<tile::LoadOp, tile::ConvertOp>(op) ||
        !tile::isInSharedMemory(op->getResultTypes()[0]))
      return;
    Group group{{{op}}};
    collectUsers(op->getResult(0), group.users);
    if (group.users.empty())
      return;
    auto load = dyn_cast<tile::LoadOp>(op);
    if (load) {
      group.members.front().boxes = maps.plan(load, getRingType(load));
      group.stream = group.members.front().boxes ? Stream::Load : Stream::Fetch;
    }
    if (load && analysis.isInvariant(load)) {
      for (size_t index : open[group.users.front()]) {
        Group &peers = groups[index];
        if (peers.stream == group.stream &&
            peers.members.front().op->getBlock() == op->getBlock() &&
            peers.users.size() == group.users.size() &&
            llvm::set_is_subset(group.users, peers.users))
          return peers.members.push_back(group.members.front());
      }
      for (Operation *user : group.users)
        open[user].push_back(groups.size());
    }
    groups.push_back(std::move(group));
  });
  return groups;
}

void Transfers::fill(ImplicitLocOpBuilder &b, const Member &member,
                     Buffer buffer, Value channel) {
  auto load = dyn_cast<tile::LoadOp>(member.op);
  if (!load) {
    pipe::WriteOp::create(b, member.op->getOperand(0), buffer.ring,
                          buffer.slot);
    return;
  }
  if (!member.boxes) {
    inStream(Stream::Fetch, pipe::FetchOp::create(
                                b, load.getMemref(), load.getIndices(),
                                load.getPadding(), buffer.ring, buffer.slot));
    return;
  }
  const BoxAccess &boxes = *member.boxes;
  int64_t bytes = getRingType(load).getTileBytes() / boxes.copy.pieces.size();
  for (const TensorCopy::Piece &piece : boxes.copy.pieces)
    inStream(Stream::Load,
             pipe::CopyInOp::create(
                 b, boxes.map,
                 boxes.getCoordinates(b, load.getIndices(), piece), buffer.ring,
                 buffer.slot, piece.byteOffset, bytes, channel));
}

void Transfers::bind(Value tile, Buffer buffer) {
  buffers[tile] = buffer;
  for (Operation *user : tile.getUsers())
    if (auto transpose = dyn_cast<tile::TransposeOp>(user))
      bind(transpose, {declare<pipe::ViewOp>(
                           user->getLoc(), getRingType(transpose), buffer.ring),
                       buffer.slot});
}

void Transfers::convert(const Group &group) {
  Operation *last = group.members.back().op;
  auto rings = llvm::map_to_vector(group.members, [&](const Member &member) {
    return declareRing(member.op->getLoc(),
                       getRingType(member.op->getResult(0)));
  });
  Value channel = declareChannel(last->getLoc(), rings);

  ImplicitLocOpBuilder b(last->getLoc(), last);
  Value slot = inStream(group.stream, pipe::AcquireOp::create(b, channel));
  for (auto [member, ring] : llvm::zip(group.members, rings)) {
    b.setLoc(member.op->getLoc());
    fill(b, member, {ring, slot}, channel);
  }
  inStream(group.stream, pipe::CommitOp::create(b, channel, slot));

  auto users = llvm::map_to_vector(group.users, [&](Operation *user) {
    return last->getBlock()->findAncestorOpInBlock(*user);
  });
  llvm::sort(users,
             [](Operation *x, Operation *y) { return x->isBeforeInBlock(y); });
  // Every store starts in the consumer, so waiting at once puts them behind.
  auto load = dyn_cast<tile::LoadOp>(last);
  if (!load || !analysis.precedesWrite(load))
    b.setInsertionPoint(users.front());
  else
    last->getParentOp()->setAttr(pipe::kInOrderAttr, b.getUnitAttr());
  slot = pipe::WaitOp::create(b, channel);
  b.setInsertionPointAfter(users.back());
  pipe::ReleaseOp::create(b, channel, slot);
  for (auto [member, ring] : llvm::zip(group.members, rings))
    bind(member.op->getResult(0), {ring, slot});
}

void Transfers::convertSharedTiles() {
  for (const Group &group : findGroups())
    convert(group);
}

//===----------------------------------------------------------------------===//
// Out of it
//===----------------------------------------------------------------------===//

/// The indices of the part of a tile at `offset`.
static SmallVector<Value> addOffset(ImplicitLocOpBuilder &b, ValueRange indices,
                                    ArrayRef<int64_t> offset) {
  SmallVector<Value> result(indices);
  for (auto [index, distance] :
       llvm::zip(MutableArrayRef(result).take_back(offset.size()), offset))
    index = b.createOrFold<arith::AddIOp>(
        index, arith::ConstantIndexOp::create(b, distance));
  return result;
}

LogicalResult Transfers::stream(tile::StoreOp store, int64_t sharedBytes) {
  std::optional<unsigned> axis = tile::getContiguousAxis(store);
  std::optional<Staging> staging =
      axis ? planStaging(cast<RankedTensorType>(store.getAccessType()), *axis)
           : std::nullopt;
  if (!staging || declaredBytes + staging->ring.getSlotBytes() +
                          2 * pipe::ChannelOp::kBarrierBytes >
                      sharedBytes)
    return failure();

  ImplicitLocOpBuilder b(store.getLoc(), store);
  std::optional<BoxAccess> boxes = maps.plan(store, staging->ring);
  Stream stream = boxes ? Stream::Store : Stream::Flush;
  Value ring = declareRing(b.getLoc(), staging->ring);
  Value channel = declareChannel(b.getLoc(), ring);
  if (analysis.followsRead(store))
    store->getParentOp()->setAttr(pipe::kInOrderAttr, b.getUnitAttr());

  for (const Staging::Part &part : staging->parts) {
    Value slot = pipe::AcquireOp::create(b, channel);
    Value value = pipe::PickOp::create(
        b, tile::withLayout(staging->ring.getTile(), part.slice.layout),
        store.getValue(), llvm::to_vector_of<int32_t>(part.slice.registers));
    pipe::WriteOp::create(b, value, ring, slot);
    pipe::CommitOp::create(b, channel, slot);

    slot = inStream(stream, pipe::WaitOp::create(b, channel));
    if (boxes) {
      for (const TensorCopy::Piece &piece : boxes->copy.pieces)
        inStream(stream, pipe::CopyOutOp::create(
                             b, boxes->map,
                             boxes->getCoordinates(b, store.getIndices(), piece,
                                                   part.offset),
                             ring, slot, piece.byteOffset));
      // In a loop, the next trip may write the same elements.
      bool mustLand =
          &part == &staging->parts.back() && analysis.precedesWrite(store);
      inStream(stream, pipe::AwaitCopiesOp::create(b, mustLand));
    } else {
      inStream(stream,
               pipe::FlushOp::create(
                   b, store.getMemref(),
                   addOffset(b, store.getIndices(), part.offset), ring, slot));
    }
    inStream(stream, pipe::ReleaseOp::create(b, channel, slot));
  }
  return success();
}
