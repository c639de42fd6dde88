//===- Tiling.cpp - The grid, the loops and the tiles ---------------------===//

#include "Indices.h"
#include "Plan.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::fusion;

SmallVector<unsigned> Tiling::getOrder(AxisSet axes) const {
  return llvm::filter_to_vector(
      order, [&](unsigned axis) { return axes & tiled & only(axis); });
}

std::optional<MmaAxes> Tiling::getMmaAxes(Expr dot) const {
  AxisSet left = dot->operands[0]->axes & tiled,
          right = dot->operands[1]->axes & tiled;
  AxisSet k = dot->bound & tiled, own = left ^ right;
  if (!llvm::has_single_bit(k & depths) || k != (left & right) ||
      llvm::popcount(left) != 2 || llvm::popcount(right) != 2 ||
      !llvm::has_single_bit(own & rows))
    return std::nullopt;
  return MmaAxes{listAxes(own & rows).front(), listAxes(own & ~rows).front(),
                 listAxes(k).front(), (right & rows) != 0};
}

void Tiling::classify(unsigned axis, Expr extent, bool isIndependent) {
  int64_t size = sizes[axis], known = getInteger(extent).value_or(0);
  if (size > 1)
    tiled |= only(axis);
  if (size > 1 && (known <= 0 || known % size != 0))
    ragged |= only(axis);
  if (known <= 0 || known > size)
    (isIndependent ? grid : looped) |= only(axis);
}

SmallVector<Expr> fusion::countTiles(const Plan &plan,
                                     ArrayRef<unsigned> axes) {
  return llvm::map_to_vector(axes, [&](unsigned axis) {
    Pool &pool = plan.pool;
    int64_t size = plan.tiling.sizes[axis];
    Expr extent = plan.formulas.extents[axis];
    if (size == 1 || getInteger(extent))
      return divide(pool, sum(pool, {extent, pool.index(size - 1)}),
                    pool.index(size));
    return pool.make<arith::CeilDivUIOp>({extent, pool.index(size)});
  });
}

namespace {

/// Tiles for a launch without MMAs, which lives on coalesced accesses and on
/// reading a row once.
class StreamingTiles {
public:
  StreamingTiles(Plan &plan, ArrayRef<Expr> exprs, AxisSet sequential);
  void choose();

private:
  double countElements(AxisSet axes) const;
  /// The contiguous axis with the most bytes behind it, other than `except`.
  std::optional<unsigned> findBusiestAxis(AxisSet except) const;
  bool keepsBlocks(unsigned axis) const;
  void assign(unsigned axis, int64_t wanted);

  Plan &plan;
  SmallVector<int64_t> &sizes;
  SmallVector<Expr> places;
  /// The axes of each value.
  llvm::SetVector<AxisSet> shapes;
  AxisSet bound = 0, stored = 0, settled;
  /// The most elements of a tile.
  int64_t budget;
};

} // namespace

StreamingTiles::StreamingTiles(Plan &plan, ArrayRef<Expr> exprs,
                               AxisSet sequential)
    : plan(plan), sizes(plan.tiling.sizes), settled(sequential) {
  for (Expr expr : exprs) {
    shapes.insert(expr->axes | expr->bound);
    bound |= expr->bound & ~sequential;
    if (expr->kind == Kind::Load)
      places.push_back(expr);
  }
  for (const Store &store : plan.formulas.stores) {
    places.push_back(store.place);
    shapes.insert(store.place->axes);
    stored |= store.place->axes;
  }
  // A thirty-second of an SM's registers for each value lets several CTAs stay.
  budget = plan.settings.machine.registersPerSM / (bound ? 16 : 32);
}

double StreamingTiles::countElements(AxisSet axes) const {
  double count = 1;
  for (unsigned axis : listAxes(axes))
    count *= plan.guessExtent(axis);
  return count;
}

std::optional<unsigned> StreamingTiles::findBusiestAxis(AxisSet except) const {
  SmallVector<double> bytes(sizes.size());
  double total = 0;
  for (Expr place : places) {
    std::optional<unsigned> axis = getContiguousAxis(plan.pool, place);
    double own = countElements(place->axes) * getBitWidth(place->type);
    total += own;
    if (axis && !(only(*axis) & (except | settled)) &&
        (place->axes & except) == except)
      bytes[*axis] += own;
  }
  auto *most = llvm::max_element(bytes);
  if (most == bytes.end() || *most <= total / 32)
    return std::nullopt;
  return most - bytes.begin();
}

/// Two tiled axes in one index make a block only if the inner one is whole.
bool StreamingTiles::keepsBlocks(unsigned axis) const {
  for (Expr place : places) {
    for (Expr index : place->operands) {
      Expr stride = nullptr;
      int64_t covered = 1;
      for (Expr term : listTerms(index)) {
        std::optional<LinearTerm> linear = matchLinearTerm(plan.pool, term);
        if (linear && linear->axis == axis)
          stride = linear->stride;
        else if (linear && sizes[linear->axis] > 1)
          covered *= getInteger(plan.formulas.extents[linear->axis]) ==
                             sizes[linear->axis]
                         ? sizes[linear->axis]
                         : 0;
      }
      if (stride && covered != 1 && getInteger(stride) != covered)
        return false;
    }
  }
  return true;
}

void StreamingTiles::assign(unsigned axis, int64_t wanted) {
  if (settled & only(axis))
    return;
  settled |= only(axis);
  if (!keepsBlocks(axis))
    return;
  for (AxisSet shape : shapes) {
    int64_t room = budget;
    for (unsigned other : listAxes(shape))
      room /= sizes[other];
    if (shape & only(axis))
      wanted = std::clamp<int64_t>(room, 1, wanted);
  }
  int64_t extent = getInteger(plan.formulas.extents[axis]).value_or(INT64_MAX);
  sizes[axis] = extent <= wanted ? std::max<int64_t>(extent, 1)
                                 : llvm::bit_floor(uint64_t(wanted));
}

void StreamingTiles::choose() {
  // Enough for whole sectors of memory, where other axes need room too.
  constexpr int64_t side = 64;
  int64_t rest = budget;
  if (std::optional<unsigned> first = findBusiestAxis(0)) {
    std::optional<unsigned> second = findBusiestAxis(only(*first));
    std::optional<int64_t> extent = getInteger(plan.formulas.extents[*first]);
    // A value with more axes than any array has reads its operands many times.
    bool isReused = llvm::any_of(shapes, [&](AxisSet shape) {
      return (shape & bound) && llvm::none_of(places, [&](Expr place) {
               return (place->axes & shape) == shape;
             });
    });
    bool isRow = bound & only(*first),
         isReadAgain = isRow && (stored & only(*first));
    int64_t wanted = budget;
    if (isRow && isReused)
      wanted = rest = side / 4;
    else if (second || (bound && !isRow))
      wanted = side, budget = std::max(budget, side * side);
    else if (isReadAgain && extent.value_or(INT64_MAX) <= 2 * budget)
      wanted = budget = std::max(budget, *extent);
    else if (!extent && !isReadAgain && (stored & ~only(*first)))
      wanted = budget / (isRow ? 4 : 8);
    assign(*first, wanted);
    if (second)
      assign(*second, rest);
  }
  for (unsigned axis : llvm::reverse(plan.tiling.order))
    assign(axis, rest);
}

/// The axes of the stores as they lie in memory, and then the others.
static SmallVector<unsigned> orderAxes(Plan &plan, AxisSet used) {
  SmallVector<unsigned> order;
  for (const Store &store : plan.formulas.stores) {
    for (Expr index : store.place->operands) {
      SmallVector<std::pair<double, unsigned>> parts;
      for (Expr term : listTerms(index))
        if (auto linear = matchLinearTerm(plan.pool, term);
            linear && (used & only(linear->axis)))
          parts.emplace_back(-plan.graph.guess(linear->stride), linear->axis);
      llvm::sort(parts);
      llvm::append_range(order, llvm::make_second_range(parts));
      used &= ~index->axes;
    }
  }
  order.append(listAxes(used));
  return order;
}

void fusion::chooseTiles(Plan &plan) {
  Tiling &tiling = plan.tiling;
  SmallVector<Expr> exprs = plan.formulas.listAll();
  AxisSet used = 0, bound = 0, sequential = 0;
  for (Expr expr : exprs) {
    used |= expr->scope | expr->bound;
    bound |= expr->bound;
    if (expr->kind == Kind::Fold)
      sequential |= expr->bound;
  }
  tiling.order = orderAxes(plan, used);
  tiling.sizes.assign(plan.formulas.extents.size(), 1);
  chooseMmaTiles(plan, exprs, sequential);
  if (!plan.obstacle.empty())
    return;
  if (!tiling.rows)
    StreamingTiles(plan, exprs, sequential).choose();

  // An axis can be spread over the grid if no point needs all of it.
  AxisSet independent = ~bound;
  for (const Store &store : plan.formulas.stores)
    independent &= store.place->axes;
  for (unsigned axis : tiling.order)
    tiling.classify(axis, plan.formulas.extents[axis],
                    independent & only(axis));
}
