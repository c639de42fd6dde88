//===- TileToPipe.cpp - Make it asynchronous ------------------------------===//
//
// Tiles in shared memory become slots, and each MMA on them becomes its issue
// and an await. Other accesses stay with the compute role, and learn how wide
// they may be and which barriers keep them in order. Ops on registers stay as
// they are.
//
//===----------------------------------------------------------------------===//

#include "Transfers.h"
#include "gpuc/Conversion/Passes.h"
#include "gpuc/Conversion/Scratch.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Target/Machine.h"
#include "gpuc/Target/SharedLayouts.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Iterators.h"

namespace gpuc {
#define GEN_PASS_DEF_CONVERTTILETOPIPE
#include "gpuc/Conversion/Passes.h.inc"
} // namespace gpuc

using namespace mlir;
using namespace gpuc;

namespace {

class LaunchConversion {
public:
  LaunchConversion(tile::LaunchOp launch, const Machine &machine)
      : launch(launch), machine(machine), analysis(launch),
        requirements(launch), transfers(launch, analysis, requirements) {}

  void run();
  bool hasRequirements() const { return requirements.hasRequiredAny(); }

private:
  void convertMma(tile::MmaOp mma);
  void convertAccess(tile::AccessOpInterface access);
  void widen(tile::AccessOpInterface access);
  void unpackMemRefs();

  tile::LaunchOp launch;
  const Machine &machine;
  tile::LaunchAnalysis analysis;
  Requirements requirements;
  Transfers transfers;
  bool usesTensorCores = false;
  int64_t scratchBytes = 0;
};

} // namespace

//===----------------------------------------------------------------------===//
// MMAs
//===----------------------------------------------------------------------===//

/// Whether the one use of `value` is as the accumulator of an MMA in `block`.
static bool onlyAccumulates(Value value, Block *block) {
  if (!value.hasOneUse() || value.user_begin()->getBlock() != block)
    return false;
  // On the tensor cores, no other operand is in registers.
  return isa<pipe::MmaOp>(*value.user_begin()) ||
         tile::runsOnTensorCores(*value.user_begin());
}

/// The result of the enclosing loop that `mma` is yielded as, if it is the end
/// of a chain that accumulates in place from one iteration to the next.
static OpResult getAccumulatedResult(tile::MmaOp mma) {
  auto loop = dyn_cast<scf::ForOp>(mma->getParentOp());
  if (!loop || !mma->hasOneUse() ||
      *mma->user_begin() != loop.getBody()->getTerminator())
    return {};
  unsigned index = mma->use_begin()->getOperandNumber();
  Value start = mma.getAcc();
  while (auto earlier = start.getDefiningOp<pipe::MmaOp>())
    start = earlier.getAcc();
  return start == loop.getRegionIterArg(index) && start.hasOneUse()
             ? loop->getOpResult(index)
             : OpResult();
}

void LaunchConversion::convertMma(tile::MmaOp mma) {
  // The tensor core keeps the order of MMAs on one accumulator, so that a chain
  // of them is read only at its end.
  OpResult carried = getAccumulatedResult(mma);
  bool isChained = carried || onlyAccumulates(mma, mma->getBlock());

  ImplicitLocOpBuilder b(mma.getLoc(), mma);
  Transfers::Buffer left = transfers.getBuffer(mma.getA()),
                    right = transfers.getBuffer(mma.getB());
  Value inFlight =
      pipe::MmaOp::create(b, left.ring, left.slot, right.ring, right.slot,
                          mma.getAcc(), mma.getAUnsigned(), mma.getBUnsigned());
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
// Global memory
//===----------------------------------------------------------------------===//

void LaunchConversion::widen(tile::AccessOpInterface access) {
  Type type = access.getAccessType();
  std::optional<unsigned> axis = tile::getContiguousAxis(access);
  if (!axis || isa<tile::AtomicOp>(access))
    return;
  // A small side input must not cost a launch its TMA by being unaligned.
  bool mayRequire =
      !usesTensorCores || tile::countBytes(type) >= tile::kMinStreamedBytes;
  int64_t widest =
      std::min<int64_t>(tile::getRunLength(*tile::getLayout(type), *axis),
                        chunkBytes * 8 / tile::getStorageBits(type));
  for (int64_t width = widest; width > 1; width /= 2) {
    auto unmet =
        requirements.ensure(requirements.forVectors(access, width), mayRequire);
    if (!unmet)
      return pipe::setMark(access, pipe::kWidthAttr, width);
    if (width == widest && mayRequire && !launch.getFallback())
      tile::recordFallback(
          access, "the access is narrow: it is not certain that " + *unmet);
  }
}

void LaunchConversion::convertAccess(tile::AccessOpInterface access) {
  // With one CTA on an SM, a store should not hold up the next MMA.
  if (auto store = dyn_cast<tile::StoreOp>(*access);
      store && usesTensorCores && analysis.canStream(access) &&
      tile::countBytes(access.getAccessType()) >= tile::kMinStreamedBytes &&
      succeeded(
          transfers.stream(store, machine.sharedBytesPerCTA - scratchBytes)))
    return store.erase();

  widen(access);
  ImplicitLocOpBuilder b(access.getLoc(), access);
  bool writes = !isa<tile::LoadOp, tile::GatherOp>(access);
  if (analysis.isInvariant(access))
    access->setAttr(pipe::kInvariantAttr, b.getUnitAttr());
  // Another thread may have made the earlier access.
  else if (analysis.followsWrite(access) ||
           (writes && analysis.followsRead(access)))
    pipe::SyncOp::create(b);
}

/// A kernel takes the parts of a memref as scalars.
void LaunchConversion::unpackMemRefs() {
  auto b =
      ImplicitLocOpBuilder::atBlockBegin(launch.getLoc(), launch.getBody());
  auto capture = [&](Value value) -> Value {
    if (std::optional<int64_t> constant = getConstantIntValue(value))
      return arith::ConstantIndexOp::create(b, *constant);
    return launch.capture(value);
  };
  for (Value parameter : llvm::to_vector(launch.getParameters())) {
    if (!isa<MemRefType>(parameter.getType()) || parameter.use_empty())
      continue;
    HostArray array = requirements.describe(parameter);
    for (Operation *user : llvm::make_early_inc_range(parameter.getUsers())) {
      if (auto dim = dyn_cast<memref::DimOp>(user)) {
        dim.replaceAllUsesWith(capture(array.extents[*dim.getConstantIndex()]));
        dim.erase();
      }
    }
    if (parameter.use_empty())
      continue;
    Value address = capture(array.address);
    auto extents = llvm::map_to_vector(array.extents, capture);
    parameter.replaceAllUsesWith(
        pipe::ArrayOp::create(b, parameter.getType(), address, extents,
                              llvm::map_to_vector(array.strides, capture)));
  }
  launch.eraseUnusedParameters();
}

//===----------------------------------------------------------------------===//
// The launch
//===----------------------------------------------------------------------===//

void LaunchConversion::run() {
  SmallVector<Operation *> ops;
  auto unit = UnitAttr::get(launch.getContext());
  launch.getRegion().walk([&](Operation *op) {
    if (analysis.involvesComputeRole(op))
      op->setAttr(pipe::kComputeAttr, unit);
    if (isa<tile::MmaOp, tile::ConvertOp, tile::AccessOpInterface>(op))
      ops.push_back(op);
    usesTensorCores |= tile::runsOnTensorCores(op);
    if (llvm::none_of(op->getOperandTypes(), tile::isInSharedMemory) &&
        llvm::none_of(op->getResultTypes(), tile::isInSharedMemory))
      scratchBytes = std::max(
          {scratchBytes, getScratchBytes(op), pipe::getAtomicScratchBytes(op)});
  });
  scratchBytes = llvm::alignTo(scratchBytes, pipe::kScratchAlignment);
  pipe::setMark(launch, pipe::kScratchBytesAttr, scratchBytes);

  transfers.convertSharedTiles();
  for (Operation *op : ops) {
    if (llvm::any_of(op->getResultTypes(), tile::isInSharedMemory))
      continue;
    if (auto access = dyn_cast<tile::AccessOpInterface>(op)) {
      convertAccess(access);
    } else if (tile::runsOnTensorCores(op)) {
      convertMma(cast<tile::MmaOp>(op));
    } else if (tile::isInSharedMemory(op->getOperandTypes()[0])) {
      ImplicitLocOpBuilder b(op->getLoc(), op);
      auto [ring, slot] = transfers.getBuffer(op->getOperand(0));
      op->replaceAllUsesWith(
          pipe::ReadOp::create(b, op->getResultTypes()[0], ring, slot));
      op->erase();
    }
  }

  launch.getRegion().walk<WalkOrder::PostOrder, ReverseIterator>(
      [&](Operation *op) {
        if (llvm::any_of(op->getResultTypes(), tile::isInSharedMemory))
          op->erase();
      });
  unpackMemRefs();
}

namespace {
struct ConvertTileToPipe
    : gpuc::impl::ConvertTileToPipeBase<ConvertTileToPipe> {
  void runOnOperation() override {
    bool needsFallback = true;
    for (auto launch :
         llvm::to_vector(getOperation().getOps<tile::LaunchOp>())) {
      if (launch->hasAttr(pipe::kScratchBytesAttr) ||
          !launch.getOps<pipe::RoleOp>().empty())
        continue;
      if (launch.getFallback() && !needsFallback) {
        launch.erase();
        continue;
      }
      if (!launch.getTileWarps()) {
        launch.emitError(
            "the launch has no layouts; run --tile-assign-layouts first");
        return signalPassFailure();
      }
      const Machine *machine = tile::getMachine(launch);
      if (!machine)
        return signalPassFailure();
      LaunchConversion conversion(launch, *machine);
      conversion.run();
      needsFallback = conversion.hasRequirements();
    }
  }
};
} // namespace
