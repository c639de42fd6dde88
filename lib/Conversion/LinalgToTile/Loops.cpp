//===- Loops.cpp - The order and the nesting of the work ------------------===//
//
// Each formula goes into the outermost loop that has all its axes. Reductions
// over the same axes share a loop unless one needs the other's result.
//
//===----------------------------------------------------------------------===//

#include "Indices.h"
#include "Plan.h"

#include <map>

using namespace mlir;
using namespace gpuc;
using namespace gpuc::fusion;

namespace {

/// A loop that is being filled.
struct Scope {
  Loop &loop;
  Scope *parent = nullptr;
  DenseSet<Expr> defined;
};

class Nesting {
public:
  explicit Nesting(Plan &plan)
      : plan(plan), pool(plan.pool), looped(plan.tiling.looped) {}
  void run();
  void resumeAfter(const Loop &loop);

private:
  auto getLoopKey(Expr reduction) const {
    return std::tuple(reduction->bound & looped, reduction->scope & looped,
                      reduction->depth);
  }
  void place(Expr expr, Scope &inner);
  void placeAll(ArrayRef<Expr> exprs, Scope &scope);
  void placeLoop(Expr reduction, Scope &scope);
  void placeStore(unsigned number, Scope &scope);
  void narrow(Loop &loop, Scope &scope);
  Expr getLargest(Expr index);

  Plan &plan;
  Pool &pool;
  AxisSet looped;
  Scope body{plan.body};
  std::map<std::tuple<AxisSet, AxisSet, unsigned>, SmallVector<Expr>> siblings;
};

} // namespace

/// The longest computations come first, so that the rest is not kept meanwhile.
void Nesting::placeAll(ArrayRef<Expr> exprs, Scope &scope) {
  SmallVector<Expr> sorted(exprs);
  llvm::sort(sorted, [](Expr a, Expr b) {
    return std::tuple(b->depth, b->height, a->id) <
           std::tuple(a->depth, a->height, b->id);
  });
  for (Expr expr : sorted)
    place(expr, scope);
}

void Nesting::place(Expr expr, Scope &inner) {
  if (expr->isHost || expr->kind == Kind::Carried)
    return;
  Scope *scope = &inner;
  while (scope->parent && !(scope->loop.axes & expr->scope))
    scope = scope->parent;
  if (!scope->defined.insert(expr).second)
    return;
  if (expr->isReduction() && (expr->bound & looped))
    return placeLoop(expr, *scope);

  if (expr->kind == Kind::Load) {
    plan.reads.insert(expr->number);
    if (!plan.accesses.contains(expr))
      plan.accesses[expr] = analyzeAccess(plan, expr, /*isStore=*/false);
    placeAll(plan.getAccess(expr).getOperands(), *scope);
  } else if (expr->kind != Kind::Partial) {
    placeAll(expr->operands, *scope);
  }
  bool isState = expr->kind == Kind::Running;
  if (isState)
    scope->loop.states.push_back(expr);
  scope->loop.steps.push_back(
      {isState ? Loop::Step::Update : Loop::Step::Compute, expr});
}

void Nesting::placeLoop(Expr reduction, Scope &scope) {
  auto loop = std::make_unique<Loop>();
  loop->axes = reduction->bound & looped;
  Scope inner{*loop, &scope};
  for (Expr member : siblings.at(getLoopKey(reduction))) {
    scope.defined.insert(member);
    placeAll(member->operands, inner);
    loop->states.push_back(member);
    loop->steps.push_back({Loop::Step::Update, member});
  }
  // What needs no total along these axes is stored while it is at hand.
  bool hasStores = false;
  for (auto [number, store] : llvm::enumerate(plan.formulas.stores)) {
    if (!scope.parent && (store.place->axes & looped) == loop->axes &&
        !(store.value->reduced & loop->axes) &&
        plan.loopedStores.insert(number).second) {
      placeStore(number, inner);
      hasStores = true;
    }
  }
  if (!hasStores)
    narrow(*loop, scope);
  scope.loop.steps.push_back(
      {.kind = Loop::Step::Run, .loop = std::move(loop)});
}

/// The most that `index` comes to in the current tile, or null.
Expr Nesting::getLargest(Expr index) {
  SmallVector<Expr> terms;
  for (Expr term : listTerms(index)) {
    if (!(term->axes & plan.tiling.tiled)) {
      terms.push_back(term);
      continue;
    }
    std::optional<LinearTerm> linear = matchLinearTerm(pool, term);
    if (!linear || !getInteger(linear->stride))
      return nullptr;
    int64_t last = getInteger(linear->stride) > 0
                       ? plan.tiling.sizes[linear->axis] - 1
                       : 0;
    terms.push_back(
        multiply(pool, linear->stride,
                 sum(pool, {pool.origin(linear->axis), pool.index(last)})));
  }
  return sum(pool, terms);
}

/// Leaves out the trips at either end in which every term is masked.
void Nesting::narrow(Loop &loop, Scope &scope) {
  if (!llvm::has_single_bit(loop.axes))
    return;
  unsigned axis = llvm::countr_zero(loop.axes);
  Expr extent = plan.formulas.extents[axis], position = pool.axis(axis, extent);
  SmallVector<Expr> support = findSupport(plan, loop.states.front());
  AxisSet bound = 0;
  for (Expr state : loop.states) {
    SmallVector<Expr> own = findSupport(plan, state);
    llvm::erase_if(support,
                   [&](Expr index) { return !llvm::is_contained(own, index); });
    bound |= state->bound;
  }
  for (Expr index : support) {
    Expr above = sum(pool, {index, position}),
         below = subtract(pool, index, position);
    if (Expr last = above->scope & bound ? nullptr : getLargest(above)) {
      Expr end = sum(pool, {last, pool.index(1)});
      if (end != extent)
        loop.end =
            pool.make<arith::MinSIOp>({end, loop.end ? loop.end : extent});
    } else if (Expr lead = below->scope & bound ? nullptr : getLargest(below)) {
      loop.begin =
          pool.make<arith::MaxSIOp>({subtract(pool, pool.index(0), lead),
                                     loop.begin ? loop.begin : pool.index(0)});
    }
  }
  if (loop.begin) {
    Expr size = pool.index(plan.tiling.sizes[axis]);
    loop.begin =
        multiply(pool, pool.make<arith::DivUIOp>({loop.begin, size}), size);
    place(loop.begin, scope);
  }
  if (loop.end)
    place(loop.end, scope);
}

void Nesting::placeStore(unsigned number, Scope &scope) {
  const Store &store = plan.formulas.stores[number];
  plan.accesses[store.place] =
      analyzeAccess(plan, store.place, /*isStore=*/true);
  place(store.value, scope);
  placeAll(plan.getAccess(store.place).getOperands(), scope);
  scope.loop.steps.push_back({.kind = Loop::Step::Write, .store = number});
}

void Nesting::run() {
  // MMAs come last in a trip, when the wide form of their operands is dead.
  SmallVector<Expr> exprs = plan.formulas.listAll();
  for (bool isDot : {false, true})
    for (Expr expr : exprs)
      if (expr->isReduction() && (expr->kind == Kind::Dot) == isDot)
        siblings[getLoopKey(expr)].push_back(expr);
  llvm::MapVector<AxisSet, SmallVector<unsigned>> stores;
  // Stores that are free to join the loop of a reduction wait for one.
  for (bool isFree : {false, true})
    for (auto [number, store] : llvm::enumerate(plan.formulas.stores))
      if (AxisSet axes = store.place->axes & looped;
          isFree == (axes && !(store.value->reduced & axes)))
        stores[axes].push_back(number);

  for (auto &[axes, numbers] : stores) {
    auto loop = std::make_unique<Loop>(Loop{axes});
    Scope inner{*loop, &body};
    for (unsigned number : numbers)
      if (!axes || plan.loopedStores.insert(number).second)
        placeStore(number, axes ? inner : body);
    if (!loop->steps.empty())
      plan.body.steps.push_back(
          {.kind = Loop::Step::Run, .loop = std::move(loop)});
  }
}

void Nesting::resumeAfter(const Loop &loop) {
  Loop::Step kept;
  for (Loop::Step &step : std::exchange(plan.body.steps, {})) {
    if (step.loop.get() == &loop) {
      kept = std::move(step);
      break;
    }
    if (step.kind == Loop::Step::Write)
      continue;
    body.defined.insert_range(step.loop ? ArrayRef(step.loop->states)
                                        : ArrayRef(step.expr));
    plan.body.steps.push_back(std::move(step));
  }
  placeAll({loop.begin, loop.end}, body);
  plan.body.steps.push_back(std::move(kept));
  plan.body.steps.push_back({Loop::Step::Meet});
  run();
}

void fusion::nestLoops(Plan &plan) { Nesting(plan).run(); }

void fusion::resumeAfter(Plan &plan, const Loop &loop) {
  Nesting(plan).resumeAfter(loop);
}
