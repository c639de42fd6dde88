//===- Formulas.cpp - Some tensors in terms of stored ones ----------------===//
//
// A reduction takes the first axis of its family on which its result does not
// depend. So the maximum, the sum and the output of a softmax all run along one
// axis, and what they have in common is one formula.
//
//===----------------------------------------------------------------------===//

#include "Formulas.h"

#include "Indices.h"
#include "Recurrence.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::fusion;

SmallVector<Expr> Formulas::listAll() const {
  SmallVector<Expr> roots;
  for (const Store &store : stores) {
    roots.push_back(store.value);
    llvm::append_range(roots, store.place->operands);
  }
  return listExprs(roots);
}

void Formulas::rewrite(Pool &pool, Rewriter::Rule rule) {
  Rewriter rewriter(pool, std::move(rule));
  for (Store &store : stores)
    store.value = rewriter(store.value);
}

bool Formulas::isStatic() const {
  return llvm::all_of(
      extents, [](Expr extent) { return getInteger(extent).has_value(); });
}

Expr Formulas::isInside(Pool &pool, unsigned axis) const {
  return pool.compare(arith::CmpIPredicate::slt, pool.axis(axis, extents[axis]),
                      extents[axis]);
}

namespace {

/// The family of an axis that no dimension can ask for.
constexpr unsigned noFamily = ~0u;

struct Axis {
  Expr extent;
  SmallVector<unsigned, 2> families;
  /// Set if it is split into two others, the outer of which has this number.
  std::optional<unsigned> outer;
  bool isInnerPart = false;
  /// Set if it belongs to the `Fold` of this op.
  Operation *owner = nullptr;
};

class Inliner {
public:
  Inliner(Graph &graph, const llvm::BitVector &stored, ArrayRef<TensorId> roots,
          size_t limit)
      : graph(graph), pool(graph.pool), stored(stored), roots(roots),
        limit(limit) {}

  std::optional<Formulas> run();

private:
  Expr getPosition(unsigned axis);
  Expr findAxis(function_ref<bool(const Axis &)> suits, AxisSet taken);
  Expr takeAxis(Dimension dim, AxisSet taken, Operation *owner = nullptr);
  SmallVector<Expr> takeStoreAxes(const Tensor &tensor, AxisSet earlier);
  bool splitAxes(ArrayRef<Expr> exprs);

  Expr getPlace(TensorId id, ArrayRef<Expr> indices);
  Expr at(TensorId id, ArrayRef<Expr> indices);
  Expr compute(const Tensor &tensor, ArrayRef<Expr> indices);
  Expr computeGeneric(const Tensor &tensor, ArrayRef<Expr> indices);
  SmallVector<Expr> runBody(const Loops &loops, ArrayRef<Expr> positions,
                            ArrayRef<Expr> outputs);
  Expr readOperand(const Loops &loops, unsigned number,
                   ArrayRef<Expr> positions);

  Graph &graph;
  Pool &pool;
  const llvm::BitVector &stored;
  ArrayRef<TensorId> roots;
  size_t limit, size = 0;
  bool hasFailed = false;
  SmallVector<Axis> axes;
  /// The value of each place.
  DenseMap<Expr, Expr> values;
  llvm::SetVector<TensorId> members;
};

} // namespace

static AxisSet getAxes(ArrayRef<Expr> exprs) {
  AxisSet axes = 0;
  for (Expr expr : exprs)
    axes |= expr->scope;
  return axes;
}

Expr Inliner::getPosition(unsigned axis) {
  std::optional<unsigned> outer = axes[axis].outer;
  if (!outer)
    return pool.axis(axis, axes[axis].extent);
  return sum(pool,
             {multiply(pool, getPosition(*outer), axes[*outer + 1].extent),
              getPosition(*outer + 1)});
}

Expr Inliner::findAxis(function_ref<bool(const Axis &)> suits, AxisSet taken) {
  for (auto [number, axis] : llvm::enumerate(axes))
    if (suits(axis) && !(getPosition(number)->axes & taken))
      return getPosition(number);
  return nullptr;
}

Expr Inliner::takeAxis(Dimension dim, AxisSet taken, Operation *owner) {
  if (getInteger(dim.extent) == 1)
    return pool.index(0);
  auto isLike = [&](const Axis &axis) {
    return axis.extent == dim.extent && axis.owner == owner;
  };
  if (graph.isPart(dim.family))
    if (Expr part = findAxis(
            [&](const Axis &axis) { return isLike(axis) && axis.isInnerPart; },
            taken))
      return part;
  if (Expr found = findAxis(
          [&](const Axis &axis) {
            return isLike(axis) &&
                   llvm::is_contained(axis.families, dim.family);
          },
          taken))
    return found;
  if (axes.size() == kMaxAxes) {
    hasFailed = true;
    return pool.index(0);
  }
  axes.push_back(
      {.extent = dim.extent, .families = {dim.family}, .owner = owner});
  return getPosition(axes.size() - 1);
}

/// Unrelated tensors of one shape share the axes of those stored `earlier`.
SmallVector<Expr> Inliner::takeStoreAxes(const Tensor &tensor,
                                         AxisSet earlier) {
  AxisSet taken = 0;
  SmallVector<Expr> indices;
  for (Dimension dim : tensor.shape) {
    bool isNew = llvm::none_of(axes, [&](const Axis &axis) {
      return llvm::is_contained(axis.families, dim.family);
    });
    for (auto [number, axis] : llvm::enumerate(axes)) {
      if (isNew && axis.extent == dim.extent &&
          !(getPosition(number)->axes & (taken | ~earlier))) {
        axis.families.push_back(dim.family);
        break;
      }
    }
    indices.push_back(takeAxis(dim, taken));
    taken |= indices.back()->axes;
  }
  return indices;
}

/// Splits an axis that some index divides, so that the index becomes linear.
bool Inliner::splitAxes(ArrayRef<Expr> exprs) {
  // Splitting is optional, and must leave axes for the reductions.
  constexpr size_t mostAxes = kMaxAxes / 2;
  bool hasSplit = false;
  for (Expr expr : exprs) {
    if (expr->kind != Kind::Quotient && expr->kind != Kind::Remainder)
      continue;
    for (Expr term : listTerms(expr->operands[0])) {
      std::optional<LinearTerm> linear = matchLinearTerm(pool, term);
      if (!linear || axes[linear->axis].outer || axes[linear->axis].owner ||
          axes.size() >= mostAxes)
        continue;
      Expr inner = divideExactly(pool, expr->operands[1], linear->stride);
      Expr outer = inner ? divideExactly(pool, axes[linear->axis].extent, inner)
                         : nullptr;
      if (!outer || !inner->isHost || getInteger(inner) == 1 ||
          getInteger(outer) == 1)
        continue;
      axes[linear->axis].outer = axes.size();
      axes.push_back({.extent = outer, .families = {noFamily}});
      axes.push_back(
          {.extent = inner, .families = {noFamily}, .isInnerPart = true});
      hasSplit = true;
    }
  }
  return hasSplit;
}

Expr Inliner::getPlace(TensorId id, ArrayRef<Expr> indices) {
  return pool.get({Kind::Load, graph[id].getStoredType(), indices, id});
}

Expr Inliner::at(TensorId id, ArrayRef<Expr> indices) {
  const Tensor &tensor = graph[id];
  Type type = tensor.getElementType();
  hasFailed |= ++size > limit;
  if (hasFailed || tensor.role == Tensor::Empty)
    return isa<FloatType>(type) ? pool.real(type, 1) : pool.integer(type, 0);
  SmallVector<Expr> position(indices);
  for (auto [index, dim] : llvm::zip(position, tensor.shape))
    if (getInteger(dim.extent) == 1)
      index = pool.index(0);
  Expr place = getPlace(id, position);
  if (tensor.role <= Tensor::Constant ||
      (stored[id] && !llvm::is_contained(roots, id)))
    return pool.convert(place, type);
  if (Expr known = values.lookup(place))
    return known;
  members.insert(id);
  Expr value = compute(tensor, position);
  return values[place] = value;
}

Expr Inliner::compute(const Tensor &tensor, ArrayRef<Expr> indices) {
  if (tensor.isCopy)
    return at(tensor.inputs.front(), indices);
  if (tensor.loops)
    return computeGeneric(tensor, indices);

  Operation *op = pool.source = tensor.value.getDefiningOp();
  const Tensor &source = graph[tensor.inputs.front()];
  SmallVector<Expr> position(source.shape.size(), pool.index(0));
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
    llvm::SmallBitVector dropped = slice.getDroppedDims();
    for (auto [dim, offset, stride] :
         llvm::enumerate(slice.getMixedOffsets(), slice.getMixedStrides())) {
      Expr index = dropped[dim] ? pool.index(0) : indices.consume_front();
      position[dim] =
          sum(pool, {graph.getScalar(offset),
                     multiply(pool, index, graph.getScalar(stride))});
    }
  } else if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op)) {
    for (auto [index, group] :
         llvm::zip(position, expand.getReassociationIndices()))
      for (int64_t dim : group)
        index = sum(pool, {multiply(pool, index, tensor.shape[dim].extent),
                           indices[dim]});
  } else {
    auto groups = cast<tensor::CollapseShapeOp>(op).getReassociationIndices();
    for (auto [index, group] : llvm::zip(indices, groups)) {
      Expr rest = index;
      for (int64_t dim : llvm::reverse(ArrayRef(group).drop_front())) {
        position[dim] = remainder(pool, rest, source.shape[dim].extent);
        rest = divide(pool, rest, source.shape[dim].extent);
      }
      position[group.front()] = rest;
    }
  }
  return at(tensor.inputs.front(), position);
}

Expr Inliner::readOperand(const Loops &loops, unsigned number,
                          ArrayRef<Expr> positions) {
  pool.source = loops.op;
  SmallVector<Expr> indices;
  for (AffineExpr result : loops.maps[number].getResults())
    indices.push_back(evaluateAffine(pool, result, positions));
  return at(graph.getId(loops.op->getOperand(number)), indices);
}

/// `outputs` are the values of the outputs, or none to read them.
SmallVector<Expr> Inliner::runBody(const Loops &loops, ArrayRef<Expr> positions,
                                   ArrayRef<Expr> outputs) {
  Block &body = loops.op->getRegion(0).front();
  DenseMap<Value, Expr> known;
  for (auto [argument, output] :
       llvm::zip(body.getArguments().take_back(outputs.size()), outputs))
    known[argument] = output;
  for (BlockArgument argument : body.getArguments().drop_back(outputs.size()))
    if (!argument.use_empty())
      known[argument] = readOperand(loops, argument.getArgNumber(), positions);
  auto lookup = [&](ValueRange scalars) {
    SmallVector<Expr> exprs;
    for (Value scalar : scalars)
      if (!isa<TensorType>(scalar.getType()))
        exprs.push_back(known.contains(scalar) ? known[scalar]
                                               : graph.getScalar(scalar));
    return exprs;
  };

  for (Operation &op : body.without_terminator()) {
    ++size;
    pool.source = &op;
    SmallVector<Expr> operands = lookup(op.getOperands()), results;
    if (std::optional<unsigned> loop = Graph::getIndexedLoop(&op))
      results = {positions[*loop]};
    else if (auto extract = dyn_cast<tensor::ExtractOp>(op))
      results = {at(graph.getId(extract.getTensor()), operands)};
    else
      results = graph.evaluate(&op, operands);
    for (auto [result, expr] : llvm::zip(op.getResults(), results))
      known[result] = expr;
  }
  pool.source = loops.op;
  return lookup(body.getTerminator()->getOperands());
}

Expr Inliner::computeGeneric(const Tensor &tensor, ArrayRef<Expr> indices) {
  const Loops &loops = *tensor.loops;
  unsigned number = cast<OpResult>(tensor.value).getResultNumber();
  unsigned firstOutput = loops.maps.size() - loops.op->getNumResults();
  SmallVector<Expr> positions(loops.dimensions.size(), pool.index(0));
  for (auto [result, index] :
       llvm::zip(loops.maps[firstOutput + number].getResults(), indices))
    if (auto dim = dyn_cast<AffineDimExpr>(result))
      positions[dim.getPosition()] = index;
  if (llvm::all_of(loops.reductions, [&](unsigned loop) {
        return getInteger(loops.dimensions[loop].extent) == 1;
      }))
    return runBody(loops, positions, {})[number];

  const SmallVector<Expr> parallel = positions;
  // A fold runs one position at a time, so it cannot share axes with tiles.
  for (bool isFold : {false, true}) {
    Recurrence recurrence{.position = pool.index(0)};
    for (unsigned loop : loops.reductions) {
      positions[loop] =
          takeAxis(loops.dimensions[loop], getAxes(parallel) | recurrence.bound,
                   isFold ? loops.op : nullptr);
      recurrence.bound |= positions[loop]->axes;
      recurrence.position = sum(pool, {multiply(pool, recurrence.position,
                                                loops.dimensions[loop].extent),
                                       positions[loop]});
    }
    for (OpResult result : loops.op->getResults()) {
      unsigned state = result.getResultNumber();
      recurrence.initial.push_back(
          readOperand(loops, firstOutput + state, parallel));
      recurrence.carried.push_back(
          pool.get({.kind = Kind::Carried,
                    .type = recurrence.initial.back()->type,
                    .operands = parallel,
                    .number = state,
                    .bound = recurrence.bound}));
    }
    recurrence.updates = runBody(loops, positions, recurrence.carried);
    if (Expr result = solve(pool, recurrence, number, isFold))
      return result;
  }
  llvm_unreachable("a fold always serves");
}

std::optional<Formulas> Inliner::run() {
  Formulas formulas;
  do {
    formulas.stores.clear();
    values.clear();
    size = 0;
    AxisSet earlier = 0;
    for (TensorId root : roots) {
      const Tensor &tensor = graph[root];
      SmallVector<Expr> indices = takeStoreAxes(tensor, earlier);
      earlier |= getAxes(indices);
      Expr value = pool.convert(at(root, indices), tensor.getStoredType());
      formulas.stores.push_back({getPlace(root, indices), value});
    }
    if (hasFailed)
      return std::nullopt;
  } while (splitAxes(formulas.listAll()));
  for (const Axis &axis : axes)
    formulas.extents.push_back(axis.extent);
  formulas.members = members.takeVector();
  return formulas;
}

std::optional<Formulas> fusion::inlineTensors(Graph &graph,
                                              const llvm::BitVector &stored,
                                              ArrayRef<TensorId> roots,
                                              size_t limit) {
  return Inliner(graph, stored, roots, limit).run();
}
