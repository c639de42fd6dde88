//===- Interpreter.cpp - Values and control flow --------------------------===//

#include "Execution.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::interpreter;

/// These bound the interpreter's stack, its memory and the time between
/// polls. They lie far beyond what can be compiled.
constexpr unsigned kMaxDepth = 512;
constexpr int64_t kMaxElements = int64_t{1} << 20;

constexpr int64_t kWorkBetweenPolls = 1 << 14;
constexpr std::chrono::milliseconds kTimeBetweenPolls(10);

int64_t interpreter::countElements(Type scalarOrTile) {
  return ShapedType::getNumElements(tile::getShape(scalarOrTile));
}

bool interpreter::advance(MutableArrayRef<int64_t> point,
                          ArrayRef<int64_t> shape) {
  for (size_t dim = point.size(); dim-- > 0; point[dim] = 0)
    if (++point[dim] < shape[dim])
      return true;
  return false;
}

std::string interpreter::formatPoint(ArrayRef<int64_t> point) {
  return llvm::formatv("[{0}]", llvm::make_range(point.begin(), point.end()));
}

std::string interpreter::formatPoint(int64_t position,
                                     ArrayRef<int64_t> shape) {
  return formatPoint(delinearize(position, computeStrides(shape)));
}

//===----------------------------------------------------------------------===//
// Values and faults
//===----------------------------------------------------------------------===//

Data Execution::get(ValueRange values) const {
  Data data;
  for (Value value : values)
    data.push_back(get(value));
  return data;
}

int64_t Execution::getSigned(OpFoldResult scalar) const {
  if (auto value = dyn_cast<Value>(scalar))
    return Format(value.getType()).toSigned(getElements(value).front());
  return cast<IntegerAttr>(cast<Attribute>(scalar)).getInt();
}

Point Execution::getSigned(ArrayRef<OpFoldResult> scalars) const {
  Point point;
  for (OpFoldResult scalar : scalars)
    point.push_back(getSigned(scalar));
  return point;
}

LogicalResult Execution::set(Value value, Datum datum) {
  (*frame)[value] = std::move(datum);
  return success();
}

LogicalResult Execution::set(ValueRange values, FailureOr<Data> data) {
  if (failed(data))
    return failure();
  for (auto [value, datum] : llvm::zip_equal(values, *data))
    (*frame)[value] = std::move(datum);
  return success();
}

InFlightDiagnostic Execution::fail(Operation *op, Fault kind) {
  bool isProgramsFault = kind == Fault::Access || kind == Fault::Trap;
  fault = isProgramsFault && !launch ? Fault::Host : kind;
  InFlightDiagnostic error = emitError(op->getLoc());
  if (launch && (isProgramsFault || kind == Fault::StepLimit))
    error.attachNote(launch->getLoc())
        << "in iteration " << formatPoint(iteration) << " of this launch";
  return error;
}

LogicalResult Execution::countStep(Operation *op) {
  if (++steps > options.maxSteps)
    return fail(op, Fault::StepLimit)
           << "still running after " << options.maxSteps
           << " loop trips and calls";
  return success();
}

LogicalResult Execution::countWork(Operation *op, int64_t elements) {
  workSincePoll += elements;
  if (workSincePoll < kWorkBetweenPolls || !options.interrupted)
    return success();
  workSincePoll = 0;
  auto now = std::chrono::steady_clock::now();
  if (now - lastPoll < kTimeBetweenPolls)
    return success();
  lastPoll = now;
  if (options.interrupted())
    return fail(op, Fault::Interrupted) << "interrupted";
  return success();
}

LogicalResult Execution::checkTypes(Operation *op) {
  for (Type type : op->getResultTypes()) {
    auto memref = dyn_cast<MemRefType>(type);
    if (!tile::isElementType(memref ? memref.getElementType() : type) &&
        !tile::isValidTile(type))
      return fail(op, Fault::Unsupported)
             << type << " is not a type of the source language";
    int64_t count = countElements(type);
    if (count > kMaxElements)
      return fail(op, Fault::Unsupported)
             << "cannot interpret a tile of more than " << kMaxElements
             << " elements";
    if (failed(countWork(op, count)))
      return failure();
  }
  return success();
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

FailureOr<Data> Execution::runRegion(Region &region, Data arguments) {
  Operation *parent = region.getParentOp();
  llvm::SaveAndRestore deeper(depth, depth + 1);
  if (depth > kMaxDepth)
    return fail(parent, Fault::Unsupported)
           << "calls and regions nest more than " << kMaxDepth << " deep";
  if (!region.hasOneBlock())
    return fail(parent, Fault::Unsupported)
           << "branches are not part of the source language; use 'scf'";
  Block &block = region.front();
  if (failed(countWork(parent, 1)) ||
      failed(set(block.getArguments(), std::move(arguments))))
    return failure();
  for (Operation &op : block.without_terminator())
    if (failed(checkTypes(&op)) || failed(runOp(&op)))
      return failure();
  return get(block.getTerminator()->getOperands());
}

LogicalResult Execution::runOp(Operation *op) {
  if (op->hasTrait<OpTrait::Elementwise>() && !isa<tile::InlinePtxOp>(op))
    return runElementwise(op);
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case<arith::ConstantOp, func::CallOp, scf::ForallOp, scf::ForOp,
            scf::IfOp, scf::WhileOp, memref::AllocOp, memref::CastOp,
            memref::DimOp, memref::SubViewOp, tile::AtomicOp, tile::BitcastOp,
            tile::BroadcastOp, tile::ConcatenateOp, tile::InsertOp,
            tile::IotaOp, tile::MmaOp, tile::PrintOp, tile::ReduceOp,
            tile::ScanOp, tile::SliceOp, tile::TakeOp, tile::TransposeOp>(
          [&](auto known) { return run(known); })
      .Case<tile::LoadOp, tile::GatherOp>(
          [&](auto read) { return runRead(read, read.getPadding()); })
      .Case<tile::StoreOp, tile::ScatterOp>(
          [&](auto write) { return runWrite(write, write.getValue()); })
      .Case([&](tile::ReshapeOp reshape) {
        return set(reshape.getResult(), get(reshape.getSource()));
      })
      .Case([&](tensor::SplatOp splat) {
        return set(splat.getResult(),
                   Elements(countElements(splat.getType()),
                            getElements(splat.getInput()).front()));
      })
      .Case([&](tensor::ExtractOp) { return runExtract(op); })
      .Case([&](cf::AssertOp check) { return runAssert(op, check.getMsg()); })
      .Case([&](tile::AssertOp check) {
        return runAssert(op, check.getMessage());
      })
      .Case([](memref::DeallocOp) { return success(); })
      .Case([&](tile::InlinePtxOp) {
        return fail(op, Fault::Unsupported)
               << "inline PTX cannot be interpreted; emulate the function";
      })
      .Default([&](Operation *) { return runElementwise(op); });
}

LogicalResult Execution::runElementwise(Operation *op) {
  if (auto select = dyn_cast<arith::SelectOp>(op);
      select && !tile::isTile(select.getCondition().getType()))
    return set(select.getResult(),
               get(getElements(select.getCondition()).front()
                       ? select.getTrueValue()
                       : select.getFalseValue()));

  auto [entry, isNew] = elementwiseOps.try_emplace(op);
  if (isNew && llvm::none_of(op->getOperandTypes(), llvm::IsaPred<MemRefType>))
    entry->second = describeElementwise(op);
  const ElementwiseOp &meaning = entry->second;
  if (meaning.results.empty())
    return fail(op, Fault::Unsupported)
           << "'" << op->getName() << "' is not part of the source language";

  // An op with fewer operands ignores the repeated ones.
  Data operands = get(op->getOperands());
  operands.resize(3, Datum(operands.front()));
  const Elements &a = *operands[0].elements, &b = *operands[1].elements,
                 &c = *operands[2].elements;
  if (a.size() != b.size() || a.size() != c.size())
    return fail(op, Fault::Unsupported) << "the operands differ in shape";
  for (size_t i = 0; meaning.check && i < a.size(); ++i)
    if (const char *problem = meaning.check(a[i], b[i])) {
      ArrayRef<int64_t> shape = tile::getShape(op->getResult(0).getType());
      return fail(op, Fault::Trap)
             << problem
             << (shape.empty() ? "" : " at " + formatPoint(i, shape));
    }
  Data results;
  for (const ElementFunction &function : meaning.results) {
    Elements result(a.size());
    for (size_t i = 0; i < a.size(); ++i)
      result[i] = function(a[i], b[i], c[i]);
    results.emplace_back(std::move(result));
  }
  return set(op->getResults(), std::move(results));
}

LogicalResult Execution::run(arith::ConstantOp op) {
  auto getBits = [](const APFloat &value) {
    return value.bitcastToAPInt().getZExtValue();
  };
  Elements elements;
  if (auto integer = dyn_cast<IntegerAttr>(op.getValue()))
    elements.push_back(integer.getValue().getZExtValue());
  else if (auto real = dyn_cast<FloatAttr>(op.getValue()))
    elements.push_back(getBits(real.getValue()));
  else if (auto integers = dyn_cast<DenseIntElementsAttr>(op.getValue()))
    for (const APInt &value : integers)
      elements.push_back(value.getZExtValue());
  else if (auto reals = dyn_cast<DenseFPElementsAttr>(op.getValue()))
    llvm::append_range(elements, llvm::map_range(reals, getBits));
  if (elements.empty() || isa<MemRefType>(op.getType()))
    return fail(op, Fault::Unsupported)
           << "a constant must be a number or a 'dense' tile";
  return set(op.getResult(), std::move(elements));
}

LogicalResult Execution::runAssert(Operation *op, StringRef message) {
  const Elements &condition = getElements(op->getOperand(0));
  const Bits *first = llvm::find(condition, 0);
  if (first == condition.end())
    return success();
  ArrayRef<int64_t> shape = tile::getShape(op->getOperand(0).getType());
  return fail(op, Fault::Trap)
         << "assertion failed"
         << (shape.empty()
                 ? ""
                 : " at " + formatPoint(first - condition.begin(), shape))
         << ": " << message;
}

LogicalResult Execution::run(tile::PrintOp op) {
  ArrayRef<int64_t> shape;
  for (Type type : op.getArgs().getTypes())
    if (tile::isTile(type))
      shape = tile::getShape(type);
  raw_ostream &os = *options.output;
  for (int64_t i : llvm::seq(ShapedType::getNumElements(shape))) {
    if (!shape.empty())
      os << formatPoint(i, shape) << ' ';
    StringRef rest = op.getFormat();
    for (Value argument : op.getArgs()) {
      auto [before, after] = rest.split("{}");
      rest = after;
      os << before;
      Format format(argument.getType());
      Bits bits =
          getElements(argument)[tile::isTile(argument.getType()) ? i : 0];
      if (format.isFloat())
        os << llvm::format("%g", format.decode(bits));
      else if (format.getWidth() == 1)
        os << bits;
      else
        os << format.toSigned(bits);
    }
    os << rest << '\n';
  }
  os.flush();
  return success();
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

FailureOr<Data> Execution::call(Operation *caller, func::FuncOp function,
                                Data arguments) {
  if (function.isExternal())
    return fail(caller, Fault::Unsupported)
           << "'" << function.getName() << "' has no body";
  DenseMap<Value, Datum> values;
  llvm::SaveAndRestore callee(frame, &values);
  return runRegion(function.getBody(), std::move(arguments));
}

LogicalResult Execution::run(func::CallOp op) {
  if (failed(countStep(op)))
    return failure();
  auto callee =
      symbols.lookupNearestSymbolFrom<func::FuncOp>(op, op.getCalleeAttr());
  return set(op.getResults(), call(op, callee, get(op.getOperands())));
}

/// The trips from `lower` to `upper`, which `isBelow`, in positive steps.
static uint64_t countTrips(bool isBelow, uint64_t lower, uint64_t upper,
                           uint64_t step) {
  return isBelow ? llvm::divideCeil(upper - lower, step) : 0;
}

LogicalResult Execution::run(scf::ForallOp op) {
  if (launch)
    return fail(op, Fault::Unsupported) << "launches cannot be nested";
  if (!op.getOutputs().empty())
    return fail(op, Fault::Unsupported)
           << "a launch cannot have 'shared_outs'; store its results";
  Point lower = getSigned(op.getMixedLowerBound()),
        upper = getSigned(op.getMixedUpperBound()),
        step = getSigned(op.getMixedStep()), trips;
  for (auto [from, to, by] : llvm::zip(lower, upper, step)) {
    if (by <= 0)
      return fail(op, Fault::Trap) << "the step " << by << " is not positive";
    trips.push_back(
        std::min<uint64_t>(countTrips(from < to, from, to, by), INT64_MAX));
  }
  if (llvm::is_contained(trips, 0))
    return success();

  llvm::SaveAndRestore<Operation *> inside(launch, op);
  llvm::SaveAndRestore hostSteps(steps);
  Point point(trips.size(), 0);
  do {
    Data variables;
    iteration.clear();
    for (auto [from, by, trip] : llvm::zip(lower, step, point)) {
      Bits variable = from + static_cast<Bits>(by) * trip;
      iteration.push_back(variable);
      variables.emplace_back(Elements{variable});
    }
    steps = 0;
    if (failed(runRegion(op.getRegion(), std::move(variables))))
      return failure();
  } while (advance(point, trips));
  return success();
}

LogicalResult Execution::run(scf::ForOp op) {
  Format format(op.getStep().getType());
  bool isUnsigned = op.getUnsignedCmp();
  auto read = [&](Value value) -> uint64_t {
    return isUnsigned ? getElements(value).front() : getSigned(value);
  };
  uint64_t lower = read(op.getLowerBound()), upper = read(op.getUpperBound()),
           step = read(op.getStep());
  auto isBelow = [&](uint64_t a, uint64_t b) {
    return isUnsigned ? a < b
                      : static_cast<int64_t>(a) < static_cast<int64_t>(b);
  };
  if (!isBelow(0, step))
    return fail(op, Fault::Trap)
           << "the step " << getSigned(op.getStep()) << " is not positive";

  FailureOr<Data> carried = get(op.getInitArgs());
  uint64_t trips = countTrips(isBelow(lower, upper), lower, upper, step);
  for (uint64_t trip = 0; trip < trips && succeeded(carried); ++trip) {
    if (failed(countStep(op)))
      return failure();
    carried->insert(carried->begin(),
                    Elements{format.wrap(lower + trip * step)});
    carried = runRegion(op.getRegion(), std::move(*carried));
  }
  return set(op.getResults(), std::move(carried));
}

LogicalResult Execution::run(scf::IfOp op) {
  Region &region = getElements(op.getCondition()).front() ? op.getThenRegion()
                                                          : op.getElseRegion();
  return region.empty() ? success()
                        : set(op.getResults(), runRegion(region, {}));
}

LogicalResult Execution::run(scf::WhileOp op) {
  FailureOr<Data> carried = get(op.getInits());
  while (succeeded(carried)) {
    carried = runRegion(op.getBefore(), std::move(*carried));
    if (failed(carried))
      break;
    bool continues = carried->front().elements->front();
    carried->erase(carried->begin());
    if (!continues)
      break;
    if (failed(countStep(op)))
      return failure();
    carried = runRegion(op.getAfter(), std::move(*carried));
  }
  return set(op.getResults(), std::move(carried));
}

std::optional<Fault> interpreter::interpret(func::FuncOp function,
                                            ArrayRef<Argument> arguments,
                                            const Options &options) {
  Data data;
  for (auto [type, given] :
       llvm::zip_equal(function.getArgumentTypes(), arguments)) {
    if (isa<MemRefType>(type))
      data.emplace_back(View{.base = reinterpret_cast<char *>(given.bits),
                             .shape = Point(given.shape),
                             .strides = Point(given.strides)});
    else
      data.emplace_back(Elements{Format(type).wrap(given.bits)});
  }
  Execution execution(options);
  if (failed(execution.call(function, function, std::move(data))))
    return execution.getFault();
  return std::nullopt;
}
