//===- Costs.cpp - What ops cost ------------------------------------------===//

#include "Costs.h"
#include "gpuc/Conversion/Scratch.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Target/Machine.h"
#include "gpuc/Target/Registers.h"
#include "gpuc/Target/TensorMemory.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace gpuc;

/// The instructions around a special function that must be exact.
static constexpr int64_t exactFunctionOps = 8;

/// The slots of a tile in registers, replicas and dead ones included.
static int64_t countSlots(Type type) {
  return tile::isInRegisters(type)
             ? llvm::product_of(tile::getLayout(type)->inputSizes())
             : 0;
}

static int64_t countSlots(Operation *op) {
  int64_t slots = 0;
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
    slots = std::max(slots, countSlots(value.getType()));
  return slots;
}

/// The scratch memory that `op` passes tiles through.
static int64_t countStagedBytes(Operation *op) {
  return std::max(getScratchBytes(op), pipe::getAtomicScratchBytes(op));
}

bool gpuc::hasRoleBarrier(Operation *root) {
  return tile::containsOp(root, [](Operation *op) {
    auto write = dyn_cast<pipe::WriteOp>(op);
    return isa<pipe::SyncOp>(op) || countStagedBytes(op) > 0 ||
           (write && write.getRing().getType().isPadded() &&
            !write.getRing().getType().isInTensorMemory());
  });
}

int64_t gpuc::countTensorCycles(Operation *op, const Machine &machine) {
  if (auto mma = dyn_cast<pipe::AccumulateOp>(op)) {
    Coordinates sum = mma.getAcc().getType().getLayout().inputSizes();
    pipe::RingType right = mma.getB().getType();
    return machine.countMmaCycles(std::max(sum[0], tensorLanes), sum[1],
                                  right.getLayout().size(Input::dim(0)),
                                  right.getElementBits());
  }
  auto mma = dyn_cast<pipe::MmaOp>(op);
  if (!mma)
    return 0;
  const Layout &right = mma.getB().getType().getLayout();
  return machine.countMmaCycles(
      tile::getLayout(mma.getType())->span(0), right.size(Input::dim(1)),
      right.size(Input::dim(0)), mma.getB().getType().getElementBits());
}

/// The work on an element that goes to a polynomial: two clamps and a shift,
/// and then three sums, the FMAs and a product.
static constexpr int64_t polynomialAluOps = 3;
static int64_t countFmaOps(tile::Polynomial polynomial) {
  return polynomial.degree + 4;
}

int64_t gpuc::countPolynomialIssues(tile::Polynomial polynomial,
                                    const Machine &machine) {
  return 2 * polynomialAluOps +
         countFmaOps(polynomial) * (machine.packedF32 ? 1 : 2);
}

namespace {

/// Adds up ops. Units work side by side, until a reduction has to wait for all.
class Estimator {
public:
  Estimator(const Machine &machine, unsigned parts)
      : machine(machine), parts(parts) {}

  void add(Operation *op);
  Cost finish() {
    drain();
    return total;
  }

private:
  int64_t share(int64_t work, Figure rate) const {
    return llvm::divideCeil(work, rate.value * parts);
  }
  void useAlu(int64_t work, Figure rate) {
    total.alu += share(work, rate);
    running.alu += share(work, rate);
    running.issue += share(work, machine.fmaPerCycle);
  }
  /// Pairs halve the instructions, and not the time of the unit.
  void useFma(int64_t work, Type type) {
    // Pairs of 16 bits halve both.
    if (tile::getBitWidth(type) == 16)
      work /= 2;
    useAlu(work, machine.fmaPerCycle);
    if (machine.packedF32 && getElementTypeOrSelf(type).isF32())
      running.issue -= share(work, machine.fmaPerCycle) / 2;
  }
  void useSpecial(int64_t work) {
    total.special += share(work, machine.sfuPerCycle);
    running.special += share(work, machine.sfuPerCycle);
    running.issue += share(work, machine.fmaPerCycle);
  }
  void useShared(int64_t bytes) {
    total.shared += share(bytes, machine.sharedBytesPerCycle);
    running.shared += share(bytes, machine.sharedBytesPerCycle);
  }
  void drain() {
    total.issue +=
        std::max({running.issue, running.alu, running.special, running.shared});
    running = {};
  }
  void addMma(pipe::MmaOp mma);
  void addMma(pipe::AccumulateOp mma);
  void addSlotAccess(pipe::RingType ring);
  void addRescale(pipe::RescaleOp rescale);
  void addReduction(Operation *op);
  void addElementwise(Operation *op);

  const Machine &machine;
  unsigned parts;
  Cost total, running;
};

} // namespace

void Estimator::addMma(pipe::MmaOp mma) {
  int64_t cycles = countTensorCycles(mma, machine) / parts, instructions = 1;
  if (auto plan =
          tile::planMma(mma.getType(), mma.getATile(), mma.getBTile())) {
    // Each instruction reads its operands anew, which can take the longer.
    instructions = std::ssize(plan->instructions);
    int64_t groups =
        tile::getLayout(mma.getType())->size(Input::Warp) / warpsPerGroup;
    int64_t rows = plan->n + (plan->aInRegisters ? 0 : 64);
    cycles = std::max(cycles, share(groups * instructions * rows * 32,
                                    machine.sharedBytesPerCycle));
  }
  total.tensor += std::max<int64_t>(cycles, 1);
  total.issue += machine.mmaIssue.value * instructions;
}

void Estimator::addMma(pipe::AccumulateOp mma) {
  // Each instruction reads its operands anew, which can take the longer.
  constexpr int64_t widest = 256, stepBits = 256;
  pipe::RingType left = mma.getA().getType(), right = mma.getB().getType();
  Coordinates sum = mma.getAcc().getType().getLayout().inputSizes();
  int64_t rowBlocks = llvm::divideCeil(sum[0], tensorLanes),
          columnBlocks = llvm::divideCeil(sum[1], widest);
  int64_t bytes =
      rowBlocks * right.getSlotBytes() +
      (left.isInTensorMemory() ? 0 : columnBlocks * left.getSlotBytes());
  for (Type type : mma.getScales().getTypes())
    if (auto scales = cast<pipe::RingType>(type); !scales.isInTensorMemory())
      bytes += scales.getSlotBytes();
  total.tensor += std::max(countTensorCycles(mma, machine),
                           share(bytes, machine.sharedBytesPerCycle));
  total.issue += machine.mmaIssue.value * rowBlocks * columnBlocks *
                 right.getLayout().size(Input::dim(0)) *
                 right.getElementBits() / stepBits;
}

void Estimator::addSlotAccess(pipe::RingType ring) {
  if (!ring.isInTensorMemory())
    return useShared(ring.getTileBytes());
  drain();
  total.issue += share(ring.getSlotBytes(), machine.tensorMemoryBytesPerCycle) +
                 machine.sharedLatency.value;
}

void Estimator::addRescale(pipe::RescaleOp rescale) {
  total.issue += machine.sharedLatency.value;
  if (rescale.getMostlyOne())
    return;
  addSlotAccess(rescale.getRing().getType());
  useFma(countSlots(rescale.getRows()), rescale.getRows());
  addSlotAccess(rescale.getRing().getType());
}

void Estimator::addReduction(Operation *op) {
  auto reduce = dyn_cast<tile::ReduceOp>(op);
  bool isSum = reduce && reduce.getKind() == tile::CombiningKind::Add;
  int64_t steps = 1;
  for (Block &body : op->getRegion(0))
    steps = std::ssize(body.getOperations()) - 1;
  Type source = op->getOperandTypes().front();
  // A minimum or maximum of three takes in two elements.
  bool takesThree = reduce && reduce.getKind() && machine.packedF32 &&
                    getElementTypeOrSelf(source).isF32();
  if (isSum)
    useFma(steps * countSlots(op), source);
  else
    useAlu(steps * countSlots(op) / (takesThree ? 2 : 1), machine.aluPerCycle);

  // A shuffle for each bit of the lane's index that runs along a reduced axis.
  int64_t lanes = threadsPerWarp;
  if (const Layout *layout = tile::getLayout(source); reduce && layout) {
    lanes = 1;
    for (Mode mode : layout->modes(Input::Lane))
      if (mode.stride != 0 && llvm::is_contained(reduce.getDims(), mode.axis))
        lanes *= mode.extent;
  }
  // A sum tends to end a computation, and other results to start the next.
  if (lanes > 1 || !isSum) {
    drain();
    total.issue += llvm::Log2_64_Ceil(lanes) * machine.sharedLatency.value;
  }
}

/// Whether `op` turns integers, which are mostly small, into pairs of floats.
static bool makesFloatPairs(Operation *op) {
  return isa<arith::SIToFPOp, arith::UIToFPOp>(op) &&
         tile::getBitWidth(op->getResultTypes().front()) == 16 &&
         tile::getBitWidth(op->getOperandTypes().front()) <= 32;
}

/// Whether `op` only cuts out or offsets what such conversions take. They then
/// work on the packed words, and `op` takes no instruction of its own.
static bool onlyUnpacks(Operation *op, unsigned depth = 0) {
  using namespace arith;
  constexpr unsigned maxDepth = 8;
  return depth < maxDepth &&
         isa<AddIOp, AndIOp, ExtSIOp, ExtUIOp, OrIOp, ShLIOp, ShRSIOp, ShRUIOp,
             SubIOp, TruncIOp, tile::ConcatenateOp, tile::ReshapeOp,
             tile::TransposeOp>(op) &&
         llvm::all_of(
             op->getUsers(),
             [&](Operation *user) {
               return makesFloatPairs(user) || onlyUnpacks(user, depth + 1);
             });
}

/// Whether `op` is a product that its only user takes in, as an FMA.
static bool fusesWithSum(Operation *op) {
  if (!isa<arith::MulFOp>(op) || !op->hasOneUse())
    return false;
  Operation *user = *op->user_begin();
  // Of two products, only one can.
  return isa<arith::AddFOp, arith::SubFOp>(user) &&
         user->getBlock() == op->getBlock() &&
         (user->getOperand(0).getDefiningOp() == op ||
          !user->getOperand(0).getDefiningOp<arith::MulFOp>());
}

void Estimator::addElementwise(Operation *op) {
  using namespace math;
  int64_t slots = countSlots(op);
  if (onlyUnpacks(op))
    return;
  // A pair takes a shift or a permutation, a logical operation and a sum.
  if (makesFloatPairs(op)) {
    useAlu(slots, machine.aluPerCycle);
    return useFma(slots, op->getResultTypes().front());
  }
  if (isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, FmaOp>(op))
    return useFma(
        op->hasAttr(tile::kMostlyIdentityAttr) || fusesWithSum(op) ? 0 : slots,
        op->getResult(0).getType());
  if (isa<arith::SIToFPOp, arith::UIToFPOp, arith::FPToSIOp, arith::FPToUIOp,
          tile::CastOp>(op)) {
    Type from = getElementTypeOrSelf(op->getOperand(0)),
         to = getElementTypeOrSelf(op->getResult(0));
    if (from.isInteger(32) && to.isF32())
      return useAlu(slots, machine.aluPerCycle);
    // A short integer is widened, biased and rounded in the ALU.
    if (isa<FloatType>(from) != isa<FloatType>(to))
      return from.isInteger() && from.getIntOrFloatBitWidth() <= 16
                 ? useAlu(3 * slots, machine.aluPerCycle)
                 : useSpecial(slots);
  }
  // Two elements at once.
  if (isa<arith::TruncFOp, tile::CastOp>(op))
    return useAlu(slots / 2, machine.aluPerCycle);
  if (!isa<arith::DivFOp>(op) &&
      (!isa<MathDialect>(op->getDialect()) ||
       isa<AbsFOp, AbsIOp, ClampFOp, CopySignOp>(op)))
    return useAlu(slots, machine.aluPerCycle);

  auto flagged = dyn_cast<arith::ArithFastMathInterface>(op);
  if (!flagged || !bitEnumContainsAll(flagged.getFastMathFlagsAttr().getValue(),
                                      arith::FastMathFlags::afn))
    useAlu(exactFunctionOps * slots, machine.fmaPerCycle);
  else if (!isa<Exp2Op, Log2Op, RsqrtOp, TanhOp>(op))
    useAlu(slots, machine.fmaPerCycle);
  auto polynomial = tile::Polynomial::get(op);
  int64_t spared = slots * polynomial.share / tile::Polynomial::period;
  useAlu(polynomialAluOps * spared, machine.aluPerCycle);
  useFma(countFmaOps(polynomial) * spared, op->getResult(0).getType());
  useSpecial(slots - spared);
}

void Estimator::add(Operation *op) {
  if (int64_t bytes = countStagedBytes(op)) {
    useShared(2 * bytes);
    drain();
    total.issue += 2 * machine.barrierLatency.value;
  }
  llvm::TypeSwitch<Operation *>(op)
      .Case<pipe::MmaOp, pipe::AccumulateOp>([&](auto mma) { addMma(mma); })
      .Case([&](pipe::RescaleOp rescale) { addRescale(rescale); })
      .Case<pipe::ReadOp, pipe::WriteOp>(
          [&](auto access) { addSlotAccess(access.getRing().getType()); })
      .Case<pipe::CopyInOp, pipe::CopyOutOp>(
          [&](auto) { total.issue += machine.copyIssue.value; })
      .Case<tile::ReduceOp, tile::ScanOp>([&](auto) { addReduction(op); })
      .Case([&](tile::MmaOp mma) {
        // `mma.sync` blocks its warp, and reaches about half the peak rate.
        useAlu(
            countSlots(mma.getType()) * mma.getA().getType().getShape().back(),
            tile::hasWarpMmaTypes(mma)
                ? Figure{std::max<int64_t>(machine.mmaFlopsPerCycle16.value / 4,
                                           1)}
                : machine.fmaPerCycle);
      })
      .Case([&](tile::AccessOpInterface) {
        useAlu(countSlots(op), machine.aluPerCycle);
      })
      // A branch costs its dearer side at most.
      .Case([&](RegionBranchOpInterface) {
        for (Region &region :
             op->getRegions().drop_front(op->hasAttr(tile::kSeldomAttr)))
          for (Operation &nested : region.getOps())
            add(&nested);
      })
      .Case([](pipe::PickOp) {})
      .Default([&](auto) {
        if (isa<pipe::PipeDialect>(op->getDialect()))
          total.issue += machine.aluLatency.value;
        else if (op->hasTrait<OpTrait::Elementwise>())
          addElementwise(op);
      });
}

Cost gpuc::estimateCost(ArrayRef<Operation *> ops, const Machine &machine,
                        unsigned parts) {
  Estimator estimator(machine, parts);
  for (Operation *op : ops)
    estimator.add(op);
  Cost cost = estimator.finish();
  cost.issue = std::max<int64_t>(cost.issue, 1);
  return cost;
}
