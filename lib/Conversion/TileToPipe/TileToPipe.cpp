//===- TileToPipe.cpp - Make it asynchronous ------------------------------===//
//
// A tile in shared memory becomes a slot: it is acquired, filled and committed
// where the tile was defined, waited for before the first use and released
// after the last. Loads with the same users share a channel. An MMA becomes its
// issue and an await.
//
//===----------------------------------------------------------------------===//

#include "MemoryOrder.h"
#include "Staging.h"
#include "TensorMaps.h"
#include "gpuc/Conversion/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Iterators.h"
#include "llvm/ADT/SetOperations.h"
#include "llvm/ADT/TypeSwitch.h"

namespace gpuc {
#define GEN_PASS_DEF_CONVERTTILETOPIPE
#include "gpuc/Conversion/Passes.h.inc"
} // namespace gpuc

using namespace mlir;
using namespace gpuc;
using pipe::Stream;

namespace {

class LaunchConversion {
public:
  explicit LaunchConversion(tile::LaunchOp launch)
      : launch(launch), order(launch), facts(launch), maps(launch, facts) {}

  LogicalResult run();

private:
  /// Tiles in shared memory that travel through one channel.
  struct Group {
    SmallVector<Operation *> definitions;
    /// Through any transpositions.
    SetVector<Operation *> users;
  };

  struct Buffer {
    Value ring, slot;
  };

  SmallVector<Group> findGroups();
  LogicalResult convertGroup(const Group &group);
  LogicalResult emitCopyIn(ImplicitLocOpBuilder &b, tile::LoadOp load,
                           Buffer buffer, Value channel);
  LogicalResult convertStore(tile::StoreOp store);
  void orderLoadsAfter(ImplicitLocOpBuilder &b);
  void convertMma(tile::MmaOp mma);
  void convertTranspose(tile::TransposeOp transpose);
  LogicalResult convert(Operation *op);

  /// Declarations go to the top of the launch, in the order they are made.
  template <typename Op, typename... Args>
  Op declare(Location loc, Args &&...args) {
    OpBuilder b(firstOp);
    return Op::create(b, loc, std::forward<Args>(args)...);
  }
  Value declareRing(Location loc, pipe::RingType type) {
    return declare<pipe::RingOp>(loc, type, /*depth=*/1, IntegerAttr());
  }
  Value declareChannel(Location loc, ValueRange rings) {
    return declare<pipe::ChannelOp>(loc, /*depth=*/1, rings, IntegerAttr());
  }

  tile::LaunchOp launch;
  MemoryOrder order;
  IndexFacts facts;
  TensorMaps maps;
  Operation *firstOp = nullptr;
  DenseMap<Value, Buffer> buffers;
};

} // namespace

template <typename Op>
static Op inStream(Stream stream, Op op) {
  pipe::setMark(op, pipe::kStreamAttr, llvm::to_underlying(stream));
  return op;
}

static pipe::RingType getRingType(Value tile) {
  return pipe::RingType::get(tile.getContext(),
                             cast<RankedTensorType>(tile.getType()));
}

//===----------------------------------------------------------------------===//
// Tiles in shared memory
//===----------------------------------------------------------------------===//

static void collectUsers(Value tile, SetVector<Operation *> &users) {
  for (Operation *user : tile.getUsers()) {
    if (auto transpose = dyn_cast<tile::TransposeOp>(user))
      collectUsers(transpose, users);
    else
      users.insert(user);
  }
}

SmallVector<LaunchConversion::Group> LaunchConversion::findGroups() {
  auto isMovable = [&](Operation *op) {
    return isa<tile::LoadOp>(op) && !order.loadsBeforeStores.contains(op);
  };
  SmallVector<Group> groups;
  launch.walk([&](Operation *op) {
    if (!isa<tile::LoadOp, tile::ConvertOp>(op) ||
        !tile::isInSharedMemory(op->getResultTypes()[0]))
      return;
    SetVector<Operation *> users;
    collectUsers(op->getResult(0), users);
    if (users.empty())
      return;
    auto *peers = llvm::find_if(groups, [&](const Group &group) {
      Operation *peer = group.definitions.front();
      return isMovable(op) && isMovable(peer) &&
             op->getBlock() == peer->getBlock() &&
             group.users.size() == users.size() &&
             llvm::set_is_subset(users, group.users);
    });
    if (peers != groups.end())
      peers->definitions.push_back(op);
    else
      groups.push_back({{op}, std::move(users)});
  });
  return groups;
}

LogicalResult LaunchConversion::emitCopyIn(ImplicitLocOpBuilder &b,
                                           tile::LoadOp load, Buffer buffer,
                                           Value channel) {
  pipe::RingType ring = getRingType(load);
  FailureOr<BoxAccess> access =
      maps.getAccess(b, TensorMaps::Direction::Load, load.getMemref(),
                     load.getIndices(), ring);
  if (failed(access))
    return failure();
  int64_t bytes = ring.getTileBytes() / access->copy.pieces.size();
  for (const TensorCopy::Piece &piece : access->copy.pieces)
    inStream(Stream::Load,
             pipe::CopyInOp::create(
                 b, access->map, access->getCoordinates(b, piece), buffer.ring,
                 buffer.slot, piece.byteOffset, bytes, channel));
  return success();
}

LogicalResult LaunchConversion::convertGroup(const Group &group) {
  Operation *last = group.definitions.back();
  auto rings = llvm::map_to_vector(group.definitions, [&](Operation *op) {
    return declareRing(op->getLoc(), getRingType(op->getResult(0)));
  });
  Value channel = declareChannel(last->getLoc(), rings);

  ImplicitLocOpBuilder b(last->getLoc(), last);
  auto acquire = pipe::AcquireOp::create(b, channel);
  for (auto [op, ring] : llvm::zip(group.definitions, rings)) {
    b.setLoc(op->getLoc());
    if (auto convert = dyn_cast<tile::ConvertOp>(op))
      pipe::WriteOp::create(b, convert.getSource(), ring, acquire);
    else if (failed(emitCopyIn(b, cast<tile::LoadOp>(op), {ring, acquire},
                               channel)))
      return failure();
  }
  auto commit = pipe::CommitOp::create(b, channel, acquire);
  if (isa<tile::LoadOp>(last)) {
    inStream(Stream::Load, acquire);
    inStream(Stream::Load, commit);
  }

  auto users = llvm::map_to_vector(group.users, [&](Operation *user) {
    return last->getBlock()->findAncestorOpInBlock(*user);
  });
  llvm::sort(users,
             [](Operation *x, Operation *y) { return x->isBeforeInBlock(y); });
  // Stores are started by the consumer, so waiting at once puts them behind.
  if (!order.loadsBeforeStores.contains(last))
    b.setInsertionPoint(users.front());
  Value slot = pipe::WaitOp::create(b, channel);
  b.setInsertionPointAfter(users.back());
  pipe::ReleaseOp::create(b, channel, slot);
  for (auto [op, ring] : llvm::zip(group.definitions, rings))
    buffers[op->getResult(0)] = {ring, slot};
  return success();
}

void LaunchConversion::convertTranspose(tile::TransposeOp transpose) {
  if (tile::isInSharedMemory(transpose.getType())) {
    if (auto [ring, slot] = buffers.lookup(transpose.getSource()); ring)
      buffers[transpose] = {declare<pipe::ViewOp>(transpose.getLoc(),
                                                  getRingType(transpose), ring),
                            slot};
    return;
  }
  ImplicitLocOpBuilder b(transpose.getLoc(), transpose);
  int32_t registers =
      tile::getLayout(transpose.getType())->size(Input::Register);
  transpose.replaceAllUsesWith(
      pipe::PickOp::create(b, transpose.getType(), transpose.getSource(),
                           llvm::to_vector(llvm::seq(registers)))
          .getResult());
}

//===----------------------------------------------------------------------===//
// Stores
//===----------------------------------------------------------------------===//

/// Holds back the loads that follow until the store stream has come this far.
void LaunchConversion::orderLoadsAfter(ImplicitLocOpBuilder &b) {
  Value channel = declareChannel(b.getLoc(), {});
  Value produced = inStream(Stream::Store, pipe::AcquireOp::create(b, channel));
  inStream(Stream::Store, pipe::CommitOp::create(b, channel, produced));
  Value consumed = inStream(Stream::Load, pipe::WaitOp::create(b, channel));
  inStream(Stream::Load, pipe::ReleaseOp::create(b, channel, consumed));
}

LogicalResult LaunchConversion::convertStore(tile::StoreOp store) {
  auto type = cast<RankedTensorType>(store.getAccessType());
  MemRefType memref = store.getMemref().getType();
  std::optional<Staging> staging =
      planStaging(type, *tile::getContiguousDim(memref) -
                            (memref.getRank() - type.getRank()));
  if (!staging)
    return emitError(store.getLoc())
           << "storing " << Type(type.dropEncoding())
           << " is not supported yet; its rows must be a multiple of 16 bytes";

  ImplicitLocOpBuilder b(store.getLoc(), store);
  FailureOr<BoxAccess> access =
      maps.getAccess(b, TensorMaps::Direction::Store, store.getMemref(),
                     store.getIndices(), staging->ring);
  if (failed(access))
    return failure();
  Value ring = declareRing(b.getLoc(), staging->ring);
  Value channel = declareChannel(b.getLoc(), ring);
  bool isRead = order.storesBeforeLoads.contains(store);
  bool mustLand = isRead || order.storesBeforeStores.contains(store);

  for (const Staging::Part &part : staging->parts) {
    Value slot = pipe::AcquireOp::create(b, channel);
    Value value = pipe::PickOp::create(
        b, tile::withLayout(staging->ring.getTile(), part.slice.layout),
        store.getValue(), llvm::to_vector_of<int32_t>(part.slice.registers));
    pipe::WriteOp::create(b, value, ring, slot);
    pipe::CommitOp::create(b, channel, slot);

    slot = inStream(Stream::Store, pipe::WaitOp::create(b, channel));
    for (const TensorCopy::Piece &piece : access->copy.pieces)
      inStream(Stream::Store, pipe::CopyOutOp::create(
                                  b, access->map,
                                  access->getCoordinates(b, piece, part.offset),
                                  ring, slot, piece.byteOffset));
    inStream(Stream::Store,
             pipe::AwaitCopiesOp::create(
                 b, mustLand && &part == &staging->parts.back()));
    inStream(Stream::Store, pipe::ReleaseOp::create(b, channel, slot));
  }

  if (isRead)
    orderLoadsAfter(b);
  if (order.orderedStores.contains(store) &&
      isa<scf::ForOp>(store->getParentOp()))
    store->getParentOp()->setAttr(pipe::kInOrderAttr, b.getUnitAttr());
  return success();
}

//===----------------------------------------------------------------------===//
// MMAs
//===----------------------------------------------------------------------===//

/// Whether the one use of `value` is as the accumulator of an MMA in `block`.
static bool onlyAccumulates(Value value, Block *block) {
  if (!value.hasOneUse() || value.user_begin()->getBlock() != block)
    return false;
  // The accumulator is the only operand of either MMA that is in registers.
  return isa<tile::MmaOp, pipe::MmaOp>(*value.user_begin());
}

/// The result of the enclosing loop that `value` is yielded as, if the next
/// iteration does nothing but accumulate into it.
static OpResult getAccumulatedResult(Value value, Operation *parent) {
  auto loop = dyn_cast<scf::ForOp>(parent);
  if (!loop || !value.hasOneUse() ||
      *value.user_begin() != loop.getBody()->getTerminator())
    return {};
  unsigned index = value.use_begin()->getOperandNumber();
  return onlyAccumulates(loop.getRegionIterArg(index), loop.getBody())
             ? loop->getOpResult(index)
             : OpResult();
}

void LaunchConversion::convertMma(tile::MmaOp mma) {
  // The tensor core keeps the order of MMAs on one accumulator, so that a chain
  // of them is read only at its end.
  OpResult carried = getAccumulatedResult(mma, mma->getParentOp());
  bool isChained = carried || onlyAccumulates(mma, mma->getBlock());

  ImplicitLocOpBuilder b(mma.getLoc(), mma);
  Buffer left = buffers.at(mma.getA()), right = buffers.at(mma.getB());
  Value inFlight = pipe::MmaOp::create(b, left.ring, left.slot, right.ring,
                                       right.slot, mma.getAcc());
  Value ended = pipe::AwaitOp::create(b, inFlight);

  mma.replaceAllUsesWith(isChained ? inFlight : ended);
  mma.erase();
  if (carried) {
    b.setInsertionPointAfter(carried.getOwner());
    auto await = pipe::AwaitOp::create(b, carried);
    carried.replaceAllUsesExcept(await, await);
  }
}

//===----------------------------------------------------------------------===//
// The launch
//===----------------------------------------------------------------------===//

LogicalResult LaunchConversion::convert(Operation *op) {
  if (auto store = dyn_cast<tile::StoreOp>(op))
    return convertStore(store);
  TypeSwitch<Operation *>(op)
      .Case([&](tile::MmaOp mma) { convertMma(mma); })
      .Case([&](tile::TransposeOp transpose) { convertTranspose(transpose); })
      .Case([&](tile::ConvertOp convert) {
        if (!tile::isInRegisters(convert.getType()))
          return;
        ImplicitLocOpBuilder b(convert.getLoc(), convert);
        auto [ring, slot] = buffers.at(convert.getSource());
        convert.replaceAllUsesWith(
            pipe::ReadOp::create(b, convert.getType(), ring, slot).getResult());
      });
  return success();
}

LogicalResult LaunchConversion::run() {
  SmallVector<Operation *> ops;
  launch.getRegion().walk([&](Operation *op) {
    if (isa<tile::TileDialect>(op->getDialect()))
      ops.push_back(op);
  });
  if (ops.empty())
    return success();
  if (!launch.getTileWarps())
    return launch.emitError(
        "the launch has no layouts; run --tile-assign-layouts first");

  OpBuilder top = OpBuilder::atBlockBegin(launch.getBody());
  firstOp = arith::ConstantIndexOp::create(top, launch.getLoc(), 0);
  for (const Group &group : findGroups())
    if (failed(convertGroup(group)))
      return failure();
  for (Operation *op : ops)
    if (failed(convert(op)))
      return failure();
  firstOp->erase();

  launch.getRegion().walk<WalkOrder::PostOrder, ReverseIterator>(
      [&](Operation *op) {
        if (auto dim = dyn_cast<memref::DimOp>(op);
            dim && facts.isInvariant(dim))
          dim.replaceAllUsesWith(launch.capture(facts.hoist(dim)));
        if (isa<tile::TileDialect, memref::MemRefDialect>(op->getDialect()) &&
            op->use_empty())
          op->erase();
      });
  launch.eraseUnusedParameters();
  return success();
}

namespace {
struct ConvertTileToPipe
    : gpuc::impl::ConvertTileToPipeBase<ConvertTileToPipe> {
  void runOnOperation() override {
    for (auto launch : getOperation().getOps<tile::LaunchOp>())
      if (failed(LaunchConversion(launch).run()))
        return signalPassFailure();
  }
};
} // namespace
