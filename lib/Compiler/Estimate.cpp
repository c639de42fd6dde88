//===- Estimate.cpp - Model the time of a call ----------------------------===//

#include "gpuc/Compiler/Estimate.h"

#include "HostCode.h"
#include "Session.h"
#include "gpuc/Dialect/Tile/Passes.h"
#include "gpuc/Runtime/HostArithmetic.h"
#include "gpuc/Target/Machine.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace gpuc;
namespace json = llvm::json;

// Rough figures, which only have to order the candidates.
static constexpr double globalBytesPerCycle = 64, globalLatency = 700;
static constexpr double spilledBytesThatDouble = 256;
static constexpr int64_t maxResidentCtas = 16, sampledPoints = 61;

namespace {

/// The time of two things that overlap, though not perfectly.
double overlap(double a, double b) {
  return std::max(a, b) + std::min(a, b) / 8;
}

/// What one SM spends.
struct Work {
  double cycles = 0;
  double bytes = 0;
  /// Waits for global memory that no schedule hides.
  double waits = 0;

  void add(const Work &other, double times = 1) {
    cycles += other.cycles * times;
    bytes += other.bytes * times;
    waits += other.waits * times;
  }

  double getBusyCycles() const {
    return overlap(cycles, bytes / globalBytesPerCycle);
  }
};

/// The parts of the report that the model uses.
struct Kernel {
  int64_t residentCtas = 1;
  double slowdown = 1;
};
struct Schedule {
  double interval = 0;
  double stages = 1;
};

using Size = std::optional<int64_t>;

class Estimator {
public:
  Estimator(const Machine &machine, unsigned smCount)
      : machine(machine), smCount(smCount) {}

  void readReport(const json::Value &report, StringRef function);
  void bind(BlockArgument parameter, const runtime::Argument &argument);
  Work visit(Block &block);
  bool isFalse(Value condition) const { return get(condition) == 0; }

private:
  Size get(OpFoldResult value) const;
  void set(Value value, int64_t number) {
    known[value] = IntegerAttr::get(
        value.getType(),
        APInt(64, number).zextOrTrunc(tile::getBitWidth(value.getType())));
  }
  /// Sets `counter` for the trip that lies at `fraction` of the range, and
  /// returns the number of trips.
  double enter(Value counter, OpFoldResult lower, OpFoldResult upper,
               OpFoldResult step, double fraction);
  void evaluate(Operation &op);
  Work visitTiles(Operation &op) const;
  Work visit(scf::IfOp branch);
  Work visit(scf::ForOp loop);
  Work visit(scf::ForallOp launch);

  const Machine &machine;
  double smCount;
  llvm::StringMap<Schedule> schedules;
  /// Of the launches that are yet to be visited, from the last to the next.
  SmallVector<Kernel> kernels;
  DenseMap<Value, IntegerAttr> known;
  DenseMap<Value, SmallVector<Size>> shapes;
  /// Stands for a range that depends on memory, alike for all candidates.
  int64_t longestExtent = 1;
};

} // namespace

static ArrayRef<json::Value> getList(const json::Value &value, StringRef key) {
  const json::Object *object = value.getAsObject();
  const json::Array *list = object ? object->getArray(key) : nullptr;
  return list ? ArrayRef(list->data(), list->size()) : ArrayRef<json::Value>();
}

void Estimator::readReport(const json::Value &report, StringRef function) {
  for (const json::Value &entry : llvm::reverse(getList(report, "kernels"))) {
    const json::Object *kernel = entry.getAsObject();
    if (!kernel || kernel->getString("function") != function ||
        kernel->getString("variant") == "general")
      continue;
    double registers = kernel->getNumber("threads").value_or(1) *
                       kernel->getNumber("entry_registers").value_or(1);
    double resident =
        static_cast<double>(machine.registersPerSM) / std::max(registers, 1.0);
    kernels.push_back({std::clamp<int64_t>(static_cast<int64_t>(resident), 1,
                                           maxResidentCtas),
                       1 + kernel->getNumber("spill_bytes").value_or(0) /
                               spilledBytesThatDouble});
    for (const json::Value &each : getList(entry, "loops")) {
      const json::Object *loop = each.getAsObject();
      if (!loop || !loop->getNumber("interval"))
        continue;
      // Of the loops that come from one, the one without masks runs the most.
      Schedule next{*loop->getNumber("interval"),
                    loop->getNumber("stages").value_or(1)};
      Schedule &kept =
          schedules.try_emplace(loop->getString("location").value_or(""), next)
              .first->second;
      if (next.interval < kept.interval)
        kept = next;
    }
  }
}

void Estimator::bind(BlockArgument parameter,
                     const runtime::Argument &argument) {
  if (const auto *array = std::get_if<runtime::Array>(&argument)) {
    shapes[parameter].assign(array->shape.begin(), array->shape.end());
    for (int64_t extent : array->shape)
      longestExtent = std::max(longestExtent, extent);
  } else if (const auto *number = std::get_if<int64_t>(&argument);
             number && parameter.getType().isIntOrIndex()) {
    set(parameter, *number);
  }
}

Size Estimator::get(OpFoldResult value) const {
  auto number = isa<Value>(value)
                    ? known.lookup(cast<Value>(value))
                    : dyn_cast<IntegerAttr>(cast<Attribute>(value));
  return number ? number.getValue().trySExtValue() : std::nullopt;
}

double Estimator::enter(Value counter, OpFoldResult lower, OpFoldResult upper,
                        OpFoldResult step, double fraction) {
  Size first = get(lower), end = get(upper);
  auto stride =
      static_cast<double>(std::max<int64_t>(get(step).value_or(1), 1));
  known.erase(counter);
  if (!first || !end)
    return std::ceil(static_cast<double>(longestExtent) / stride);
  double trips = std::max(
      0.0, std::ceil((static_cast<double>(*end) - static_cast<double>(*first)) /
                     stride));
  set(counter, static_cast<int64_t>(
                   *first + static_cast<uint64_t>(std::floor(trips * fraction) *
                                                  stride)));
  return trips;
}

/// Finds the value of a scalar or the shape of a view, if its inputs are known.
void Estimator::evaluate(Operation &op) {
  if (op.getNumResults() != 1)
    return;
  Value result = op.getResult(0);
  known.erase(result);
  if (auto view = dyn_cast<memref::SubViewOp>(op)) {
    SmallVector<Size> shape;
    llvm::SmallBitVector dropped = view.getDroppedDims();
    for (auto [dimension, size] : llvm::enumerate(view.getMixedSizes()))
      if (!dropped[dimension])
        shape.push_back(get(size));
    shapes[result] = std::move(shape);
  } else if (auto scratch = dyn_cast<memref::AllocOp>(op)) {
    shapes[result] = llvm::map_to_vector(
        scratch.getMixedSizes(), [&](OpFoldResult size) { return get(size); });
  } else if (auto dim = dyn_cast<memref::DimOp>(op)) {
    SmallVector<Size> shape = shapes.lookup(dim.getSource());
    if (auto index = static_cast<size_t>(get(dim.getIndex()).value_or(-1));
        index < shape.size())
      if (Size extent = shape[index])
        set(result, *extent);
  } else if (isa<arith::ArithDialect>(op.getDialect()) &&
             result.getType().isIntOrIndex()) {
    auto operands =
        llvm::map_to_vector(op.getOperands(), [&](Value operand) -> Attribute {
          return known.lookup(operand);
        });
    SmallVector<OpFoldResult> folded;
    if (!llvm::is_contained(operands, Attribute()) &&
        succeeded(op.fold(operands, folded)) && !folded.empty())
      if (Size number = get(folded.front()))
        set(result, *number);
  }
}

Work Estimator::visitTiles(Operation &op) const {
  double elements = 0, bytes = 0;
  for (Type type :
       llvm::concat<const Type>(SmallVector<Type>(op.getOperandTypes()),
                                SmallVector<Type>(op.getResultTypes()))) {
    auto tile = dyn_cast<RankedTensorType>(type);
    if (!tile || !tile.hasStaticShape() ||
        !tile::isElementType(tile.getElementType()))
      continue;
    auto count = static_cast<double>(tile.getNumElements());
    elements = std::max(elements, count);
    bytes = std::max(bytes,
                     count * tile::getStorageBits(tile.getElementType()) / 8);
  }
  if (auto mma = dyn_cast<tile::MmaOp>(op)) {
    auto left = cast<ShapedType>(mma->getOperand(0).getType()),
         sum = cast<ShapedType>(mma.getType());
    int64_t columns = sum.getShape().back();
    return {.cycles = static_cast<double>(machine.countMmaCycles(
                sum.getNumElements() / columns, columns, left.getShape().back(),
                std::max(8U, left.getElementTypeBitWidth())))};
  }
  if (llvm::any_of(op.getOperandTypes(), llvm::IsaPred<MemRefType>))
    return {.bytes = bytes};
  if (!op.hasTrait<OpTrait::Elementwise>() &&
      !isa<tile::ReduceOp, tile::ScanOp>(op))
    return {};
  return {.cycles = elements / static_cast<double>(machine.fmaPerCycle.value)};
}

Work Estimator::visit(scf::IfOp branch) {
  Size condition = get(branch.getCondition());
  Work work;
  for (Value result : branch.getResults())
    known.erase(result);
  for (Region &region : branch->getRegions()) {
    bool isThen = &region == &branch.getThenRegion();
    if (region.empty() || (condition && (*condition != 0) != isThen))
      continue;
    work.add(visit(region.front()), condition ? 1 : 0.5);
    for (auto [result, value] :
         llvm::zip(branch.getResults(),
                   region.front().getTerminator()->getOperands()))
      if (Size number = get(value); number && condition)
        set(result, *number);
  }
  return work;
}

Work Estimator::visit(scf::ForOp loop) {
  double trips = enter(loop.getInductionVar(), loop.getLowerBound(),
                       loop.getUpperBound(), loop.getStep(), 0.5);
  Work trip = visit(*loop.getBody()), work;
  auto schedule = schedules.find(formatLocation(loop.getLoc()));
  bool isInnermost = !tile::enclosesOp<scf::ForOp>(loop);
  if (schedule != schedules.end() && isInnermost && trips > 0) {
    trip.cycles = schedule->second.interval;
    work.cycles = (schedule->second.stages - 1) * trip.cycles;
  } else if (trip.bytes > 0 && isInnermost) {
    trip.waits += 1;
  }
  work.add(trip, trips);
  return work;
}

Work Estimator::visit(scf::ForallOp launch) {
  Kernel kernel = kernels.empty() ? Kernel() : kernels.pop_back_val();
  double points = 1, longest = 0;
  Work mean;
  for (int64_t sample = 0; sample < sampledPoints; ++sample) {
    points = 1;
    for (auto [dimension, counter, lower, upper, step] :
         llvm::enumerate(launch.getInductionVars(), launch.getMixedLowerBound(),
                         launch.getMixedUpperBound(), launch.getMixedStep())) {
      // The number of samples is prime, so each dimension gets them all, in an
      // order of its own.
      auto place =
          static_cast<double>(sample * (1 + 17 * dimension) % sampledPoints);
      points *=
          enter(counter, lower, upper, step, (place + 0.5) / sampledPoints);
    }
    Work point = visit(*launch.getBody());
    mean.add(point, 1.0 / sampledPoints);
    longest = std::max(longest, point.getBusyCycles());
  }
  if (points == 0)
    return {};
  double perSm = std::ceil(points / smCount);
  double busy = std::max(perSm * mean.getBusyCycles(), longest);
  double waiting = std::ceil(perSm / static_cast<double>(kernel.residentCtas)) *
                   (1 + mean.waits) * globalLatency;
  return {.cycles = kernel.slowdown * overlap(busy, waiting) + globalLatency};
}

Work Estimator::visit(Block &block) {
  Work work;
  for (Operation &op : block) {
    if (auto branch = dyn_cast<scf::IfOp>(op)) {
      work.add(visit(branch));
    } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
      work.add(visit(loop));
    } else if (auto launch = dyn_cast<scf::ForallOp>(op)) {
      work.add(visit(launch));
    } else if (auto open = dyn_cast<scf::WhileOp>(op)) {
      // Nothing tells how many trips it makes.
      work.add(visit(*open.getBeforeBody()));
      work.add(visit(*open.getAfterBody()));
    } else {
      evaluate(op);
      work.add(visitTiles(op));
    }
  }
  return work;
}

llvm::Expected<double>
gpuc::estimateCycles(const runtime::Manifest &manifest,
                     const runtime::Function &function,
                     ArrayRef<runtime::Argument> arguments, unsigned smCount) {
  const Machine *machine = Machine::lookup(manifest.target);
  Session session;
  OwningOpRef<ModuleOp> module =
      session.parse(manifest.source, manifest.sourceName);
  PassManager pm(&session.context);
  pm.addPass(tile::createInlineCalls());
  if (!module || failed(pm.run(*module)))
    return llvm::createStringError(session.takeDiagnostics());
  auto source = module->lookupSymbol<func::FuncOp>(function.name);
  if (!machine || !source || source.isExternal() ||
      source.getNumArguments() != arguments.size())
    return llvm::createStringError("the time of '" + function.name +
                                   "' cannot be modelled from its source");

  Estimator estimator(*machine, std::max(smCount, 1U));
  estimator.readReport(manifest.report, function.name);
  for (auto [parameter, argument] : llvm::zip(source.getArguments(), arguments))
    estimator.bind(parameter, argument);
  double cycles = estimator.visit(source.front()).cycles;
  for (auto check : source.getOps<cf::AssertOp>())
    if (estimator.isFalse(check.getArg()))
      return runtime::failAt(function, formatLocation(check.getLoc()),
                             check.getMsg());
  return cycles;
}
