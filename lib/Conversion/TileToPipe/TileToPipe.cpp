//===- TileToPipe.cpp - Make it asynchronous ------------------------------===//
//
// Tiles in shared memory become slots, and each MMA on them becomes its issue
// and an await. Other accesses stay with the compute role, and learn how wide
// they may be and which barriers keep them in order. Ops on registers stay as
// they are.
//
//===----------------------------------------------------------------------===//

#include "Accumulators.h"
#include "Mmas.h"
#include "PartialReads.h"
#include "Transfers.h"
#include "gpuc/Conversion/Passes.h"
#include "gpuc/Conversion/Scratch.h"
#include "gpuc/Dialect/Tile/Assumptions.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Target/Machine.h"
#include "gpuc/Target/Registers.h"
#include "gpuc/Target/SharedLayouts.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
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
        requirements(launch),
        transfers(launch, machine, analysis, requirements) {}

  void run();
  bool hasRequirements() const { return requirements.hasRequiredAny(); }

private:
  void streamWrites();
  void convertAccess(tile::AccessOpInterface access);
  void widen(tile::AccessOpInterface access);
  void unpackMemRefs();
  void hoistInvariants();

  tile::LaunchOp launch;
  const Machine &machine;
  tile::LaunchAnalysis analysis;
  Requirements requirements;
  Transfers transfers;
  DenseSet<Operation *> streamed;
  bool usesTensorCores = false;
  int64_t scratchBytes = 0;
};

} // namespace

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
      tile::recordFallback(access, "the access is narrow: " + *unmet +
                                       ", which is not certain");
  }
}

/// Whether the copy engine has this reduction, for a type that maps can name.
static bool isBulkReduction(tile::AtomicOp atomic) {
  Type element = atomic.getMemref().getType().getElementType();
  if (atomic.getScope() == tile::AtomicScope::System)
    return false;
  if (atomic.getKind() == tile::AtomicKind::Add)
    return isa<Float32Type, Float16Type, BFloat16Type>(element) ||
           element.isInteger(32);
  return llvm::is_contained({tile::AtomicKind::MinSI, tile::AtomicKind::MaxSI},
                            atomic.getKind()) &&
         (element.isInteger(32) || element.isInteger(64));
}

/// With one CTA on an SM, a store should not hold up the next MMA.
void LaunchConversion::streamWrites() {
  // Those of other iterations may meet them, so the atomics on one memory go
  // together.
  SmallVector<SmallVector<tile::AccessOpInterface, 1>> groups;
  DenseMap<Value, size_t> atomicGroups;
  launch.walk([&](tile::AccessOpInterface access) {
    if (!tile::writes(access))
      return;
    size_t index = groups.size();
    if (isa<tile::AtomicOp>(access))
      index =
          atomicGroups
              .try_emplace(analysis.getAliasClass(access.getMemref()), index)
              .first->second;
    (index == groups.size() ? groups.emplace_back() : groups[index])
        .push_back(access);
  });

  auto suitsRing = [&](tile::AccessOpInterface write) {
    auto atomic = dyn_cast<tile::AtomicOp>(*write);
    return analysis.canStream(write) &&
           tile::countBytes(write.getAccessType()) >= tile::kMinStreamedBytes &&
           (!atomic || isBulkReduction(atomic));
  };
  for (ArrayRef<tile::AccessOpInterface> group : groups)
    if (llvm::all_of(group, suitsRing) &&
        succeeded(
            transfers.stream(group, machine.sharedBytesPerCTA - scratchBytes)))
      streamed.insert_range(group);
}

void LaunchConversion::convertAccess(tile::AccessOpInterface access) {
  if (streamed.contains(access))
    return access.erase();
  widen(access);
  ImplicitLocOpBuilder b(access.getLoc(), access);
  if (analysis.isInvariant(access))
    access->setAttr(pipe::kInvariantAttr, b.getUnitAttr());
  // Another thread may have made the earlier access.
  else if (analysis.followsWrite(access) ||
           (tile::writes(access) && analysis.followsRead(access)))
    pipe::SyncOp::create(b);
}

/// A kernel takes the parts of a memref as scalars.
void LaunchConversion::unpackMemRefs() {
  auto b =
      ImplicitLocOpBuilder::atBlockBegin(launch.getLoc(), launch.getBody());
  auto capture = [&](Value value) { return requirements.capture(b, value); };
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
}

/// A parameter takes no register, and helpers have few. So the host computes
/// what depends on parameters alone.
void LaunchConversion::hoistInvariants() {
  // More would crowd the tensor maps out of the parameters.
  constexpr size_t maxHoisted = 64;
  IndexFacts facts(launch);
  SetVector<Value> values;
  launch.getRegion().walk([&](Operation *op) {
    if (op->getNumResults() == 1 && facts.isInvariant(op->getResult(0)))
      return;
    for (Value value : op->getOperands()) {
      // A cast is free, and tells LLVM how many bits a value has.
      while (isa_and_present<CastOpInterface>(value.getDefiningOp()))
        value = value.getDefiningOp()->getOperand(0);
      if (value.getDefiningOp() && !getConstantIntValue(value) &&
          facts.isInvariant(value) && values.size() < maxHoisted)
        values.insert(value);
    }
  });
  auto hostValues = llvm::map_to_vector(
      values, [&](Value value) { return facts.hoist(value); });
  for (auto [value, hostValue] : llvm::zip(values.takeVector(), hostValues))
    value.replaceAllUsesWith(launch.capture(hostValue));
}

//===----------------------------------------------------------------------===//
// The launch
//===----------------------------------------------------------------------===//

/// The streams share one warpgroup, and have a warp each. If there are five,
/// the one that flushes does the stores by TMA too.
static void limitStreams(tile::LaunchOp launch) {
  std::map<unsigned, SmallVector<Operation *>> streams;
  launch.walk([&](Operation *op) {
    if (std::optional<unsigned> stream = pipe::getMark(op, pipe::kStreamAttr))
      streams[*stream].push_back(op);
  });
  if (streams.size() > warpsPerGroup)
    for (Operation *op : streams[llvm::to_underlying(pipe::Stream::Store)])
      pipe::setMark(op, pipe::kStreamAttr,
                    llvm::to_underlying(pipe::Stream::Flush));
}

void LaunchConversion::run() {
  SmallVector<Operation *> ops;
  auto unit = UnitAttr::get(launch.getContext());
  launch.getRegion().walk([&](Operation *op) {
    if (analysis.involvesComputeRole(op))
      op->setAttr(pipe::kComputeAttr, unit);
    if (isa<tile::MmaOp, tile::ConvertOp, tile::AccessOpInterface>(op))
      ops.push_back(op);
    usesTensorCores |= tile::runsOnTensorCores(op);
    if (llvm::none_of(op->getOperandTypes(), tile::isInSlot) &&
        llvm::none_of(op->getResultTypes(), tile::isInSlot))
      scratchBytes = std::max(
          {scratchBytes, getScratchBytes(op), pipe::getAtomicScratchBytes(op)});
  });
  scratchBytes = llvm::alignTo(scratchBytes, pipe::kScratchAlignment);
  pipe::setMark(launch, pipe::kScratchBytesAttr, scratchBytes);

  transfers.convertSharedTiles();
  if (machine.tensorMemoryColumns > 0) {
    llvm::erase_if(ops, tile::runsOnTensorCores);
    convertChains(launch, transfers);
  }
  if (usesTensorCores)
    streamWrites();
  limitStreams(launch);
  for (Operation *op : ops) {
    if (llvm::any_of(op->getResultTypes(), tile::isInSlot))
      continue;
    if (auto access = dyn_cast<tile::AccessOpInterface>(op)) {
      convertAccess(access);
    } else if (tile::runsOnTensorCores(op)) {
      convertMma(cast<tile::MmaOp>(op), transfers);
    } else if (tile::isInSlot(op->getOperandTypes()[0])) {
      ImplicitLocOpBuilder b(op->getLoc(), op);
      auto [ring, slot] = transfers.getBuffer(op->getOperand(0));
      op->replaceAllUsesWith(
          pipe::ReadOp::create(b, op->getResultTypes()[0], ring, slot));
      op->erase();
    }
  }

  launch.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    // The roles that copy rows have made their indices anew.
    if (llvm::any_of(op->getResultTypes(), tile::isInSlot) ||
        (llvm::any_of(op->getResultTypes(), tile::isTile) &&
         isa<tile::TileDialect, arith::ArithDialect>(op->getDialect()) &&
         isOpTriviallyDead(op)))
      op->erase();
  });
  readInParts(launch);
  unpackMemRefs();
  if (usesTensorCores)
    hoistInvariants();
  launch.eraseUnusedParameters();
}

/// Requires of the call what earlier passes have assumed for `launch`, and
/// returns whether there is any such thing.
static bool requireAssumptions(tile::LaunchOp launch) {
  SmallVector<cf::AssertOp> assumptions;
  for (Operation *op = launch->getPrevNode(); op && !isa<tile::LaunchOp>(op);
       op = op->getPrevNode())
    if (auto check = dyn_cast<cf::AssertOp>(op);
        check && op->hasAttr(tile::kAssumptionAttr))
      assumptions.push_back(check);
  for (cf::AssertOp check : assumptions) {
    ImplicitLocOpBuilder b(check.getLoc(), check);
    pipe::RequireOp::create(b, check.getArg(), check.getMsg());
    check.erase();
  }
  return !assumptions.empty();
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
      if (machine->tensorMemoryColumns > 0)
        separateReaders(launch);
      LaunchConversion conversion(launch, *machine);
      conversion.run();
      needsFallback =
          requireAssumptions(launch) || conversion.hasRequirements();
    }
  }
};
} // namespace
