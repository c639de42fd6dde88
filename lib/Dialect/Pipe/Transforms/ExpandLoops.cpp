//===- ExpandLoops.cpp - Software pipelining ------------------------------===//
//
// Step t of a loop with S stages runs each op of stage s on iteration t - s.
// For n >= S - 1 iterations that gives
//
//   prologue       steps 0 .. S-2, without the ops that have no iteration yet
//   steady state   steps S-1 .. n-1, as a loop
//   epilogue       steps n .. n+S-2, without the ops that have none left
//
// Within a step, a value is named by its *age*: how many iterations its
// instance lags behind the step. The step itself makes the instance whose age
// is the defining stage. Older instances that are still needed are the *state*
// that one step passes to the next, where each is one older.
//
// A slot that is held for the whole loop is released as soon as the epilogue
// has no step left that reads it, so that it is filled again meanwhile.
//
// Upstream's pipeliner serves dynamic trip counts by predicating ops. That puts
// in-flight accumulators behind selects, which makes ptxas serialise the MMAs.
//
//===----------------------------------------------------------------------===//

#include "gpuc/Dialect/Pipe/Passes.h"
#include "gpuc/Dialect/Pipe/Pipe.h"
#include "gpuc/Dialect/Pipe/Slice.h"

#include "mlir/IR/IRMapping.h"

namespace gpuc::pipe {
#define GEN_PASS_DEF_EXPANDLOOPS
#include "gpuc/Dialect/Pipe/Passes.h.inc"
} // namespace gpuc::pipe

using namespace mlir;
using namespace gpuc;
using namespace gpuc::pipe;

namespace {

class Expansion {
public:
  /// Takes the marks off the ops of `loop`.
  explicit Expansion(scf::ForOp loop);

  LogicalResult run();

private:
  /// A value of the loop's body, and an age.
  using Instance = std::pair<Value, int>;
  using Instances = DenseMap<Instance, Value>;

  /// The age of the instance of `value` that a step makes. An iteration
  /// argument is made as the yielded value of the iteration before.
  int getBirth(Value value, unsigned hops = 0);
  Value getYielded(BlockArgument argument) {
    return loop.getTiedLoopYieldedValue(argument)->get();
  }
  /// Checks the marks, which hand-written input may have got wrong.
  LogicalResult verify();
  void findState();
  /// The last stage that needs `slot`, which was taken before the loop.
  int findLastReader(Value slot);
  void findEarlyReleases();

  /// Null if the instance belongs to an iteration that does not exist.
  Value lookup(Value value, int age, const Instances &known);
  /// Emits stages `first` to `last`, and adds what they make to `known`.
  void emitStep(OpBuilder &b, int first, int last, Instances &known);
  /// The state of the next step.
  Instances advance(const Instances &known);

  SmallVector<Value> emitPipelined(OpBuilder &b, ArrayRef<Value> indices);
  SmallVector<Value> emitShort(OpBuilder &b);

  scf::ForOp loop;
  /// In order of issue.
  SmallVector<Operation *> ops;
  DenseMap<Operation *, int> stages;
  int lastStage = 0;
  SetVector<Instance> state;
  /// Releases that follow the loop, and the last stage that each must follow.
  SmallVector<std::pair<ReleaseOp, int>> earlyReleases;
};

} // namespace

Expansion::Expansion(scf::ForOp loop)
    : loop(loop), ops(getIssueOrder(*loop.getBody())) {
  // A role starts with its own first stage, which its scalar code joins.
  unsigned first = UINT_MAX;
  for (Operation &op : *loop.getBody())
    first = std::min(first, getMark(&op, kStageAttr).value_or(first));
  for (Operation &op : loop.getBody()->without_terminator()) {
    int stage =
        std::min(getMark(&op, kStageAttr).value_or(first) - first, kMaxStages);
    stages[&op] = stage;
    lastStage = std::max(lastStage, stage);
  }
  for (Operation *op : ops) {
    op->removeAttr(kStageAttr);
    op->removeAttr(kOrderAttr);
  }
}

int Expansion::getBirth(Value value, unsigned hops) {
  if (loop.isDefinedOutsideOfLoop(value) || value == loop.getInductionVar() ||
      hops == kMaxStages)
    return 0;
  if (Operation *op = value.getDefiningOp())
    return stages[op];
  return std::max(getBirth(getYielded(cast<BlockArgument>(value)), hops + 1),
                  0) -
         1;
}

LogicalResult Expansion::verify() {
  if (std::cmp_greater_equal(lastStage, kMaxStages))
    return loop.emitError() << "a loop has at most " << kMaxStages << " stages";
  DenseSet<Operation *> issued;
  for (Operation *op : ops) {
    for (Value input : getInputs(op)) {
      int age = stages[op];
      for (; llvm::is_contained(loop.getRegionIterArgs(), input) &&
             age <= lastStage;
           ++age)
        input = getYielded(cast<BlockArgument>(input));
      auto source = stages.find(input.getDefiningOp());
      if (source != stages.end() &&
          source->second + !issued.contains(source->first) > age)
        return op->emitError(
            "is scheduled before the op that makes its operand");
    }
    issued.insert(op);
  }
  return success();
}

void Expansion::findState() {
  auto keep = [&](Value value, int oldest) {
    if (loop.isDefinedOutsideOfLoop(value))
      return;
    for (int age = getBirth(value) + 1; age <= oldest; ++age)
      state.insert({value, age});
  };
  for (BlockArgument argument : loop.getRegionIterArgs())
    keep(argument, 0);
  for (Operation *op : ops)
    for (Value input : getInputs(op))
      keep(input, stages[op]);
}

int Expansion::findLastReader(Value slot) {
  SetVector<Operation *> readers(llvm::from_range, slot.getUsers());
  int last = 0;
  for (size_t next = 0; next < readers.size(); ++next) {
    Operation *op = readers[next];
    if (isa<ReleaseOp>(op))
      continue;
    auto stage = stages.find(op);
    if (stage == stages.end())
      return lastStage;
    last = std::max(last, stage->second);
    // It reads its operands until it is awaited.
    if (isa<MmaOp>(op))
      readers.insert_range(op->getUsers());
  }
  return last;
}

void Expansion::findEarlyReleases() {
  for (Operation *op = loop->getNextNode();
       isa_and_present<ReleaseOp, CommitOp>(op); op = op->getNextNode()) {
    auto release = dyn_cast<ReleaseOp>(op);
    // A channel's slots are released in order.
    if (!release || release.getSlot().getDefiningOp() == loop ||
        llvm::any_of(release.getChannel().getUsers(), [&](Operation *user) {
          return user != op && isa<ReleaseOp>(user);
        }))
      continue;
    if (int stage = findLastReader(release.getSlot()); stage < lastStage)
      earlyReleases.emplace_back(release, stage);
  }
}

Value Expansion::lookup(Value value, int age, const Instances &known) {
  if (loop.isDefinedOutsideOfLoop(value))
    return value;
  if (Value instance = known.lookup({value, age}))
    return instance;
  if (llvm::is_contained(loop.getRegionIterArgs(), value) &&
      age == getBirth(value))
    return lookup(getYielded(cast<BlockArgument>(value)), age + 1, known);
  return {};
}

void Expansion::emitStep(OpBuilder &b, int first, int last, Instances &known) {
  for (Operation *op : ops) {
    int stage = stages[op];
    if (stage < first || stage > last)
      continue;
    IRMapping mapping;
    for (Value input : getInputs(op)) {
      mapping.map(input, lookup(input, stage, known));
      assert(mapping.lookup(input) &&
             "the schedule runs a use before its definition");
    }
    for (auto [result, copy] :
         llvm::zip(op->getResults(), b.clone(*op, mapping)->getResults()))
      known[{result, stage}] = copy;
  }
}

Expansion::Instances Expansion::advance(const Instances &known) {
  Instances next;
  for (auto [value, age] : state)
    if (Value instance = lookup(value, age - 1, known))
      next[{value, age}] = instance;
  return next;
}

/// `indices` holds the induction variable of steps 0 to `lastStage`.
SmallVector<Value> Expansion::emitPipelined(OpBuilder &b,
                                            ArrayRef<Value> indices) {
  Value index = loop.getInductionVar();
  auto flatten = [&](const Instances &known) {
    return llvm::map_to_vector(state,
                               [&](Instance key) { return known.at(key); });
  };
  auto unflatten = [&](ValueRange values) {
    Instances known;
    for (auto [key, value] : llvm::zip_equal(state, values))
      known[key] = value;
    return known;
  };
  // In step t, iteration 0 has age t, and its arguments are the initial values.
  auto addInitialValues = [&](int step, Instances &known) {
    for (auto [argument, initial] :
         llvm::zip(loop.getRegionIterArgs(), loop.getInitArgs()))
      known[{argument, step}] = initial;
  };

  Instances known;
  for (int step = 0; step < lastStage; ++step) {
    addInitialValues(step, known);
    known[{index, 0}] = indices[step];
    emitStep(b, 0, step, known);
    known = advance(known);
  }

  auto steady = scf::ForOp::create(
      b, loop.getLoc(), indices.back(), loop.getUpperBound(), loop.getStep(),
      flatten(known),
      [&](OpBuilder &body, Location loc, Value current, ValueRange carried) {
        Instances inner = unflatten(carried);
        inner[{index, 0}] = current;
        emitStep(body, 0, lastStage, inner);
        scf::YieldOp::create(body, loc, flatten(advance(inner)));
      },
      loop.getUnsignedCmp());

  // The loop's results are the arguments of iteration n, which has age 0 in the
  // first step of the epilogue.
  known = unflatten(steady.getResults());
  SmallVector<Value> results(loop.getNumResults());
  for (int age = 0; age < lastStage; ++age) {
    for (auto [release, stage] : earlyReleases)
      if (stage == age)
        b.clone(*release);
    emitStep(b, age + 1, lastStage, known);
    for (auto [result, argument] : llvm::zip(results, loop.getRegionIterArgs()))
      if (age == std::max(getBirth(argument), 0))
        result = lookup(argument, age, known);
    known = advance(known);
  }
  return results;
}

/// The loop as it was, stage after stage.
SmallVector<Value> Expansion::emitShort(OpBuilder &b) {
  if (lastStage == 1)
    return loop.getInitArgs();
  IRMapping mapping;
  auto serial = cast<scf::ForOp>(b.clone(*loop, mapping));
  for (int stage = 0; stage <= lastStage; ++stage)
    for (Operation *op : ops)
      if (stages[op] == stage)
        mapping.lookup(op)->moveBefore(serial.getBody()->getTerminator());
  return serial.getResults();
}

LogicalResult Expansion::run() {
  if (failed(verify()))
    return failure();
  if (lastStage == 0) {
    for (Operation *op : ops)
      op->moveBefore(loop.getBody()->getTerminator());
    return success();
  }
  findState();
  findEarlyReleases();

  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  SmallVector<Value> indices = {loop.getLowerBound()};
  for (int step = 0; step < lastStage; ++step)
    indices.push_back(arith::AddIOp::create(b, indices.back(), loop.getStep()));
  Value fills =
      arith::CmpIOp::create(b,
                            loop.getUnsignedCmp() ? arith::CmpIPredicate::ult
                                                  : arith::CmpIPredicate::slt,
                            indices[lastStage - 1], loop.getUpperBound());
  auto choice = scf::IfOp::create(
      b, fills,
      [&](OpBuilder &inner, Location loc) {
        scf::YieldOp::create(inner, loc, emitPipelined(inner, indices));
      },
      [&](OpBuilder &inner, Location loc) {
        SmallVector<Value> results = emitShort(inner);
        for (ReleaseOp release : llvm::make_first_range(earlyReleases))
          inner.clone(*release);
        scf::YieldOp::create(inner, loc, results);
      });
  for (ReleaseOp release : llvm::make_first_range(earlyReleases))
    release.erase();
  loop.replaceAllUsesWith(choice);
  loop.erase();
  return success();
}

namespace {
struct ExpandLoops : pipe::impl::ExpandLoopsBase<ExpandLoops> {
  void runOnOperation() override {
    SmallVector<scf::ForOp> innermostFirst;
    getOperation().walk(
        [&](scf::ForOp loop) { innermostFirst.push_back(loop); });
    for (scf::ForOp loop : innermostFirst)
      if (failed(Expansion(loop).run()))
        return signalPassFailure();
  }
};
} // namespace
