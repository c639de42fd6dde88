//===- Lifetimes.cpp - When shared memory is in use -----------------------===//

#include "Lifetimes.h"
#include "Nodes.h"

#include "gpuc/Conversion/Scratch.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace gpuc;

bool Buffer::isLiveWith(const Buffer &other) const {
  if (isExclusive || other.isExclusive)
    return true;
  return llvm::any_of(tenures, [&](const Tenure &ours) {
    return llvm::any_of(other.tenures, [&](const Tenure &theirs) {
      return ours.span.overlaps(theirs.span);
    });
  });
}

static bool usesScratch(Operation *op) {
  return getScratchBytes(op) > 0 || pipe::getAtomicScratchBytes(op) > 0;
}

namespace {

/// Follows the program once, and notes who takes and gives up which buffer.
class TenureFinder {
public:
  explicit TenureFinder(tile::LaunchOp launch);

  SmallVector<Buffer, 0> buffers;

private:
  void visit(Operation *op);
  void open(Buffer &buffer, Operation *op);
  void close(Buffer &buffer, Operation *op);
  void measure(Buffer &buffer, const tile::Timeline &timeline);

  DenseMap<Value, Buffer *> channels;
  Buffer *scratch = nullptr;
  /// The slots that each buffer has out.
  llvm::SmallDenseMap<Buffer *, unsigned> held;
  /// Those that keep their contents while they go back and forth.
  SmallPtrSet<Buffer *, 2> inPlace;
  /// The buffer that was given up last, if nothing has happened since.
  Buffer *latest = nullptr;
  DenseSet<Operation *> outerLoops;
};

} // namespace

TenureFinder::TenureFinder(tile::LaunchOp launch) {
  for (auto channel : launch.getOps<pipe::ChannelOp>()) {
    if (int64_t bytes = channel.getTensorSlotBytes())
      buffers.push_back({channel, {}, bytes, Memory::Tensor});
    else
      buffers.push_back(
          {channel,
           {},
           channel.getSlotBytes() - 2 * pipe::ChannelOp::kBarrierBytes});
  }
  bool hasChannels = !buffers.empty();
  if (int64_t bytes =
          pipe::getMark(launch, pipe::kScratchBytesAttr).value_or(0))
    scratch = &buffers.emplace_back(Buffer{{}, {}, bytes});
  if (!hasChannels)
    return;
  for (Buffer &buffer : buffers)
    channels[buffer.channel ? buffer.channel.getResult() : Value()] = &buffer;

  launch.walk<WalkOrder::PreOrder>([&](Operation *op) { visit(op); });
  tile::Timeline timeline(launch);
  for (Buffer &buffer : buffers) {
    buffer.isExclusive |= held.contains(&buffer);
    measure(buffer, timeline);
  }
}

void TenureFinder::visit(Operation *op) {
  if (isa<scf::ForOp, scf::WhileOp>(op)) {
    latest = nullptr;
    for (Buffer *buffer : llvm::make_first_range(held))
      buffer->spansLoop = true;
    // Any other inner loop is one step of a trip.
    if (auto outer = op->getParentOfType<LoopLikeOpInterface>();
        outer && isSharedControlFlow(op) && !isFree(op))
      outerLoops.insert(outer);
  } else if (Buffer *peeked = isa<pipe::PeekOp>(op)
                                  ? channels.lookup(op->getOperand(0))
                                  : nullptr) {
    // It is live from the write after one peek to the reads after the next.
    if (inPlace.insert(peeked).second) {
      open(*peeked, op);
    } else {
      close(*peeked,
            *llvm::max_element(op->getUsers(),
                               std::mem_fn(&Operation::isBeforeInBlock)));
      inPlace.erase(peeked);
    }
  } else if (isa<pipe::AcquireOp, pipe::ReleaseOp>(op)) {
    if (Buffer *buffer = channels.lookup(op->getOperand(0));
        buffer && !inPlace.contains(buffer))
      isa<pipe::AcquireOp>(op) ? open(*buffer, op) : close(*buffer, op);
  } else if (scratch && usesScratch(op)) {
    // Control flow that one role runs as a whole has that role's mark.
    while (!isa<tile::LaunchOp>(op->getParentOp()) &&
           !isSharedControlFlow(op->getParentOp()))
      op = op->getParentOp();
    open(*scratch, op);
    close(*scratch, op);
  }
}

void TenureFinder::open(Buffer &buffer, Operation *op) {
  bool continues = latest == &buffer &&
                   buffer.tenures.back().first->getBlock() == op->getBlock() &&
                   getRunner(buffer.tenures.back().first) == getRunner(op);
  if (held[&buffer]++ == 0 && !continues)
    buffer.tenures.push_back({op, op});
  latest = nullptr;
}

void TenureFinder::close(Buffer &buffer, Operation *op) {
  // Only hand-written input passes a slot from block to block.
  if (!held.contains(&buffer) ||
      buffer.tenures.back().first->getBlock() != op->getBlock()) {
    buffer.isExclusive = true;
    return;
  }
  buffer.tenures.back().last = op;
  if (--held[&buffer] == 0)
    held.erase(&buffer);
  latest = &buffer;
}

void TenureFinder::measure(Buffer &buffer, const tile::Timeline &timeline) {
  for (Tenure &tenure : buffer.tenures) {
    unsigned nesting = 0;
    for (Operation *loop = tenure.first;
         (loop = loop->getParentOfType<LoopLikeOpInterface>()); ++nesting)
      if (isa<scf::ForOp>(loop) && !outerLoops.contains(loop) &&
          !loop->hasAttr(pipe::kInOrderAttr))
        tenure.pipelined = loop;
    buffer.nesting = std::max(buffer.nesting, nesting);
    tenure.span = tenure.pipelined
                      ? timeline.getSpan(tenure.pipelined, tenure.pipelined)
                      : timeline.getSpan(tenure.first, tenure.last);
  }
}

SmallVector<Buffer, 0> gpuc::findBuffers(tile::LaunchOp launch) {
  return std::move(TenureFinder(launch).buffers);
}
