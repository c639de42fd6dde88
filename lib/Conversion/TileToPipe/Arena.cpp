//===- Arena.cpp - The buffers of one memory ------------------------------===//

#include "Arena.h"

#include "Handovers.h"
#include "gpuc/Dialect/Pipe/Storage.h"
#include "gpuc/Dialect/Tile/PointOrder.h"
#include "gpuc/Target/TensorMemory.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace gpuc;

/// Deeper rings hide no more of the latency of memory.
static constexpr unsigned maxSharedDepth = 8;
/// About what an SM must have on its way to draw its share of L2's bandwidth.
static constexpr int64_t bytesInFlight = 64 * 1024;
/// The longest period of a swizzle, which suits every buffer.
static constexpr int64_t bufferAlignment = 1024;

//===----------------------------------------------------------------------===//
// What fits
//===----------------------------------------------------------------------===//

/// Does not look at depths, so that it gives the same packing before and after
/// the schedule has raised them.
static Packing pack(ArrayRef<Buffer> buffers, int64_t limit) {
  SmallVector<int64_t> bytes, lengths;
  for (const Buffer &buffer : buffers) {
    bytes.push_back(llvm::alignTo(buffer.slotBytes, bufferAlignment));
    int64_t &length = lengths.emplace_back();
    for (const Tenure &tenure : buffer.tenures)
      length += tenure.span.end - tenure.span.begin;
  }
  return Packing::choose(
      bytes, lengths,
      [&](unsigned a, unsigned b) { return buffers[a].isLiveWith(buffers[b]); },
      limit);
}

Arena::Arena(tile::LaunchOp launch, Memory memory, int64_t limit,
             SmallVector<Buffer, 0> found, bool mayShare)
    : launch(launch), memory(memory), limit(limit),
      slotBarrierBytes(memory == Memory::Shared ? kBarrierPairBytes : 0),
      maxDepth(memory == Memory::Shared ? maxSharedDepth : kMaxTensorDepth),
      mayShare(mayShare),
      buffers(std::move(
          found)), // The limit of shared memory changes as barriers are added.
      packing(pack(buffers, memory == Memory::Tensor ? limit : INT64_MAX)) {
  tokens = findHandovers(buffers, [&](unsigned a, unsigned b) {
             return !buffers[a].isLiveWith(buffers[b]);
           }).size();
}

int64_t Arena::countBytesApart() const {
  int64_t bytes = 0;
  for (const Buffer &buffer : buffers)
    bytes += buffer.getDepth() *
             (buffer.slotBytes + (buffer.channel ? slotBarrierBytes : 0));
  return bytes;
}

SmallVector<int64_t> Arena::getSizes() const {
  return llvm::map_to_vector(buffers, [](const Buffer &buffer) -> int64_t {
    return llvm::alignTo(buffer.getDepth() * buffer.slotBytes, bufferAlignment);
  });
}

int64_t Arena::getPackedLimit() const {
  int64_t slots = tokens;
  for (const Buffer &buffer : buffers)
    slots += buffer.channel ? buffer.getDepth() : 0;
  return limit - slots * slotBarrierBytes;
}

bool Arena::hasRoomFor(int64_t bytes) const {
  return countBytesApart() + bytes <= limit ||
         (mayShare &&
          packing.getHeight(getSizes()) + 2 * bytes <= getPackedLimit());
}

LogicalResult Arena::check() const {
  if (fits())
    return success();
  int64_t bytes = countBytesApart();
  if (mayShare)
    bytes = std::min(bytes,
                     packing.getHeight(getSizes()) + limit - getPackedLimit());
  if (memory == Memory::Shared)
    return pipe::emitSharedMemoryError(launch, bytes, limit);
  return emitError(launch.getLoc())
         << "the accumulators of this launch take " << bytes / tensorColumnBytes
         << " columns of tensor memory, and a CTA has "
         << limit / tensorColumnBytes << "; use smaller tiles";
}

int64_t Arena::getSpareBytes(Block &block) const {
  int64_t spare = limit - countBytesApart();
  if (!fitsPacked())
    return spare;
  int64_t height = 0, rounding = 0;
  for (auto [buffer, stack] :
       llvm::zip(buffers, packing.getHeights(getSizes()))) {
    if (llvm::none_of(buffer.tenures, [&](const Tenure &tenure) {
          return tenure.first->getBlock() == &block;
        }))
      continue;
    height = std::max(height, stack);
    if (buffer.channel && buffer.slotBytes % bufferAlignment != 0)
      rounding += bufferAlignment;
  }
  return std::max<int64_t>({spare, getPackedLimit() - height - rounding, 0});
}

LogicalResult
Arena::reserve(ArrayRef<std::pair<pipe::ChannelOp, unsigned>> depths) {
  SmallVector<std::pair<pipe::ChannelOp, unsigned>> before;
  for (auto [channel, depth] : depths) {
    before.emplace_back(channel, channel.getDepth());
    channel.resize(std::max(depth, channel.getDepth()));
  }
  if (fits())
    return success();
  for (auto [channel, depth] : llvm::reverse(before))
    channel.resize(depth);
  return failure();
}

SmallVector<Operation *> Arena::findCrowdedLoops() const {
  if (fits())
    return {};
  SetVector<Operation *> loops;
  int64_t room = getPackedLimit();
  for (auto [buffer, height] :
       llvm::zip(buffers, packing.getHeights(getSizes())))
    for (const Tenure &tenure : buffer.tenures)
      if (tenure.pipelined && height > room)
        loops.insert(tenure.pipelined);
  return llvm::to_vector(loops);
}

//===----------------------------------------------------------------------===//
// Depths
//===----------------------------------------------------------------------===//

static bool isStreamed(const Buffer &buffer) {
  return buffer.channel &&
         llvm::any_of(buffer.channel->getUsers(), [](Operation *user) {
           return user->hasAttr(pipe::kStreamAttr);
         });
}

/// The most slots that one run of a block takes.
static unsigned countUses(const Buffer &buffer) {
  llvm::SmallDenseMap<Block *, unsigned> uses;
  unsigned most = 0;
  for (Operation *user : buffer.channel->getUsers())
    if (isa<pipe::AcquireOp>(user))
      most = std::max(most, ++uses[user->getBlock()]);
  return most;
}

/// Whether `buffer` serves only one side of a choice, and so may lie idle.
static bool isAlternative(const Buffer &buffer) {
  return llvm::all_of(buffer.tenures, [](const Tenure &tenure) {
    auto branch = dyn_cast<scf::IfOp>(tenure.first->getParentOp());
    return branch && branch.elseBlock();
  });
}

/// Whether the schedule gives a slot back in a later stage than it fills it.
static bool isHeldLong(const Buffer &buffer) {
  return llvm::any_of(buffer.tenures, [](const Tenure &tenure) {
    return pipe::getMark(tenure.last, pipe::kStageAttr) >
           pipe::getMark(tenure.first, pipe::kStageAttr);
  });
}

/// Deeper rings only relax the schedule, and cannot deadlock it.
void Arena::grow(function_ref<unsigned(const Buffer &)> wanted) {
  SmallVector<std::pair<pipe::ChannelOp, unsigned>> demands;
  // A role that waits for such a slot holds up its other loads, so those go
  // first.
  for (bool heldLong : {true, false})
    for (const Buffer &buffer : buffers)
      if (isStreamed(buffer) && !buffer.channel->hasAttr(kPinnedAttr) &&
          isHeldLong(buffer) == heldLong)
        demands.emplace_back(buffer.channel, wanted(buffer));
  for (unsigned depth = 2; depth <= maxDepth; ++depth)
    for (auto [channel, most] : demands)
      if (channel.getDepth() + 1 == depth && depth <= most)
        (void)reserve({{channel, depth}});
}

void Arena::deepen(Operation *loop, unsigned depth) {
  auto inLoop = [&](unsigned wanted) {
    return [=](const Buffer &buffer) {
      return llvm::any_of(
                 buffer.tenures,
                 [&](const Tenure &tenure) { return tenure.pipelined == loop; })
                 ? wanted
                 : 1;
    };
  };
  grow(inLoop(std::min(depth, 2U)));
  llvm::SaveAndRestore sharing(mayShare, mayShare && !fitsApart());
  grow(inLoop(depth));
}

/// The schedule counts a transfer as instant, so it is depth that hides its
/// latency.
void Arena::place() {
  unsigned innermost = 0;
  DenseMap<Operation *, int64_t> tripBytes;
  for (const Buffer &buffer : llvm::make_filter_range(buffers, isStreamed)) {
    innermost = std::max(innermost, buffer.nesting);
    for (const Tenure &tenure : buffer.tenures)
      tripBytes[tenure.pipelined] += buffer.slotBytes;
  }

  // A loop lacks depth until it loads a trip ahead, or two if they are small.
  grow([&](const Buffer &buffer) {
    unsigned depth = 1;
    for (const Tenure &tenure : buffer.tenures)
      if (tenure.pipelined)
        depth = std::max(depth,
                         tripBytes[tenure.pipelined] < bytesInFlight ? 3U : 2U);
    return depth;
  });
  // No further slot is worth any more sharing.
  mayShare = !fitsApart();
  if (mayShare)
    packing.spread(getSizes(), getPackedLimit(), [&](unsigned a, unsigned b) {
      return 1 + buffers[a].nesting + buffers[b].nesting;
    });

  // In order of worth: one slot in flight beside two that an overlapped loop
  // holds, double buffers elsewhere, the inner loop, and whole stored tiles.
  auto inInnermost = [&](unsigned depth) {
    return [=](const Buffer &buffer) {
      return buffer.nesting == innermost ? depth : 1;
    };
  };
  grow(inInnermost(3));
  grow([](const Buffer &buffer) {
    return isAlternative(buffer) ? 1 : std::min(countUses(buffer), 2U);
  });
  grow(inInnermost(maxDepth));
  grow([](const Buffer &buffer) { return std::max(countUses(buffer), 2U); });
  if (mayShare)
    assignAddresses();
}

//===----------------------------------------------------------------------===//
// Addresses
//===----------------------------------------------------------------------===//

void Arena::assignAddresses() {
  SmallVector<int64_t> sizes = getSizes(), offsets = packing.getOffsets(sizes);
  for (auto [buffer, start] : llvm::zip(buffers, offsets)) {
    if (!buffer.channel) {
      pipe::setMark(launch, pipe::kScratchOffsetAttr, start);
      continue;
    }
    // Every size is a multiple of its alignment, so this leaves no gaps.
    int64_t offset = start;
    for (int64_t alignment = std::max(bufferAlignment, tensorAlignment);
         alignment > 0; alignment /= 2) {
      for (Value value : buffer.channel.getRings()) {
        pipe::RingOp ring = pipe::getStorage(value);
        if (ring.getType().getAlignment() != alignment)
          continue;
        ring.setOffset(offset);
        offset += pipe::countBytes(ring);
      }
    }
  }
  for (const Handover &handover :
       findHandovers(buffers, [&](unsigned a, unsigned b) {
         return overlap(offsets, sizes, a, b);
       }))
    insertToken(launch, handover);
}
