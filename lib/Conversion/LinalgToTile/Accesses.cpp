//===- Accesses.cpp - From indices to blocks of memory --------------------===//

#include "Indices.h"
#include "Plan.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::fusion;

std::optional<unsigned> fusion::getContiguousAxis(Pool &pool, Expr place) {
  for (Expr index : llvm::reverse(place->operands)) {
    if (getInteger(index) == 0)
      continue;
    std::optional<LinearTerm> best;
    auto getStep = [](const LinearTerm &term) {
      return std::abs(double(getInteger(term.stride).value_or(INT64_MAX)));
    };
    for (Expr term : listTerms(index))
      if (auto linear = matchLinearTerm(pool, term);
          linear && (!best || getStep(*linear) < getStep(*best)))
        best = linear;
    if (best)
      return best->axis;
  }
  return std::nullopt;
}

SmallVector<Expr> Access::getOperands() const {
  SmallVector<Expr> operands = {mask};
  for (const Dim &dim : dims)
    operands.append({dim.index, dim.offset, dim.size});
  llvm::erase(operands, nullptr);
  return operands;
}

/// Writes `index` as `offset + stride * p`, where p runs through a tile's
/// positions along the axes. The result's `index` is the first p, and its
/// `size` the number of all.
static std::optional<Access::Dim> matchBlock(const Plan &plan, Expr index) {
  Pool &pool = plan.pool;
  const Tiling &tiling = plan.tiling;
  SmallVector<std::pair<int64_t, unsigned>> parts;
  SmallVector<Expr> rest;
  for (Expr term : listTerms(index)) {
    if (!(term->axes & tiling.tiled)) {
      rest.push_back(term);
      continue;
    }
    std::optional<LinearTerm> linear = matchLinearTerm(pool, term);
    if (!linear || getInteger(linear->stride) <= 0)
      return std::nullopt;
    parts.emplace_back(*getInteger(linear->stride), linear->axis);
  }
  llvm::sort(parts);

  Access::Dim dim{
      .index = pool.index(0), .offset = sum(pool, rest), .size = pool.index(1)};
  for (auto [stride, axis] : parts) {
    if (dim.axes.empty())
      dim.stride = stride;
    else if (getInteger(plan.formulas.extents[dim.axes.front()]) !=
                 tiling.sizes[dim.axes.front()] ||
             multiply(pool, dim.size, pool.index(dim.stride)) !=
                 pool.index(stride))
      return std::nullopt;
    dim.axes.insert(dim.axes.begin(), axis);
    if (only(axis) & (tiling.grid | tiling.looped))
      dim.index = multiply(pool, dim.size, pool.origin(axis));
    dim.size = multiply(pool, dim.size, plan.formulas.extents[axis]);
  }
  return dim;
}

static Access scatter(const Plan &plan, Expr place, bool isStore) {
  Pool &pool = plan.pool;
  Access access{.form = Access::Scattered};
  AxisSet leading = 0;
  for (Expr index : place->operands) {
    access.dims.push_back({.index = index});
    if (access.dims.size() < place->operands.size())
      leading |= index->axes;
  }
  std::optional<Access::Dim> row = matchBlock(plan, place->operands.back());
  if (!isStore && row && row->axes.size() == 1 && row->stride == 1 &&
      !(leading & only(row->axes.front())))
    access.dims.back() = {row->axes, sum(pool, {row->offset, row->index})};
  else
    leading = place->axes;
  access.axes = plan.tiling.getOrder(leading);
  access.axes.append(access.dims.back().axes);

  for (unsigned axis :
       listAxes(isStore ? place->axes & plan.tiling.ragged : 0)) {
    Expr inside = plan.formulas.isInside(pool, axis);
    access.mask =
        access.mask ? pool.make<arith::AndIOp>({access.mask, inside}) : inside;
  }
  return access;
}

Access fusion::analyzeAccess(const Plan &plan, Expr place, bool isStore) {
  Pool &pool = plan.pool;
  const Tensor &tensor = plan.graph[place->number];
  Access access;
  if (isTable(tensor)) {
    access.form = Access::Scattered;
    access.dims.push_back({.index = place->operands.front()});
    access.axes = plan.tiling.getOrder(place->axes);
    return access;
  }

  bool isInside = true, isStrided = false, hasGaps = false;
  AxisSet seen = 0;
  for (auto [index, extent] : llvm::zip(place->operands, tensor.getExtents())) {
    std::optional<Access::Dim> dim = matchBlock(plan, index);
    if (!dim || (index->axes & seen))
      return scatter(plan, place, isStore);
    seen |= index->axes & plan.tiling.tiled;
    isInside &= isWithin(pool, index, extent);
    isStrided |= dim->stride != 1;
    hasGaps |= dim->axes.empty() && !access.axes.empty();
    Expr end = sum(pool, {dim->offset,
                          multiply(pool, dim->size, pool.index(dim->stride))});
    if (!dim->axes.empty() && isNonNegative(pool, subtract(pool, end, extent)))
      access.clipped |= only(dim->axes.front());
    access.axes.append(dim->axes);
    access.dims.push_back(*dim);
  }

  // Zeros past the end spare an MMA's operand the way through registers.
  AxisSet exposed = seen & plan.tiling.ragged & ~access.clipped;
  bool wantsView = isStrided || hasGaps ||
                   (isStore ? exposed : exposed & plan.tiling.depths);
  if (wantsView && isInside) {
    access.form = Access::View;
    access.clipped = seen;
    return access;
  }
  if (isStrided || (isStore && exposed))
    return scatter(plan, place, isStore);
  for (Access::Dim &dim : access.dims)
    dim = {dim.axes, sum(pool, {dim.offset, dim.index})};
  return access;
}
