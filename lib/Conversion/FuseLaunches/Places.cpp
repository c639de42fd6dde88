//===- Places.cpp - Where two launches touch memory -----------------------===//

#include "Places.h"

#include "gpuc/Dialect/Tile/LaunchAnalysis.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::launches;
using tile::AccessOpInterface;
using tile::mayAlias;
using tile::writes;

static constexpr int64_t maxMagnitude = int64_t(1) << 30;
static constexpr unsigned maxDepth = 8;

/// The function that `memref` is an argument of, if any.
static func::FuncOp getOwner(Value memref) {
  auto argument = dyn_cast<BlockArgument>(memref);
  return argument ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp())
                  : nullptr;
}

static bool isOpaque(Operation *op) {
  auto access = dyn_cast<AccessOpInterface>(op);
  if (!access)
    return isa<scf::ForallOp>(op) ||
           (!op->hasTrait<OpTrait::HasRecursiveMemoryEffects>() &&
            !isMemoryEffectFree(op));
  auto atomic = dyn_cast<tile::AtomicOp>(op);
  Value root = tile::getRootMemRef(access.getMemref());
  return (atomic && (atomic.getOrder() != tile::AtomicOrder::Relaxed ||
                     atomic.getScope() == tile::AtomicScope::Cta)) ||
         !(getOwner(root) || root.getDefiningOp<memref::AllocOp>());
}

Launch::Launch(scf::ForallOp forall) : op(forall) {
  auto visit = [&](Operation *nested) {
    if (auto access = dyn_cast<AccessOpInterface>(nested))
      accesses.push_back(access);
    if (!opaque && isOpaque(nested))
      opaque = nested;
  };
  SetVector<Value> used(llvm::from_range, op->getOperands());
  getUsedValuesDefinedAbove(op.getRegion(), used);
  for (unsigned next = 0; next < used.size(); ++next) {
    Operation *source = used[next].getDefiningOp();
    if (!source || isa<memref::AllocOp>(source))
      continue;
    source->walk(visit);
    used.insert_range(source->getOperands());
    getUsedValuesDefinedAbove(source->getRegions(), used);
  }
  op.getBody()->walk(visit);
  if (!op.getOutputs().empty())
    opaque = op;
}

//===----------------------------------------------------------------------===//
// Equal values
//===----------------------------------------------------------------------===//

unsigned Places::makeNumber() {
  equal.grow(count + 1);
  return count++;
}

unsigned Places::getNumber(std::vector<uintptr_t> key) {
  auto [entry, isNew] = known.try_emplace(std::move(key));
  if (isNew)
    entry->second = makeNumber();
  return equal.findLeader(entry->second);
}

unsigned Places::getNumber(OpFoldResult value) {
  if (std::optional<int64_t> constant = getConstantIntValue(value);
      constant &&
      (isa<Attribute>(value) || cast<Value>(value).getType().isIndex()))
    return getNumber(std::vector<uintptr_t>{0, uintptr_t(*constant)});
  auto [entry, isNew] = numbers.try_emplace(cast<Value>(value));
  if (isNew)
    entry->second = makeNumber();
  return equal.findLeader(entry->second);
}

unsigned Places::derive(OpResult result) {
  Operation *op = result.getOwner();
  if (auto dim = dyn_cast<memref::DimOp>(op)) {
    auto type = dyn_cast<MemRefType>(dim.getSource().getType());
    int64_t index = dim.getConstantIndex().value_or(-1);
    if (type && index >= 0 && index < type.getRank()) {
      if (!type.isDynamicDim(index))
        return getNumber(Builder(op).getIndexAttr(type.getDimSize(index)));
      if (auto alloc = dim.getSource().getDefiningOp<memref::AllocOp>())
        return getNumber(
            alloc.getDynamicSizes()[type.getDynamicDimIndex(index)]);
    }
  }
  std::vector<uintptr_t> key = {
      uintptr_t(op->getName().getAsOpaquePointer()),
      uintptr_t(op->getAttrDictionary().getAsOpaquePointer()),
      uintptr_t(result.getType().getAsOpaquePointer()),
      result.getResultNumber()};
  for (Value operand : op->getOperands())
    key.push_back(getNumber(operand));
  // Memory may change from one pair of launches to the next.
  if (isa<tile::LoadOp>(op))
    llvm::append_range(key, coordinates);
  return getNumber(std::move(key));
}

static bool isFunctionOfOperands(Operation *op) {
  return op->getNumRegions() == 0 && isMemoryEffectFree(op);
}

void Places::learn(Value fact) {
  SetVector<Value> facts;
  facts.insert(fact);
  for (unsigned next = 0; next < facts.size(); ++next) {
    if (auto both = facts[next].getDefiningOp<arith::AndIOp>())
      facts.insert_range(both->getOperands());
    auto comparison = facts[next].getDefiningOp<arith::CmpIOp>();
    if (comparison && comparison.getPredicate() == arith::CmpIPredicate::eq) {
      unsigned left = getNumber(comparison.getLhs());
      equal.join(left, getNumber(comparison.getRhs()));
    }
  }
}

Places::Places(func::FuncOp function) {
  // An assertion also concerns what is computed before it.
  for (int round = 0; round < 2; ++round) {
    for (Operation &op : function.front()) {
      if (auto check = dyn_cast<cf::AssertOp>(op))
        learn(check.getArg());
      if (!isFunctionOfOperands(&op))
        continue;
      for (OpResult result : op.getResults()) {
        unsigned own = getNumber(Value(result));
        equal.join(own, derive(result));
      }
    }
  }
}

bool Places::pairUp(const Launch &first, const Launch &second) {
  auto describe = [&](scf::ForallOp op) {
    SmallVector<unsigned> grid;
    for (const SmallVector<OpFoldResult> &values :
         {op.getMixedLowerBound(), op.getMixedUpperBound(), op.getMixedStep()})
      for (OpFoldResult value : values)
        grid.push_back(getNumber(value));
    return grid;
  };
  if (describe(first.op) != describe(second.op))
    return false;

  grid = first.op;
  coordinates.clear();
  for (int64_t dim = 0; dim < grid.getRank(); ++dim)
    coordinates.push_back(makeNumber());
  SetVector<Value> written;
  for (const Launch *launch : {&first, &second})
    for (AccessOpInterface access : launch->accesses)
      if (writes(access))
        written.insert(tile::getRootMemRef(access.getMemref()));
  auto readsConstant = [&](Operation *op) {
    auto load = dyn_cast<tile::LoadOp>(op);
    return load && llvm::none_of(written, [&](Value root) {
             return mayAlias(root, load.getMemref());
           });
  };

  // Every value gets its number afresh, since the launch may have changed.
  for (scf::ForallOp op : {first.op, second.op}) {
    for (auto [index, number] : llvm::zip(op.getInductionVars(), coordinates))
      numbers[index] = number;
    op.getBody()->walk<WalkOrder::PreOrder>([&](Operation *nested) {
      for (OpResult result : nested->getResults()) {
        unsigned number = isFunctionOfOperands(nested) || readsConstant(nested)
                              ? derive(result)
                              : makeNumber();
        numbers[result] = number;
      }
      for (Region &region : nested->getRegions())
        for (Value argument : region.getArguments())
          numbers[argument] = makeNumber();
    });
  }
  return true;
}

bool Places::coincide(AccessOpInterface a, AccessOpInterface b) {
  auto isSame = [&](Value x, Value y) { return getNumber(x) == getNumber(y); };
  return isa<tile::LoadOp, tile::StoreOp>(a) &&
         isa<tile::LoadOp, tile::StoreOp>(b) &&
         tile::getShape(a.getAccessType()) ==
             tile::getShape(b.getAccessType()) &&
         isSame(a.getMemref(), b.getMemref()) &&
         llvm::all_of_zip(a.getIndices(), b.getIndices(), isSame);
}

//===----------------------------------------------------------------------===//
// Ranges of indices
//===----------------------------------------------------------------------===//

bool Places::Sum::add(const Sum &other, int64_t factor) {
  auto isSmall = [](int64_t n) {
    return n > -maxMagnitude && n < maxMagnitude;
  };
  if (!isSmall(factor))
    return false;
  low += factor * (factor < 0 ? other.high : other.low);
  high += factor * (factor < 0 ? other.low : other.high);
  for (auto [number, coefficient] : other.terms)
    if ((terms[number] += factor * coefficient) == 0)
      terms.erase(number);
  return isSmall(low) && isSmall(high) &&
         llvm::all_of(llvm::make_second_range(terms), isSmall);
}

std::optional<Places::Sum> Places::getSum(OpFoldResult index, unsigned depth) {
  Sum sum;
  auto add = [&](Value value, int64_t factor) {
    std::optional<Sum> part = getSum(value, depth + 1);
    return part && sum.add(*part, factor);
  };
  auto ifSo = [&](bool holds) {
    return holds ? std::optional(sum) : std::nullopt;
  };
  if (std::optional<int64_t> constant = getConstantIntValue(index))
    return ifSo(sum.add({.low = 1, .high = 1}, *constant));
  auto value = cast<Value>(index);
  if (!value.getType().isIndex() || depth > maxDepth)
    return std::nullopt;

  Operation *op = value.getDefiningOp();
  if (isa_and_present<arith::AddIOp, arith::SubIOp>(op))
    return ifSo(add(op->getOperand(0), 1) &&
                add(op->getOperand(1), isa<arith::AddIOp>(op) ? 1 : -1));
  if (isa_and_present<arith::MulIOp>(op))
    for (unsigned side : {0, 1})
      if (auto factor = getConstantIntValue(op->getOperand(side)))
        return ifSo(add(op->getOperand(1 - side), *factor));
  if (scf::ForOp loop = scf::getForInductionVarOwner(value)) {
    int64_t step = getConstantIntValue(loop.getStep()).value_or(0);
    if (step <= 0 || loop.getUnsignedCmp() || !add(loop.getUpperBound(), 1) ||
        !add(loop.getLowerBound(), -1) || !sum.terms.empty())
      return std::nullopt;
    sum = {.high = std::max<int64_t>(sum.high - 1, 0) / step * step};
    return ifSo(add(loop.getLowerBound(), 1));
  }
  sum.terms[getNumber(value)] = 1;
  return ifSo(scf::getForallOpThreadIndexOwner(value) ||
              isa<func::FuncOp>(value.getParentBlock()->getParentOp()));
}

/// The extent of the tile of `access` along a dimension of its memref.
static int64_t getExtent(AccessOpInterface access, unsigned dim) {
  ArrayRef<int64_t> shape = tile::getShape(access.getAccessType())
                                .drop_front(access.getIndexShape().size());
  size_t fromEnd = access.getIndices().size() - dim;
  return fromEnd <= shape.size() ? shape[shape.size() - fromEnd] : 1;
}

Places::Box Places::getBox(AccessOpInterface access) {
  Box box;
  for (auto [dim, index] : llvm::enumerate(access.getIndices())) {
    box.push_back(tile::isTile(index.getType()) ? std::nullopt : getSum(index));
    if (box.back())
      box.back()->high += getExtent(access, dim) - 1;
  }
  Value memref = access.getMemref();
  while (auto view = memref.getDefiningOp<ViewLikeOpInterface>()) {
    memref = view.getViewSource();
    if (isa<memref::CastOp>(view))
      continue;
    auto subview = dyn_cast<memref::SubViewOp>(*view);
    if (!subview)
      return {};
    llvm::SmallBitVector dropped = subview.getDroppedDims();
    Box outer;
    for (unsigned dim = 0, kept = 0; dim < dropped.size(); ++dim) {
      std::optional<Sum> inner = dropped[dim] ? Sum() : box[kept++];
      std::optional<Sum> size = getSum(subview.getMixedSizes()[dim]);
      // Whatever its index, an access stays inside the view.
      if (!inner && size && size->terms.empty())
        inner = Sum{.high = std::max<int64_t>(size->high - 1, 0)};
      std::optional<Sum> place = getSum(subview.getMixedOffsets()[dim]);
      std::optional<int64_t> step =
          getConstantIntValue(subview.getMixedStrides()[dim]);
      outer.push_back(inner && place && step && place->add(*inner, *step)
                          ? place
                          : std::nullopt);
    }
    box = std::move(outer);
  }
  return box;
}

bool Places::stayApart(AccessOpInterface a, AccessOpInterface b) {
  if (tile::getRootMemRef(a.getMemref()) != tile::getRootMemRef(b.getMemref()))
    return false;
  Box first = getBox(a), second = getBox(b);
  // Whether the boxes move along some dimension with this coordinate alone, and
  // by more than they span together.
  auto separates = [&](unsigned coordinate, int64_t step) {
    for (auto [x, y] : llvm::zip(first, second)) {
      if (!x || !y || x->terms != y->terms || !x->terms.contains(coordinate) ||
          llvm::count_if(coordinates, [&](unsigned number) {
            return x->terms.contains(number);
          }) != 1)
        continue;
      int64_t span = std::max(x->high, y->high) - std::min(x->low, y->low);
      if (span / std::abs(x->terms.at(coordinate)) < step)
        return true;
    }
    return false;
  };
  for (auto [coordinate, low, high, step] :
       llvm::zip(coordinates, grid.getMixedLowerBound(),
                 grid.getMixedUpperBound(), grid.getMixedStep())) {
    // Any step is at least 1.
    int64_t least = getConstantIntValue(step).value_or(1);
    std::optional<Sum> length = getSum(high), start = getSum(low);
    bool isSingle = length && start && length->add(*start, -1) &&
                    length->terms.empty() && length->high <= least;
    if (!isSingle && !separates(coordinate, least))
      return false;
  }
  return true;
}

std::pair<bool, bool> Places::isInside(AccessOpInterface access, unsigned dim) {
  std::optional<Sum> index = getSum(access.getIndices()[dim]);
  if (!index)
    return {false, false};
  Sum range = {.low = index->low, .high = index->high};
  bool isBounded = true;
  for (auto [coordinate, low, high, step] :
       llvm::zip(coordinates, grid.getMixedLowerBound(),
                 grid.getMixedUpperBound(), grid.getMixedStep())) {
    auto term = index->terms.find(coordinate);
    if (term == index->terms.end())
      continue;
    std::optional<Sum> first = getSum(low), end = getSum(high);
    if (term->second < 0 || !first || !first->terms.empty())
      return {false, false};
    int64_t stride = getConstantIntValue(step).value_or(1);
    isBounded &= end && end->terms.empty() && stride > 0;
    if (isBounded)
      first->high += (end->high - first->low - 1) / stride * stride;
    if (!range.add(*first, term->second))
      return {false, false};
    index->terms.erase(term);
  }
  if (!index->terms.empty())
    return {false, false};
  // A dynamic extent is negative here.
  return {range.low >= 0,
          isBounded && range.high + getExtent(access, dim) <=
                           access.getMemref().getType().getDimSize(dim)};
}
