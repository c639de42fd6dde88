//===- Transfers.cpp - Tiles through shared memory ------------------------===//

#include "Transfers.h"
#include "Ingredients.h"
#include "Rings.h"
#include "gpuc/Dialect/Tile/Pieces.h"
#include "gpuc/Dialect/Tile/Pins.h"
#include "gpuc/Dialect/Tile/RowIndices.h"
#include "gpuc/Target/Machine.h"
#include "gpuc/Target/SharedLayouts.h"

#include "gpuc/Dialect/Pipe/Copies.h"
#include "gpuc/Dialect/Tile/Lowering.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/SetOperations.h"

using namespace mlir;
using namespace gpuc;
using pipe::Stream;
using Doubts = TensorMaps::Doubts;

template <typename Op>
static Op inStream(std::optional<Stream> stream, Op op) {
  if (stream)
    pipe::setMark(op, pipe::kStreamAttr, llvm::to_underlying(*stream));
  return op;
}

/// Whether no threads have to stand by for a copy.
static bool isAllBoxes(const std::optional<BoxAccess> &boxes) {
  return boxes && !boxes->guard;
}

/// Emits a copy of `stream` in the one way that it can take, or in both.
static void emitCopy(ImplicitLocOpBuilder &b, Stream stream,
                     const std::optional<BoxAccess> &boxes,
                     function_ref<void()> byEngine,
                     function_ref<void()> byThreads) {
  if (!boxes)
    return byThreads();
  if (!boxes->guard)
    return byEngine();
  auto branch = inStream(
      stream, scf::IfOp::create(b, boxes->guard, /*withElseRegion=*/true));
  OpBuilder::InsertionGuard restore(b);
  b.setInsertionPoint(branch.thenYield());
  byEngine();
  b.setInsertionPoint(branch.elseYield());
  byThreads();
}

static pipe::RingType getRingType(Value tile) {
  return pipe::RingType::get(tile.getContext(),
                             cast<RankedTensorType>(tile.getType()));
}

/// Whether `access` gathers or scatters, which no engine does.
static bool movesRows(tile::AccessOpInterface access) {
  return !access.getIndexShape().empty();
}

/// The indices with which threads copy the part of `access` that starts at
/// `origin` and fills `ring`.
static SmallVector<Value> getIndices(ImplicitLocOpBuilder &b,
                                     tile::AccessOpInterface access,
                                     ArrayRef<int64_t> origin,
                                     pipe::RingType ring) {
  if (!movesRows(access))
    return addOffset(b, access.getIndices(), origin);
  return addOffset(b,
                   tile::repeatRowIndices(access, origin.front(),
                                          ring.getTile().getDimSize(0)),
                   origin.drop_front());
}

void Transfers::widenRows(Operation *copy, tile::AccessOpInterface access,
                          pipe::RingType ring) {
  int64_t width = chunkBytes * 8 / ring.getElementBits();
  if (!movesRows(access) || ring.getTile().getDimSize(1) % width != 0)
    return;
  std::optional<std::string> unmet = requirements.ensure(
      requirements.forVectors(access, width), /*mayRequire=*/true);
  if (!unmet)
    pipe::setMark(copy, pipe::kWidthAttr, width);
  else if (!launch.getFallback())
    tile::recordFallback(access, "each chunk of its rows is tested: " + *unmet +
                                     ", which is not certain");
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

Value Transfers::declareChannel(Location loc, Block *block, ValueRange rings) {
  auto channel =
      declare<pipe::ChannelOp>(loc, /*depth=*/1, rings, IntegerAttr());
  declaredBytes[block] += channel.getSlotBytes();
  return channel;
}

//===----------------------------------------------------------------------===//
// Into shared memory
//===----------------------------------------------------------------------===//

/// Whether `user`, of a tile in a slot, sees its bytes as another tile.
static bool isView(Operation *user) {
  return isa<tile::ReshapeOp, tile::SliceOp, tile::TransposeOp>(user);
}

static void collectUsers(Value tile, SetVector<Operation *> &users) {
  for (Operation *user : tile.getUsers()) {
    if (isView(user))
      collectUsers(user->getResult(0), users);
    else
      users.insert(user);
  }
}

/// Whether rows are aligned by their type, given only that the first one is.
static bool hasAlignedRows(MemRefType type) {
  return type.getRank() > 1 && type.getLayout().isIdentity() &&
         !type.isDynamicDim(type.getRank() - 1) &&
         type.getShape().back() * tile::getStorageBits(type) %
                 (chunkBytes * 8) ==
             0;
}

static int64_t getByteOffset(Value tile, ArrayRef<int64_t> origin) {
  return sharedByteOffset(*tile::getLayout(tile.getType()), origin,
                          tile::getStorageBits(tile.getType()));
}

void Transfers::findPieces(Value tile, int64_t offset, Member &member) {
  Operation *op = tile.getDefiningOp();
  if (auto load = dyn_cast<tile::AccessOpInterface>(op))
    member.pieces.push_back({load, offset});
  else if (isView(op))
    findPieces(op->getOperand(0), offset, member);
  else if (isa<tile::ConcatenateOp>(op))
    for (OpOperand &piece : op->getOpOperands())
      findPieces(piece.get(),
                 offset + getByteOffset(tile, tile::getPieceOrigin(piece)),
                 member);
}

SmallVector<Transfers::Group, 0> Transfers::findGroups() {
  SmallVector<Group, 0> groups;
  // The groups that more loads may join, by one of their users or by the first
  // ingredient of an operand.
  DenseMap<Operation *, SmallVector<size_t, 2>> open;
  DenseMap<Operation *, Operation *> firsts =
      gatherIngredients(launch, analysis);
  launch.walk([&](Operation *op) {
    if (!isa<tile::LoadOp, tile::GatherOp, tile::ConcatenateOp,
             tile::ConvertOp>(op) ||
        !tile::isInSlot(op->getResultTypes()[0]))
      return;
    Group group{{{op}}};
    collectUsers(op->getResult(0), group.users);
    group.users.remove_if(llvm::IsaPred<tile::ConcatenateOp>);
    if (group.users.empty())
      return;
    Member &member = group.members.front();
    findPieces(op->getResult(0), 0, member);
    bool isInvariant = !member.pieces.empty();
    for (auto &[load, offset, boxes] : member.pieces) {
      // A small side input must not cost a launch its TMA by being unaligned.
      bool isSideInput =
          tile::countBytes(load.getAccessType()) < tile::kMinStreamedBytes &&
          llvm::all_of(group.users, llvm::IsaPred<tile::ConvertOp>) &&
          !hasAlignedRows(load.getMemref().getType());
      if (!movesRows(load))
        boxes = maps.plan(load, getRingType(load->getResult(0)),
                          isSideInput ? Doubts::Avoid : Doubts::RequireOrGuard);
      if (group.stream != Stream::Fetch)
        group.stream = isAllBoxes(boxes) ? Stream::Load : Stream::Fetch;
      isInvariant &= analysis.isInvariant(load);
    }
    if (isInvariant) {
      Operation *first = firsts.lookup(op);
      Operation *key = first ? first : group.users.front();
      for (size_t index : open[key]) {
        Group &peers = groups[index];
        if (peers.stream == group.stream &&
            peers.members.front().op->getBlock() == op->getBlock() &&
            (first || (peers.users.size() == group.users.size() &&
                       llvm::set_is_subset(group.users, peers.users)))) {
          peers.users.insert_range(group.users);
          return peers.members.push_back(group.members.front());
        }
      }
      for (Operation *user : first ? ArrayRef(key) : group.users.getArrayRef())
        open[user].push_back(groups.size());
    }
    groups.push_back(std::move(group));
  });
  return groups;
}

void Transfers::fill(ImplicitLocOpBuilder &b, const Piece &piece, Stream stream,
                     Buffer buffer, Value channel) {
  tile::AccessOpInterface load = piece.load;
  pipe::RingType type = getRingType(load->getResult(0));
  b.setLoc(load.getLoc());
  auto byEngine = [&] {
    const BoxAccess &boxes = *piece.boxes;
    int64_t bytes =
        llvm::product_of(boxes.copy.box) * type.getElementBits() / 8;
    for (const TensorCopy::Piece &box : boxes.copy.pieces)
      inStream(stream,
               pipe::CopyInOp::create(
                   b, boxes.map, boxes.getCoordinates(b, box), buffer.ring,
                   buffer.slot, piece.offset + box.byteOffset, bytes, channel));
  };
  emitCopy(b, stream, piece.boxes, byEngine, [&] {
    Value ring = buffer.ring;
    if (ring.getType() != type)
      ring = declare<pipe::ViewOp>(b.getLoc(), type, ring, piece.offset);
    auto gather = dyn_cast<tile::GatherOp>(*load);
    Value padding =
        gather ? gather.getPadding() : cast<tile::LoadOp>(*load).getPadding();
    auto fetch = pipe::FetchOp::create(
        b, load.getMemref(),
        getIndices(b, load, Coordinates(type.getTile().getRank()), type),
        padding, ring, buffer.slot);
    widenRows(inStream(stream, fetch), load, type);
  });
}

void Transfers::bind(Value tile, Buffer buffer) {
  buffers[tile] = buffer;
  for (Operation *user : llvm::make_filter_range(tile.getUsers(), isView)) {
    auto slice = dyn_cast<tile::SliceOp>(user);
    bind(user->getResult(0),
         {declare<pipe::ViewOp>(
              user->getLoc(), getRingType(user->getResult(0)), buffer.ring,
              slice ? getByteOffset(tile, slice.getStaticOffsets()) : 0),
          buffer.slot});
  }
}

/// Of several pins on one channel, the deepest counts.
static void applyDepthPin(Operation *load, pipe::ChannelOp channel) {
  if (std::optional<unsigned> depth = pipe::getMark(load, tile::kDepthAttr)) {
    channel.resize(std::max(*depth, channel.getDepth()));
    channel->setAttr(kPinnedAttr, UnitAttr::get(load->getContext()));
  }
}

void Transfers::convert(const Group &group) {
  Operation *last = group.members.back().op;
  auto rings = llvm::map_to_vector(group.members, [&](const Member &member) {
    return declareRing(member.op->getLoc(),
                       getRingType(member.op->getResult(0)));
  });
  Value channel = declareChannel(last->getLoc(), last->getBlock(), rings);
  for (const Member &member : group.members)
    for (const Piece &piece : member.pieces)
      applyDepthPin(piece.load, channel.getDefiningOp<pipe::ChannelOp>());

  ImplicitLocOpBuilder b(last->getLoc(), last);
  Value slot = inStream(group.stream, pipe::AcquireOp::create(b, channel));
  for (auto [member, ring] : llvm::zip(group.members, rings)) {
    b.setLoc(member.op->getLoc());
    if (member.pieces.empty())
      pipe::WriteOp::create(b, member.op->getOperand(0), ring, slot);
    for (const Piece &piece : member.pieces)
      fill(b, piece, *group.stream, {ring, slot}, channel);
  }
  inStream(group.stream, pipe::CommitOp::create(b, channel, slot));

  auto users = llvm::map_to_vector(group.users, [&](Operation *user) {
    return last->getBlock()->findAncestorOpInBlock(*user);
  });
  llvm::sort(users,
             [](Operation *x, Operation *y) { return x->isBeforeInBlock(y); });
  // Every store starts in the consumer, so waiting at once puts them behind.
  auto load = dyn_cast<tile::AccessOpInterface>(last);
  if (!load || !analysis.precedesWrite(load))
    b.setInsertionPoint(users.front());
  else
    last->getParentOp()->setAttr(pipe::kInOrderAttr, b.getUnitAttr());
  std::optional<Stream> reader;
  if (machine.tensorMemoryColumns > 0 && isa<tile::MmaOp>(group.users.front()))
    reader = Stream::Mma;
  slot = inStream(reader, pipe::WaitOp::create(b, channel));
  b.setInsertionPointAfter(users.back());
  inStream(reader, pipe::ReleaseOp::create(b, channel, slot));
  for (auto [member, ring] : llvm::zip(group.members, rings))
    bind(member.op->getResult(0), {ring, slot});
}

void gpuc::separateReaders(tile::LaunchOp launch) {
  launch.walk([](tile::LoadOp load) {
    auto isRead = [](OpOperand &use) {
      return isa<tile::ConvertOp>(use.getOwner());
    };
    if (tile::isInSharedMemory(load.getType()) &&
        llvm::any_of(load->getUses(), isRead) &&
        !llvm::all_of(load->getUses(), isRead))
      load->replaceUsesWithIf(OpBuilder(load).clone(*load)->getResults(),
                              isRead);
  });
}

void Transfers::convertSharedTiles() {
  for (const Group &group : findGroups())
    convert(group);
}

//===----------------------------------------------------------------------===//
// Out of it
//===----------------------------------------------------------------------===//

void Transfers::send(tile::AccessOpInterface write, const StoreParts &staging,
                     const std::optional<BoxAccess> &boxes) {
  ImplicitLocOpBuilder b(write.getLoc(), write);
  auto atomic = dyn_cast<tile::AtomicOp>(*write);
  Value tile = write->getOperand(0);
  tile::AtomicKindAttr reduction = atomic ? atomic.getKindAttr() : nullptr;
  Stream stream = isAllBoxes(boxes) ? Stream::Store : Stream::Flush;
  Value ring = declareRing(b.getLoc(), staging.ring);
  Value channel = declareChannel(b.getLoc(), write->getBlock(), ring);
  bool followsRead = analysis.followsRead(write);
  if (followsRead)
    write->getParentOp()->setAttr(pipe::kInOrderAttr, b.getUnitAttr());

  for (const StoreParts::Part &part : staging.parts) {
    Value slot = pipe::AcquireOp::create(b, channel);
    Value value = pipe::PickOp::create(
        b, tile::withLayout(staging.ring.getTile(), part.slice.layout), tile,
        llvm::to_vector_of<int32_t>(part.slice.registers));
    pipe::WriteOp::create(b, value, ring, slot);
    pipe::CommitOp::create(b, channel, slot);

    slot = inStream(stream, pipe::WaitOp::create(b, channel));
    auto byEngine = [&] {
      for (const TensorCopy::Piece &piece : boxes->copy.pieces) {
        auto copy =
            inStream(stream, pipe::CopyOutOp::create(
                                 b, boxes->map,
                                 boxes->getCoordinates(b, piece, part.offset),
                                 ring, slot, piece.byteOffset, reduction));
        if (std::exchange(followsRead, false))
          copy->setAttr(pipe::kAfterReadsAttr, b.getUnitAttr());
      }
      // In a loop, the next trip may write the same elements.
      bool mustLand =
          &part == &staging.parts.back() && analysis.precedesWrite(write);
      inStream(stream, pipe::AwaitCopiesOp::create(b, mustLand));
    };
    emitCopy(b, stream, boxes, byEngine, [&] {
      auto flush = inStream(
          stream,
          pipe::FlushOp::create(b, write.getMemref(),
                                getIndices(b, write, part.offset, staging.ring),
                                ring, slot));
      widenRows(flush, write, staging.ring);
      if (reduction)
        flush->setAttr(pipe::kReductionAttr, reduction);
    });
    inStream(stream, pipe::ReleaseOp::create(b, channel, slot));
  }
}

LogicalResult Transfers::stream(ArrayRef<tile::AccessOpInterface> writes,
                                int64_t sharedBytes) {
  SmallVector<StoreParts, 1> stagings;
  SmallPtrSet<Block *, 4> around;
  for (tile::AccessOpInterface write : writes) {
    std::optional<unsigned> axis = tile::getContiguousAxis(write);
    std::optional<StoreParts> staging =
        axis ? cutStore(cast<RankedTensorType>(write.getAccessType()), *axis)
             : std::nullopt;
    if (!staging || (movesRows(write) &&
                     !tile::canCopyRows(staging->ring.getLayout(),
                                        staging->ring.getElementBits()))) {
      if (!launch.getFallback())
        tile::recordFallback(
            write,
            "the tile is stored from registers, and not by TMA: it is padded, "
            "or its rows are not multiples of 16 contiguous bytes");
      return failure();
    }
    sharedBytes -=
        staging->ring.getSlotBytes() + 2 * pipe::ChannelOp::kBarrierBytes;
    stagings.push_back(std::move(*staging));
    for (Operation *op = write; op != launch; op = op->getParentOp())
      if (around.insert(op->getBlock()).second)
        sharedBytes -= declaredBytes.lookup(op->getBlock());
  }
  if (sharedBytes < 0)
    return failure();

  // The copy engine and threads are not ordered, nor atomic, with each other.
  // So writes that may meet all go one way.
  SmallVector<std::optional<BoxAccess>, 1> plans;
  for (auto [write, staging] : llvm::zip(writes, stagings)) {
    bool mayMeet = isa<tile::AtomicOp>(write) || analysis.precedesWrite(write);
    plans.push_back(
        movesRows(write)
            ? std::nullopt
            : maps.plan(write, staging.ring,
                        mayMeet ? Doubts::Require : Doubts::RequireOrGuard));
    if (!plans.back()) {
      plans.assign(writes.size(), std::nullopt);
      break;
    }
  }
  for (auto [write, staging, boxes] : llvm::zip(writes, stagings, plans))
    send(write, staging, boxes);
  return success();
}
