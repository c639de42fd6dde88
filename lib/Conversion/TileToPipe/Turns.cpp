//===- Turns.cpp - Keeping warpgroups out of step -------------------------===//

#include "Turns.h"
#include "Roles.h"
#include "gpuc/Conversion/Passes.h"
#include "gpuc/Dialect/Pipe/Slice.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

namespace gpuc {
#define GEN_PASS_DEF_INTERLEAVEPOINTS
#include "gpuc/Conversion/Passes.h.inc"
} // namespace gpuc

using namespace mlir;
using namespace gpuc;

/// Emits an `Op` of `turn` for the warpgroup that has the number `group`.
template <typename Op>
static SmallVector<Operation *> emitInGroup(ImplicitLocOpBuilder &b,
                                            Value group, unsigned turn) {
  auto own = pipe::WarpgroupOp::create(b, b.getI32Type());
  auto isOwn = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, own, group);
  auto branch = scf::IfOp::create(b, isOwn);
  auto inside = branch.getThenBodyBuilder();
  Op::create(inside, b.getLoc(), turn);
  return {own, isOwn, branch};
}

static Value getNumber(ImplicitLocOpBuilder &b, int64_t number) {
  return arith::ConstantIntOp::create(b, b.getI32Type(), number);
}

//===----------------------------------------------------------------------===//
// Within a loop
//===----------------------------------------------------------------------===//

/// Puts the ops from `first` to `last` in the order of issue under turn 0.
static void addTurn(ImplicitLocOpBuilder &b, Operation *first,
                    Operation *last) {
  auto mark = [&](Operation *op, unsigned order) {
    pipe::setMark(op, pipe::kRoleAttr, kComputeRole);
    op->setAttr(pipe::kStageAttr, first->getAttr(pipe::kStageAttr));
    pipe::setMark(op, pipe::kOrderAttr, order);
  };
  b.setLoc(first->getLoc());
  mark(pipe::TakeTurnOp::create(b, 0),
       *pipe::getMark(first, pipe::kOrderAttr) - 1);
  mark(pipe::PassTurnOp::create(b, 0),
       *pipe::getMark(last, pipe::kOrderAttr) + 1);
}

// The turn covers the stretch with the most tensor-core work that ends before
// the next warpgroup starts it. The schedule obeys that order already, so the
// turn cannot deadlock it. Nor can a turn for each MMA, which warpgroups take
// if the schedule is one for all of them.
void gpuc::takeTurns(const LoopGraph &graph, const schedule::Problem &problem,
                     const schedule::Schedule &schedule, unsigned copies) {
  ArrayRef<Node> nodes = graph.getNodes();
  auto mmas = llvm::filter_to_vector(
      llvm::seq<unsigned>(nodes.size()),
      [&](unsigned node) { return isa<pipe::MmaOp>(nodes[node].back()); });
  llvm::sort(mmas, [&](unsigned a, unsigned b) {
    return schedule.phase(a) < schedule.phase(b);
  });

  // Ops with one number of the order keep the order in which they are made.
  auto b = ImplicitLocOpBuilder::atBlockTerminator(graph.getLoop().getLoc(),
                                                   graph.getLoop().getBody());
  if (problem.roles[kComputeRole].copies == 1) {
    for (unsigned mma : mmas)
      addTurn(b, nodes[mma].front(), nodes[mma].front());
    return;
  }

  Operation *first = nullptr, *last = nullptr;
  int64_t most = 0;
  for (auto [index, from] : llvm::enumerate(mmas)) {
    int64_t cycles = 0;
    for (unsigned to : llvm::drop_begin(mmas, index)) {
      if (schedule.phase(to) + problem.nodes[to].issue - schedule.phase(from) >
          schedule.interval / copies)
        break;
      cycles += problem.nodes[to].uses.front().cycles;
      if (cycles > most) {
        most = cycles;
        first = nodes[from].front();
        last = nodes[to].front();
      }
    }
  }
  if (first)
    addTurn(b, first, last);
}

void gpuc::openTurns(tile::LaunchOp launch, unsigned groups) {
  if (!tile::containsOp<pipe::TakeTurnOp>(launch))
    return;
  auto b =
      ImplicitLocOpBuilder::atBlockBegin(launch.getLoc(), launch.getBody());
  SmallVector<Operation *> ops =
      emitInGroup<pipe::PassTurnOp>(b, getNumber(b, groups - 1), 0);
  b.setInsertionPointToEnd(launch.getBody());
  ops.append(emitInGroup<pipe::TakeTurnOp>(b, getNumber(b, 0), 0));
  for (Operation *op : ops)
    pipe::setMark(op, pipe::kRoleAttr, kComputeRole);
}

//===----------------------------------------------------------------------===//
// From point to point
//===----------------------------------------------------------------------===//

// A point has two halves, each under a turn of its own: up to its last MMA, and
// the rest. A barrier tells only two phases apart, and the turns keep a
// warpgroup from waiting for a slot before the other has had the one before.

static bool takesSlots(Operation *op) {
  return tile::containsOp<pipe::AcquireOp, pipe::WaitOp>(op);
}

/// The last op of `block` that is or holds one of `Ops`, or null.
template <typename... Ops>
static Operation *findLast(Block &block) {
  for (Operation &op : llvm::reverse(block))
    if (tile::containsOp<Ops...>(&op))
      return &op;
  return nullptr;
}

static scf::ForOp findPointLoop(Block &block) {
  for (auto loop : block.getOps<scf::ForOp>())
    if (loop->hasAttr(tile::kIndependentAttr))
      return loop;
  return {};
}

std::optional<StringRef> gpuc::findInterleavingObstacle(tile::LaunchOp launch) {
  scf::ForOp points = findPointLoop(*launch.getBody());
  if (!points || llvm::any_of(*launch.getBody(), [&](Operation &op) {
        return &op != points && !isFree(&op);
      }))
    return "the points are handed out while the launch runs";
  if (*launch.getTileWarps() != warpsPerGroup)
    return "a point takes more than one warpgroup";
  if (pipe::getMark(launch, pipe::kScratchBytesAttr).value_or(0) > 0)
    return "elements are exchanged between warps";
  Operation *middle = findLast<pipe::MmaOp>(*points.getBody());
  if (!isa_and_present<scf::ForOp>(middle))
    return "the last MMA of a point is in no loop";

  std::optional<StringRef> obstacle;
  DenseMap<Value, bool> isLate;
  points.walk([&](Operation *op) {
    if (op->getNumRegions() > 0 && op->hasAttr(pipe::kComputeAttr) &&
        takesSlots(op))
      obstacle = "the number of copies depends on tiles";
    if (!isa<pipe::AcquireOp, pipe::WaitOp>(op) ||
        op->hasAttr(pipe::kStreamAttr))
      return;
    bool late =
        middle->isBeforeInBlock(points.getBody()->findAncestorOpInBlock(*op));
    if (isLate.try_emplace(op->getOperand(0), late).first->second != late)
      obstacle = "a ring is used both before and after the last MMA";
  });
  return obstacle;
}

/// Passes turn 0 as soon as `block` has started its last MMA and taken its last
/// slot, looking no further than `end`.
static void passAfterLastMma(Block &block, Operation *end) {
  while (end &&
         !tile::containsOp<pipe::MmaOp, pipe::AcquireOp, pipe::WaitOp>(end))
    end = end->getPrevNode();
  if (auto branch = dyn_cast_if_present<scf::IfOp>(end);
      branch && branch.elseBlock()) {
    for (Block *side : {branch.thenBlock(), branch.elseBlock()})
      passAfterLastMma(*side, side->getTerminator());
    return;
  }
  auto b = OpBuilder::atBlockBegin(&block);
  if (end)
    b.setInsertionPointAfter(end);
  pipe::PassTurnOp::create(b, block.getParentOp()->getLoc(), 0);
}

/// Returns the number of turns that `point` takes.
static unsigned addTurns(Block &point) {
  Operation *middle = findLast<pipe::MmaOp>(point);
  auto rest = llvm::make_range(std::next(middle->getIterator()), point.end());
  auto late =
      llvm::find_if(rest, [](Operation &op) { return takesSlots(&op); });
  auto b = ImplicitLocOpBuilder::atBlockBegin(middle->getLoc(), &point);
  pipe::TakeTurnOp::create(b, 0);
  passAfterLastMma(point, middle);
  if (late == point.end())
    return 1;
  b.setInsertionPoint(&*late);
  pipe::TakeTurnOp::create(b, 1);
  b.setInsertionPointAfter(findLast<pipe::AcquireOp, pipe::WaitOp>(point));
  pipe::PassTurnOp::create(b, 1);
  return 2;
}

void gpuc::reduceToSkips(Block &block) {
  DenseSet<Operation *> skips;
  block.walk([&](Operation *op) {
    OpBuilder b(op);
    if (isa<pipe::AcquireOp, pipe::WaitOp>(op))
      skips.insert(pipe::SkipOp::create(b, op->getLoc(), op->getOperand(0),
                                        isa<pipe::AcquireOp>(op)));
  });
  pipe::slice(block, [&](Operation *op) { return skips.contains(op); });
}

static void interleave(pipe::RoleOp role, scf::ForOp old) {
  ImplicitLocOpBuilder b(old.getLoc(), old);
  Value zero = getNumber(b, 0), one = getNumber(b, 1),
        count = getNumber(b, role.getInstances());
  auto points = scf::ForOp::create(b, old.getLowerBound(), old.getUpperBound(),
                                   old.getStep(), zero);
  b.setInsertionPointToStart(points.getBody());
  Value owner = points.getRegionIterArg(0);
  auto branch = scf::IfOp::create(
      b,
      arith::CmpIOp::create(b, arith::CmpIPredicate::eq, owner,
                            pipe::WarpgroupOp::create(b, b.getI32Type())),
      /*withElseRegion=*/true);
  scf::YieldOp::create(
      b, arith::RemUIOp::create(b, arith::AddIOp::create(b, owner, one), count)
             .getResult());
  for (Operation *end : {branch.thenYield(), branch.elseYield()}) {
    IRMapping mapping;
    mapping.map(old.getInductionVar(), points.getInductionVar());
    b.setInsertionPoint(end);
    for (Operation &op : old.getBody()->without_terminator())
      b.clone(op, mapping);
  }
  old.erase();
  reduceToSkips(*branch.elseBlock());

  for (unsigned turn : llvm::seq(addTurns(*branch.thenBlock()))) {
    b.setInsertionPoint(points);
    emitInGroup<pipe::PassTurnOp>(b, getNumber(b, role.getInstances() - 1),
                                  turn);
    b.setInsertionPointAfter(points);
    emitInGroup<pipe::TakeTurnOp>(b, points.getResult(0), turn);
  }
}

namespace {
struct InterleavePoints : gpuc::impl::InterleavePointsBase<InterleavePoints> {
  void runOnOperation() override {
    getOperation().walk([](pipe::RoleOp role) {
      scf::ForOp points = findPointLoop(*role.getBody());
      if (role.getInstances() > 1 && points && points.getNumResults() == 0 &&
          tile::containsOp<pipe::MmaOp>(points))
        interleave(role, points);
    });
  }
};
} // namespace
