//===- HostCode.cpp - Host functions as manifest entries ------------------===//
//
// The runtime computes in 64 bits. A narrower integer is held sign-extended,
// and is zero-extended for the ops that take it as unsigned.
//
//===----------------------------------------------------------------------===//

#include "HostCode.h"

#include "HostFloats.h"
#include "gpuc/Dialect/Pipe/Pairs.h"
#include "gpuc/Dialect/Pipe/Pipe.h"
#include "gpuc/Dialect/Tile/PointOrder.h"
#include "gpuc/Runtime/Scratch.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace gpuc;
using runtime::HostOp;
using runtime::ValueId;

std::string gpuc::formatLocation(Location loc) {
  auto file = loc->findInstanceOf<FileLineColLoc>();
  if (!file)
    return "";
  return llvm::json::fixUTF8((file.getFilename().getValue() + ":" +
                              Twine(file.getLine()) + ":" +
                              Twine(file.getColumn()))
                                 .str());
}

//===----------------------------------------------------------------------===//
// Arguments
//===----------------------------------------------------------------------===//

static FailureOr<runtime::ScalarType> translateType(Location loc, Type type) {
  std::string name;
  llvm::raw_string_ostream(name) << type;
  if (auto scalar = runtime::parseScalarType(name))
    return *scalar;
  return emitError(loc) << "an argument cannot have the type " << type;
}

static FailureOr<runtime::ScalarType> translateElement(Location loc,
                                                       Type type) {
  return type.isTF32() ? runtime::ScalarType::F32 : translateType(loc, type);
}

static std::vector<runtime::StaticSize>
translateSizes(ArrayRef<int64_t> sizes) {
  std::vector<runtime::StaticSize> result;
  for (int64_t size : sizes)
    result.push_back(ShapedType::isDynamic(size) ? std::nullopt
                                                 : std::optional(size));
  return result;
}

FailureOr<runtime::ArgumentSpec>
gpuc::translateArgument(func::FuncOp function, BlockArgument argument) {
  std::string name = tile::getArgumentName(argument);
  auto type = dyn_cast<MemRefType>(argument.getType());
  auto scalar = type
                    ? translateElement(argument.getLoc(), type.getElementType())
                    : translateType(argument.getLoc(), argument.getType());
  if (failed(scalar))
    return failure();
  if (!type)
    return runtime::ArgumentSpec{name, *scalar};

  auto get = [&](StringRef attr) {
    return function.getArgAttr(argument.getArgNumber(), attr);
  };
  runtime::MemRefSpec memref;
  memref.element = *scalar;
  memref.shape = translateSizes(type.getShape());
  if (!type.getLayout().isIdentity())
    memref.strides = translateSizes(type.getStridesAndOffset().first);
  memref.read = get(tile::kReadAttr) != nullptr;
  memref.written = get(tile::kWrittenAttr) != nullptr;
  memref.mayAlias = get(tile::kMayAliasAttr) != nullptr;
  if (Attribute alignment = get(tile::kAlignAttr))
    memref.alignment = cast<IntegerAttr>(alignment).getValue().getZExtValue();
  return runtime::ArgumentSpec{name, memref};
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

namespace {

class Translation {
public:
  FailureOr<runtime::Function> run(func::FuncOp source);

private:
  LogicalResult translate(Operation *op);
  /// None if the runtime cannot evaluate `op`, which has one result.
  std::optional<ValueId> translateValue(Operation *op);
  ValueId translateComparison(arith::CmpIOp op);
  void translateMetadata(memref::ExtractStridedMetadataOp op);
  LogicalResult translateScratch(memref::AllocOp op);
  LogicalResult translateBranch(scf::IfOp op);
  void translateAssertion(cf::AssertOp op);
  LogicalResult translateDispatch(pipe::DispatchOp op);

  ValueId add(runtime::HostValue value) {
    function.values.push_back(std::move(value));
    return function.values.size() - 1;
  }
  ValueId extend(HostOp kind, ValueId id, Type type);
  ValueId getUnsigned(Value value) {
    return extend(HostOp::ExtU, ids.at(value), value.getType());
  }
  ValueId getConstant(int64_t value) {
    return add({.op = HostOp::Constant, .constant = value});
  }
  /// Whether `value` is a memref that `query` knows.
  bool isQueryable(Value value) const {
    return isa<MemRefType>(value.getType()) &&
           (isa<BlockArgument>(value) || buffers.contains(value));
  }
  /// A property of an argument or of scratch memory.
  ValueId query(HostOp kind, Value source, unsigned dimension = 0);
  std::vector<ValueId> getIds(ValueRange values);

  runtime::Function function;
  DenseMap<Value, ValueId> ids;
  /// Positions in `function.scratch`.
  DenseMap<Value, unsigned> buffers;
  /// Of each `scf.if` around the current op, from the outermost: its condition,
  /// and whether this is its `then` side.
  SmallVector<std::pair<ValueId, bool>> branches;
  /// For the next launch.
  std::vector<runtime::Requirement> requirements;
  std::optional<ValueId> hasPairs;
};

struct BinaryOp {
  HostOp op;
  bool isUnsigned = false;
};

} // namespace

static std::optional<BinaryOp> matchBinaryOp(Operation *op) {
  return TypeSwitch<Operation *, std::optional<BinaryOp>>(op)
      .Case([](arith::AddIOp) { return BinaryOp{HostOp::Add}; })
      .Case([](arith::SubIOp) { return BinaryOp{HostOp::Sub}; })
      .Case([](arith::MulIOp) { return BinaryOp{HostOp::Mul}; })
      .Case([](arith::DivSIOp) { return BinaryOp{HostOp::DivS}; })
      .Case([](arith::DivUIOp) { return BinaryOp{HostOp::DivU, true}; })
      .Case([](arith::RemSIOp) { return BinaryOp{HostOp::RemS}; })
      .Case([](arith::RemUIOp) { return BinaryOp{HostOp::RemU, true}; })
      .Case([](arith::CeilDivSIOp) { return BinaryOp{HostOp::CeilDivS}; })
      .Case([](arith::CeilDivUIOp) { return BinaryOp{HostOp::CeilDivU, true}; })
      .Case([](arith::FloorDivSIOp) { return BinaryOp{HostOp::FloorDivS}; })
      .Case([](arith::MinSIOp) { return BinaryOp{HostOp::MinS}; })
      .Case([](arith::MinUIOp) { return BinaryOp{HostOp::MinU, true}; })
      .Case([](arith::MaxSIOp) { return BinaryOp{HostOp::MaxS}; })
      .Case([](arith::MaxUIOp) { return BinaryOp{HostOp::MaxU, true}; })
      .Case([](arith::AndIOp) { return BinaryOp{HostOp::And}; })
      .Case([](arith::OrIOp) { return BinaryOp{HostOp::Or}; })
      .Case([](arith::XOrIOp) { return BinaryOp{HostOp::Xor}; })
      .Case([](arith::ShLIOp) { return BinaryOp{HostOp::Shl}; })
      .Case([](arith::ShRSIOp) { return BinaryOp{HostOp::ShrS}; })
      .Case([](arith::ShRUIOp) { return BinaryOp{HostOp::ShrU, true}; })
      .Default(std::nullopt);
}

ValueId Translation::extend(HostOp kind, ValueId id, Type type) {
  return tile::getBitWidth(type) == 64 ? id
                                       : add({.op = kind,
                                              .operands = {id},
                                              .bits = tile::getBitWidth(type)});
}

std::vector<ValueId> Translation::getIds(ValueRange values) {
  std::vector<ValueId> result;
  for (Value value : values)
    result.push_back(ids.at(value));
  return result;
}

ValueId Translation::query(HostOp kind, Value source, unsigned dimension) {
  if (auto argument = dyn_cast<BlockArgument>(source))
    return add({.op = kind,
                .argument = argument.getArgNumber(),
                .dimension = dimension});
  unsigned buffer = buffers.at(source);
  if (kind == HostOp::Address)
    return add({.op = HostOp::Scratch, .buffer = buffer});
  ArrayRef<ValueId> extents = function.scratch[buffer].extents;
  if (kind == HostOp::Extent)
    return extents[dimension];
  ValueId stride = getConstant(1);
  for (ValueId extent : extents.drop_front(dimension + 1))
    stride = add({HostOp::Mul, {stride, extent}});
  return stride;
}

/// Sign extension keeps the unsigned order too, so the operands need nothing.
ValueId Translation::translateComparison(arith::CmpIOp op) {
  using enum arith::CmpIPredicate;
  auto isOneOf = [&](std::initializer_list<arith::CmpIPredicate> predicates) {
    return llvm::is_contained(predicates, op.getPredicate());
  };
  HostOp kind = isOneOf({eq})         ? HostOp::Eq
                : isOneOf({ne})       ? HostOp::Ne
                : isOneOf({slt, sgt}) ? HostOp::LtS
                : isOneOf({sle, sge}) ? HostOp::LeS
                : isOneOf({ult, ugt}) ? HostOp::LtU
                                      : HostOp::LeU;
  std::vector<ValueId> operands = getIds(op.getOperands());
  if (isOneOf({sgt, sge, ugt, uge}))
    std::swap(operands[0], operands[1]);
  return extend(HostOp::ExtS, add({kind, operands}), op.getType());
}

std::optional<ValueId> Translation::translateValue(Operation *op) {
  Type type = op->getResultTypes().front();
  if (!type.isIntOrIndex() || tile::getBitWidth(type) > 64 ||
      !llvm::all_of(op->getOperands(), [&](Value operand) {
        return ids.contains(operand) || isQueryable(operand);
      }))
    return std::nullopt;

  if (APInt value; matchPattern(op, m_ConstantInt(&value)))
    return getConstant(value.getSExtValue());
  if (std::optional<BinaryOp> binary = matchBinaryOp(op)) {
    std::vector<ValueId> operands = getIds(op->getOperands());
    if (binary->isUnsigned)
      operands = {getUnsigned(op->getOperand(0)),
                  getUnsigned(op->getOperand(1))};
    ValueId id = add({binary->op, operands});
    return isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op)
               ? id
               : extend(HostOp::ExtS, id, type);
  }
  return TypeSwitch<Operation *, std::optional<ValueId>>(op)
      .Case([&](arith::CmpIOp compare) { return translateComparison(compare); })
      .Case([&](arith::SelectOp) {
        return add({HostOp::Select, getIds(op->getOperands())});
      })
      .Case<arith::BitcastOp, arith::ExtSIOp, arith::TruncIOp,
            arith::IndexCastOp>([&](auto cast) {
        return extend(HostOp::ExtS, ids.at(cast.getIn()), type);
      })
      .Case<arith::ExtUIOp, arith::IndexCastUIOp>([&](auto cast) {
        return extend(HostOp::ExtS, getUnsigned(cast.getIn()), type);
      })
      .Case([&](math::AbsIOp abs) {
        ValueId id = ids.at(abs.getOperand());
        ValueId negated = add({HostOp::Sub, {getConstant(0), id}});
        return extend(HostOp::ExtS, add({HostOp::MaxS, {id, negated}}), type);
      })
      .Case([&](ub::PoisonOp) { return getConstant(0); })
      .Case([&](tile::SmCountOp) {
        return add({op->hasAttr(tile::kLimitOnlyAttr) ? HostOp::SmLimit
                                                      : HostOp::SmCount});
      })
      .Case([&](memref::ExtractAlignedPointerAsIndexOp pointer) {
        return query(HostOp::Address, pointer.getSource());
      })
      .Case([&](memref::DimOp dim) -> std::optional<ValueId> {
        int64_t index = dim.getConstantIndex().value_or(-1);
        if (index < 0 ||
            index >= cast<ShapedType>(dim.getSource().getType()).getRank())
          return std::nullopt;
        return query(HostOp::Extent, dim.getSource(), index);
      })
      .Default(std::nullopt);
}

void Translation::translateMetadata(memref::ExtractStridedMetadataOp op) {
  // An argument is the address of its first element.
  ids[op.getOffset()] = getConstant(0);
  for (auto [kind, values] : {std::pair(HostOp::Extent, op.getSizes()),
                              std::pair(HostOp::Stride, op.getStrides())})
    for (auto [dimension, value] : llvm::enumerate(values))
      if (!value.use_empty())
        ids[value] = query(kind, op.getSource(), dimension);
}

/// Both sides are evaluated. That is safe, since a division by zero fails only
/// a call that needs its result.
LogicalResult Translation::translateBranch(scf::IfOp op) {
  ValueId condition = ids.at(op.getCondition());
  for (Region &side : op->getRegions()) {
    branches.emplace_back(condition, &side == &op.getThenRegion());
    for (Operation &nested : side.getOps())
      if (failed(translate(&nested)))
        return failure();
    branches.pop_back();
  }
  for (auto [index, result] : llvm::enumerate(op.getResults())) {
    Value first = op.thenYield().getOperand(index),
          second = op.elseYield().getOperand(index);
    if (!ids.contains(first) || !ids.contains(second))
      return emitError(op.getLoc())
             << "an 'scf.if' in host code cannot yield " << result.getType();
    ids[result] =
        add({HostOp::Select, {condition, ids.at(first), ids.at(second)}});
  }
  return success();
}

void Translation::translateAssertion(cf::AssertOp op) {
  ValueId holds = ids.at(op.getArg());
  for (auto [condition, isThen] : llvm::reverse(branches)) {
    ValueId skipped = getConstant(1);
    holds =
        add({HostOp::Select,
             {condition, isThen ? holds : skipped, isThen ? skipped : holds}});
  }
  function.checks.push_back(
      {holds, llvm::json::fixUTF8(op.getMsg()), formatLocation(op.getLoc())});
}

LogicalResult Translation::translateScratch(memref::AllocOp op) {
  MemRefType type = op.getType();
  if (!branches.empty())
    return emitError(
        op.getLoc(),
        "scratch memory cannot be allocated inside host control flow");
  if (!type.getLayout().isIdentity() || type.getMemorySpace())
    return emitError(
        op.getLoc(),
        "scratch memory must be contiguous, and cannot name a memory space");
  if (op.getAlignment().value_or(1) > runtime::kScratchAlignment)
    return emitError(op.getLoc())
           << "scratch memory cannot be aligned to more than "
           << runtime::kScratchAlignment << " bytes";
  auto element = translateElement(op.getLoc(), type.getElementType());
  if (failed(element))
    return failure();
  runtime::ScratchBuffer buffer{.element = *element,
                                .zeroed = op->hasAttr(tile::kZeroedAttr),
                                .location = formatLocation(op.getLoc())};
  auto dynamic = op.getDynamicSizes().begin();
  for (int64_t extent : type.getShape())
    buffer.extents.push_back(ShapedType::isDynamic(extent)
                                 ? ids.at(*dynamic++)
                                 : getConstant(extent));
  buffers[op] = function.scratch.size();
  function.scratch.push_back(std::move(buffer));
  return success();
}

//===----------------------------------------------------------------------===//
// Launches
//===----------------------------------------------------------------------===//

LogicalResult Translation::translateDispatch(pipe::DispatchOp op) {
  runtime::Variant variant;
  variant.kernel = op.getKernel();
  variant.requirements = std::exchange(requirements, {});
  ValueId one = getConstant(1);
  variant.grid = {ids.at(op.getGrid()), one, one};
  variant.block = {op.getThreads(), 1, 1};
  variant.cluster = {pipe::isPaired(op) ? 2U : 1U, 1, 1};
  variant.sharedBytes = op.getSharedBytes();
  variant.awaitsPriorGrid = op->hasAttr("awaits_prior_grid");
  for (Value argument : op.getArgs()) {
    auto map = argument.getDefiningOp<pipe::TensorMapOp>();
    if (!map) {
      if (!ids.contains(argument))
        return op.emitOpError() << "cannot pass " << argument.getType();
      variant.parameters.emplace_back(runtime::ValueParameter{
          ids.at(argument), (tile::getBitWidth(argument.getType()) + 7) / 8});
      continue;
    }
    auto element = translateElement(map.getLoc(), map.getElement());
    if (failed(element))
      return failure();
    variant.parameters.emplace_back(runtime::TensorMapParameter{
        *element, ids.at(map.getAddress()), getIds(map.getExtents()),
        getIds(map.getStrides()),
        std::vector<uint32_t>(map.getBox().begin(), map.getBox().end()),
        map.getSwizzle(), map.getElement().isTF32()});
  }
  if (!op->hasAttr("fallback"))
    function.launches.emplace_back();
  else if (function.launches.empty())
    return op.emitOpError("is a fallback, but follows no launch");
  std::vector<runtime::Variant> &variants = function.launches.back().variants;
  if (std::optional<ValueId> condition = std::exchange(hasPairs, {})) {
    runtime::Variant &paired = variants.emplace_back(variant);
    paired.cluster = {2, 1, 1};
    paired.requirements.push_back(
        {*condition, "the CTAs and the tiles must come in pairs"});
  }
  variants.push_back(std::move(variant));
  return success();
}

LogicalResult Translation::translate(Operation *op) {
  if (isa<func::ReturnOp, memref::DeallocOp, pipe::TensorMapOp, scf::YieldOp>(
          op))
    return success();
  if (auto alloc = dyn_cast<memref::AllocOp>(op))
    return translateScratch(alloc);
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return translateBranch(branch);
  if (auto dispatch = dyn_cast<pipe::DispatchOp>(op))
    return translateDispatch(dispatch);
  if (auto require = dyn_cast<pipe::RequireOp>(op)) {
    requirements.push_back(
        {ids.at(require.getCondition()), require.getReason().str()});
    return success();
  }
  if (auto pair = dyn_cast<pipe::PairCtasOp>(op)) {
    hasPairs = ids.at(pair.getCondition());
    return success();
  }
  if (auto check = dyn_cast<cf::AssertOp>(op)) {
    translateAssertion(check);
    return success();
  }
  if (auto metadata = dyn_cast<memref::ExtractStridedMetadataOp>(op);
      metadata && isQueryable(metadata.getSource())) {
    translateMetadata(metadata);
    return success();
  }
  if (op->getNumResults() == 1) {
    if (std::optional<ValueId> id = translateValue(op)) {
      ids[op->getResult(0)] = *id;
      return success();
    }
  }
  return emitError(op->getLoc())
         << "'" << op->getName()
         << "' in host code is not supported yet; the host evaluates "
            "integer arithmetic on arguments and their extents, and "
            "comparisons of floats";
}

FailureOr<runtime::Function> Translation::run(func::FuncOp source) {
  function.name = source.getName();
  for (BlockArgument argument : source.getArguments()) {
    FailureOr<runtime::ArgumentSpec> spec = translateArgument(source, argument);
    if (failed(spec))
      return failure();
    function.arguments.push_back(*spec);
    if (!isa<MemRefType>(argument.getType()))
      ids[argument] = query(HostOp::Scalar, argument);
  }
  for (Operation &op : source.front())
    if (failed(translate(&op)))
      return failure();
  return std::move(function);
}

FailureOr<runtime::Function> gpuc::translateHostCode(func::FuncOp function) {
  expandFloatComparisons(function);
  return Translation().run(function);
}
