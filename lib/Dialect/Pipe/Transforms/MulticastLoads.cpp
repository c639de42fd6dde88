//===- MulticastLoads.cpp - One copy for two CTAs -------------------------===//
//
// With an even number of CTAs, CTAs 2n and 2n + 1 always have the two points of
// a pair. As a cluster, each then loads half of the tiles that both need. Their
// channels stay their own, but a slot is free only once both have released it.
// Both run the same handshakes in the same order, so the two together can run
// in sequence as each can alone, and cannot deadlock.
//
// The host decides for each call whether there are pairs. If not, the same
// kernel runs in clusters of one.
//
//===----------------------------------------------------------------------===//

#include "Boxes.h"
#include "gpuc/Dialect/Pipe/Pairs.h"
#include "gpuc/Dialect/Pipe/Passes.h"
#include "gpuc/Dialect/Pipe/Storage.h"
#include "gpuc/Dialect/Tile/Pins.h"
#include "gpuc/Dialect/Tile/PointOrder.h"

namespace gpuc::pipe {
#define GEN_PASS_DEF_MULTICASTLOADS
#include "gpuc/Dialect/Pipe/Passes.h.inc"
} // namespace gpuc::pipe

using namespace mlir;
using namespace gpuc;
using namespace gpuc::pipe;

/// A smaller tile saves too little to be worth tying two CTAs together.
static constexpr int64_t minSharedBytes = 8 * 1024;

namespace {

class Multicast {
public:
  explicit Multicast(tile::LaunchOp launch)
      : launch(launch), differences(launch), maps(launch) {}

  void run(Value pairedExtent);

private:
  bool hasOwnMemory(RingOp ring);
  bool canCouple(ChannelOp channel);
  CopyInOp halve(CopyInOp copy);
  void deal(SmallVector<CopyInOp> copies);

  tile::LaunchOp launch;
  tile::PairDifferences differences;
  BoxMaps maps;
};

} // namespace

/// A token says nothing of the other CTA.
bool Multicast::hasOwnMemory(RingOp ring) {
  return !sharesScratch(ring) &&
         llvm::none_of(launch.getOps<RingOp>(),
                       [&](RingOp other) { return shareMemory(ring, other); });
}

/// Whether only the tensor cores read `ring`. What threads read would need a
/// fence across the cluster before it is overwritten.
static bool feedsMmas(Value ring) {
  return llvm::all_of(ring.getUsers(), [](Operation *user) {
    return isa<ViewOp>(user)
               ? feedsMmas(user->getResult(0))
               : isa<AccumulateOp, ChannelOp, CopyInOp, MmaOp>(user);
  });
}

bool Multicast::canCouple(ChannelOp channel) {
  return llvm::all_of(channel->getUsers(), [&](Operation *user) {
    return !isa<AcquireOp>(user) ||
           (user->getParentOfType<RoleOp>().getThreads() == 1 &&
            differences.runsAlike(user));
  });
}

/// Cuts the box of `copy` across its outermost dimension. Returns the second
/// half, or null if that would start where no box can.
CopyInOp Multicast::halve(CopyInOp copy) {
  TensorMapOp map = maps.getMap(copy);
  if (!map)
    return nullptr;
  auto box = llvm::to_vector(map.getBox());
  size_t dim = box.size() - 1;
  while (dim > 0 && box[dim] == 1)
    --dim;
  uint32_t bytes = copy.getBytes() / 2;
  if (dim == 0 || box[dim] % 2 != 0 ||
      bytes % copy.getRing().getType().getAlignment() != 0)
    return nullptr;

  box[dim] /= 2;
  copy.getMapMutable().assign(maps.get(copy, box, map.getSwizzle()));
  copy.setBytes(bytes);

  ImplicitLocOpBuilder b(copy.getLoc(), copy->getNextNode());
  Value start = arith::AddIOp::create(
      b, copy.getCoordinates()[dim],
      arith::ConstantIntOp::create(b, b.getI32Type(), box[dim]));
  auto second = cast<CopyInOp>(b.clone(*copy));
  second.getCoordinatesMutable()[dim].assign(start);
  second.setOffset(copy.getOffset() + bytes);
  return second;
}

/// Shares out the boxes of one tile.
void Multicast::deal(SmallVector<CopyInOp> copies) {
  if (copies.size() % 2 != 0)
    if (CopyInOp second = halve(copies.back()))
      copies.push_back(second);
  for (auto [index, copy] : llvm::enumerate(copies))
    setMark(copy, kMulticastAttr, index % 2);
}

void Multicast::run(Value pairedExtent) {
  // The boxes of each tile, by its ring and its slot.
  llvm::MapVector<std::pair<Value, Value>, SmallVector<CopyInOp>> tiles;
  launch.walk([&](CopyInOp copy) {
    tiles[{copy.getRing(), copy.getSlot()}].push_back(copy);
  });

  SetVector<Attribute> loads;
  for (ArrayRef<CopyInOp> copies : llvm::make_second_range(tiles)) {
    CopyInOp first = copies.front();
    auto ring = first.getRing().getDefiningOp<RingOp>();
    auto channel = first.getChannel().getDefiningOp<ChannelOp>();
    if (!ring || !channel || ring.getType().getTileBytes() < minSharedBytes ||
        !feedsMmas(ring) || !hasOwnMemory(ring) || !canCouple(channel) ||
        !llvm::all_of(copies, [&](CopyInOp copy) {
          return !differences.get(copy.getCoordinates()) &&
                 differences.runsAlike(copy);
        }))
      continue;
    loads.insert(LocationAttr(first.getLoc()));
    deal(llvm::to_vector(copies));
  }
  if (loads.empty())
    return;

  ImplicitLocOpBuilder b(launch.getLoc(), launch);
  Value odd = b.createOrFold<arith::AndIOp>(
      b.createOrFold<arith::OrIOp>(pairedExtent, launch.getGrid().front()),
      arith::ConstantIndexOp::create(b, 1));
  PairCtasOp::create(
      b, b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::eq, odd,
                                       arith::ConstantIndexOp::create(b, 0)));
  launch.eraseUnusedParameters();
  addToReport(launch, "multicast_loads", b.getArrayAttr(loads.getArrayRef()));
}

/// The host value that must be even for there to be pairs. Null if there is
/// none, or if it is sure to be odd.
static Value getPairedExtent(tile::LaunchOp launch) {
  Value extent;
  launch.walk([&](arith::IndexCastUIOp cast) {
    if (cast->hasAttr(tile::kPairedExtentAttr))
      extent = cast.getIn();
  });
  std::optional<int64_t> constant =
      extent ? getConstantIntValue(extent) : std::optional<int64_t>(1);
  if (!constant)
    return launch.getHostValue(extent);
  ImplicitLocOpBuilder b(launch.getLoc(), launch);
  return *constant % 2 == 0 ? arith::ConstantIndexOp::create(b, *constant)
                            : Value();
}

namespace {
struct MulticastLoads : pipe::impl::MulticastLoadsBase<MulticastLoads> {
  void runOnOperation() override {
    for (auto launch : getOperation().getOps<tile::LaunchOp>()) {
      if (!launch.getFallback() && launch.getPersistent() &&
          !launch->hasAttr(tile::kUnevenAttr) && tile::mayPair(launch) &&
          !isPaired(launch) && !launch.getOps<RoleOp>().empty())
        if (Value extent = getPairedExtent(launch))
          Multicast(launch).run(extent);
      launch.walk([](Operation *op) {
        op->removeAttr(tile::kPairedExtentAttr);
        op->removeAttr(tile::kPairedCoordinateAttr);
        op->removeAttr(tile::kSameInPairAttr);
      });
    }
  }
};
} // namespace
