//===- Points.cpp - The loops of one point of a grid ----------------------===//

#include "Indices.h"
#include "Tiles.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::fusion;

namespace {

using Values = DenseMap<Expr, SmallVector<Tile, 1>>;

/// One trip of a loop, or the point itself.
struct Trip {
  explicit Trip(AxisSet axes = 0, Trip *parent = nullptr)
      : axes(axes), parent(parent) {}

  AxisSet axes;
  Trip *parent;
  DenseMap<unsigned, Value> origins;
  Values values;
};

class PointEmitter {
public:
  PointEmitter(OpBuilder &builder, Host &host, const Plan &plan)
      : b(builder, host, plan), host(host), plan(plan) {}
  void run(const DenseMap<unsigned, Value> &origins);

private:
  ArrayRef<Tile> getAll(Expr expr, Trip *trip);
  Tile get(Expr expr, Trip &trip) {
    return expr->isHost ? Tile{host.get(expr)} : getAll(expr, &trip).front();
  }
  Value getOrigin(unsigned axis, Trip *trip);
  SmallVector<Tile> compute(Expr expr, Trip &trip);
  /// Takes the states from before the trip to after it.
  void emitTrip(const Loop &loop, Trip &trip, Values &states);
  void emitLoop(const Loop &loop, Trip &outer);
  void findKeptTrips();
  void meet(Trip &point);
  Tile loadPartial(Expr partial, Trip &trip);

  TileBuilder b;
  Host &host;
  const Plan &plan;
  /// The first trip of the loops along an axis, where they have it in common.
  DenseMap<AxisSet, Trip> keptTrips;
  /// For a split loop: the number of the point that the parts belong to, and
  /// the memory and the axes of each partial.
  Value owner;
  SmallVector<Tile> partials;
};

} // namespace

ArrayRef<Tile> PointEmitter::getAll(Expr expr, Trip *trip) {
  while (trip->parent && !(trip->axes & expr->scope))
    trip = trip->parent;
  return trip->values.at(expr);
}

Value PointEmitter::getOrigin(unsigned axis, Trip *trip) {
  for (; trip; trip = trip->parent)
    if (Value origin = trip->origins.lookup(axis))
      return origin;
  return host.getIndex(0);
}

SmallVector<Tile> PointEmitter::compute(Expr expr, Trip &trip) {
  auto lookup = [&](Expr operand) { return get(operand, trip); };
  switch (expr->kind) {
  case Kind::Origin:
    return {{getOrigin(expr->number, &trip)}};
  case Kind::Offset:
    return {{tile::IotaOp::create(b, b.getTileType(expr->type, expr->number)),
             {unsigned(expr->number)}}};
  case Kind::Axis:
    return {b.emitPositions(expr->number, getOrigin(expr->number, &trip))};
  case Kind::Load:
    return {b.emitLoad(expr, lookup)};
  case Kind::Partial:
    return {loadPartial(expr, trip)};
  case Kind::Result:
    return {getAll(expr->operands[0], &trip)[expr->number]};
  default:
    if (expr->isReduction())
      return b.emitUpdate(expr, {}, lookup);
    return {b.emitElementwise(expr, lookup)};
  }
}

void PointEmitter::emitTrip(const Loop &loop, Trip &trip, Values &states) {
  auto lookup = [&](Expr operand) { return get(operand, trip); };
  for (Expr state : loop.states)
    if (state->kind == Kind::Fold)
      for (auto [carried, tile] :
           llvm::zip(state->operands.drop_front(state->getTerms().size()),
                     states[state]))
        trip.values[carried] = {tile};

  for (const Loop::Step &step : loop.steps) {
    if (step.expr)
      b.setLoc(step.expr->source->getLoc());
    if (step.kind == Loop::Step::Run) {
      emitLoop(*step.loop, trip);
    } else if (step.kind == Loop::Step::Meet) {
      meet(trip);
    } else if (step.kind == Loop::Step::Write) {
      const Store &store = plan.formulas.stores[step.store];
      b.setLoc(plan.graph[store.place->number].value.getLoc());
      b.emitStore(store, lookup);
    } else if (step.kind == Loop::Step::Update) {
      SmallVector<Tile> next =
          b.emitUpdate(step.expr, states[step.expr], lookup);
      if (step.expr->kind == Kind::Running)
        trip.values[step.expr] = {next.front(), states[step.expr].front()};
      states[step.expr] = next;
    } else if (!trip.values.contains(step.expr)) {
      SmallVector<Tile> tiles = compute(step.expr, trip);
      trip.values[step.expr] = tiles;
    }
  }
}

static SmallVector<Value> flatten(const Loop &loop, const Values &states) {
  SmallVector<Value> values;
  for (Expr state : loop.states)
    for (const Tile &tile : states.at(state))
      values.push_back(tile.value);
  return values;
}

static void unflatten(const Loop &loop, ValueRange values, Values &states) {
  auto next = values.begin();
  for (Expr state : loop.states)
    for (Tile &tile : states[state])
      tile.value = *next++;
}

static bool isPlain(const Loop &loop) {
  return llvm::has_single_bit(loop.axes) && !loop.begin && !loop.end &&
         llvm::none_of(loop.steps,
                       [](const Loop::Step &step) { return bool(step.loop); });
}

void PointEmitter::emitLoop(const Loop &loop, Trip &outer) {
  if (!loop.states.empty())
    b.setLoc(loop.states.back()->source->getLoc());
  Location loc = b.getLoc();
  Values states;
  for (Expr state : loop.states)
    states[state] =
        b.emitStart(state, [&](Expr start) { return get(start, outer); });

  // Several axes make one loop, so that it is pipelined as a whole. The order
  // of a fold's axes is that in which they were taken.
  SmallVector<unsigned> axes = llvm::filter_to_vector(
      plan.tiling.order, [&](unsigned axis) { return loop.axes & only(axis); });
  Value begin = loop.begin ? get(loop.begin, outer).value : host.getIndex(0),
        end, step;
  if (axes.size() == 1) {
    end = get(loop.end ? loop.end : plan.formulas.extents[axes.front()], outer)
              .value;
    step = host.getIndex(plan.tiling.sizes[axes.front()]);
  } else {
    end = get(loop.end ? loop.end : product(plan.pool, countTiles(plan, axes)),
              outer)
              .value;
    step = host.getIndex(1);
  }
  if (!outer.parent && isPlain(loop) && keptTrips.contains(loop.axes)) {
    emitTrip(loop, keptTrips[loop.axes], states);
    begin = step;
  }

  auto forOp = scf::ForOp::create(
      b, loc, begin, end, step, flatten(loop, states),
      [&](OpBuilder &inner, Location, Value position, ValueRange carried) {
        OpBuilder::InsertionGuard guard(b);
        b.restoreInsertionPoint(inner.saveInsertionPoint());
        Trip trip(loop.axes, &outer);
        if (axes.size() == 1)
          trip.origins[axes.front()] = position;
        else
          findOrigins(b, host, plan, axes, position, trip.origins);
        unflatten(loop, carried, states);
        emitTrip(loop, trip, states);
        scf::YieldOp::create(b, loc, flatten(loop, states));
      });
  unflatten(loop, forOp.getResults(), states);
  for (Expr state : loop.states)
    outer.values[state] = states[state];
}

void PointEmitter::meet(Trip &point) {
  Pool &pool = plan.pool;
  const Split &split = *plan.split;
  SmallVector<unsigned> axes = listAxes(plan.tiling.grid & ~only(split.part));
  SmallVector<Expr> counts = countTiles(plan, axes);
  Expr owners = product(pool, counts),
       parts = plan.formulas.extents[split.part];
  Value zero = owner = host.getIndex(0);
  for (auto [axis, count] : llvm::zip(axes, counts))
    owner = b.createOrFold<arith::AddIOp>(
        b.createOrFold<arith::MulIOp>(owner, host.get(count)),
        b.createOrFold<arith::DivUIOp>(point.origins.at(axis),
                                       host.getIndex(plan.tiling.sizes[axis])));

  for (auto [state, number] : split.partials) {
    const Tile &total = point.values.at(state)[number];
    SmallVector<Expr> extents = {owners, parts};
    for (unsigned axis : total.axes)
      extents.push_back(pool.index(plan.tiling.sizes[axis]));
    SmallVector<Value> indices = {owner, point.origins.at(split.part)};
    indices.resize(extents.size(), zero);
    Value memref =
        host.allocate(b.getLoc(), extents, getElementTypeOrSelf(total.value));
    tile::StoreOp::create(b, total.value, memref, indices);
    partials.push_back({memref, total.axes});
  }

  Type counter = b.getI32Type();
  Value arrivals = host.allocate(b.getLoc(), owners, counter);
  arrivals.getDefiningOp()->setAttr(tile::kZeroedAttr, b.getUnitAttr());
  Value earlier = tile::AtomicOp::create(b, counter, tile::AtomicKind::Add,
                                         host.get(pool.integer(counter, 1)),
                                         Value(), arrivals, owner, Value(),
                                         tile::AtomicOrder::AcqRel)
                      .getResult();
  Value others =
      host.get(pool.convert(sum(pool, {parts, pool.index(-1)}), counter));
  Value isLast =
      arith::CmpIOp::create(b, arith::CmpIPredicate::eq, earlier, others);
  b.setInsertionPoint(
      scf::IfOp::create(b, isLast, /*withElseRegion=*/false).thenYield());
}

Tile PointEmitter::loadPartial(Expr partial, Trip &trip) {
  auto [memref, axes] = partials[partial->number];
  unsigned parts = plan.split->parts;
  SmallVector<Value> indices = {owner, getOrigin(parts, &trip)};
  indices.append(axes.size(), host.getIndex(0));
  if (plan.tiling.tiled & only(parts))
    axes.insert(axes.begin(), parts);
  return {tile::LoadOp::create(b, b.getTileType(partial->type, axes), memref,
                               indices),
          axes};
}

/// A row of unknown length that takes several passes keeps its first tile in
/// registers, so that a row no longer than that is read once.
void PointEmitter::findKeptTrips() {
  DenseMap<AxisSet, unsigned> passes;
  for (const Loop::Step &step : plan.body.steps)
    if (step.loop && isPlain(*step.loop) &&
        (step.loop->axes & plan.tiling.ragged) &&
        !getInteger(
            plan.formulas.extents[llvm::countr_zero(step.loop->axes)]) &&
        ++passes[step.loop->axes] > 1)
      keptTrips[step.loop->axes].axes = step.loop->axes;
}

void PointEmitter::run(const DenseMap<unsigned, Value> &origins) {
  Trip point;
  point.origins = origins;
  if (!plan.tiling.rows && !plan.split)
    findKeptTrips();
  for (Trip &trip : llvm::make_second_range(keptTrips))
    trip.parent = &point;
  Values none;
  emitTrip(plan.body, point, none);
}

void fusion::emitPoint(OpBuilder &b, Host &host, const Plan &plan,
                       const DenseMap<unsigned, Value> &origins) {
  PointEmitter(b, host, plan).run(origins);
}
