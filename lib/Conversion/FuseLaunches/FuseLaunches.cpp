//===- FuseLaunches.cpp - Adjacent launches as one ------------------------===//
//
// Launches run one after another, so the second may read anything that the
// first wrote. If what passes between them stays within each point of one grid,
// a point can run both bodies in turn.
//
//===----------------------------------------------------------------------===//

#include "Places.h"

#include "gpuc/Conversion/Passes.h"
#include "gpuc/Dialect/Tile/Inlining.h"
#include "gpuc/Dialect/Tile/LaunchAnalysis.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Pins.h"
#include "gpuc/Target/Machine.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace gpuc {
#define GEN_PASS_DEF_FUSELAUNCHES
#include "gpuc/Conversion/Passes.h.inc"
} // namespace gpuc

using namespace mlir;
using namespace gpuc;
using namespace gpuc::launches;
using tile::AccessOpInterface;
using tile::mayAlias;
using tile::writes;

/// Bounds the work of comparing accesses, and the size of a kernel.
static constexpr size_t maxAccesses = 256;
/// The length of a loop whose bounds are not constants.
static constexpr double guessedExtent = 2048;

namespace {

/// A load that can take the value of a store.
struct Forward {
  tile::StoreOp store;
  tile::LoadOp load;
};

/// What the cost model knows of a launch.
struct Work {
  double bytes = 0;
  int64_t largestTile = 0;
  bool hasMmas = false, hasLoops = false, isGuess = false;
};

/// Launches that have become one.
struct Group {
  SmallVector<Attribute> launches;
  /// Why it is not part of the group before it.
  std::string boundary;
  double savedBytes = 0;
  bool isGuess = false;
};

class Fusion {
public:
  Fusion(func::FuncOp function, const Machine &machine)
      : function(function), machine(machine), places(function) {}

  /// Gives the report.
  ArrayAttr run();

private:
  /// Each of these gives a reason against fusing, or nothing.
  std::string checkGrids(const Launch &first, const Launch &second);
  std::string checkAccesses(const Launch &first, const Launch &second);
  std::string checkCost(const Launch &first, const Launch &second,
                        ArrayRef<Forward> forwards);

  SmallVector<Forward> findForwards(const Launch &first, const Launch &second);
  /// The stored tile, with the load's padding outside the memref.
  Value reload(Forward forward);
  void merge(scf::ForallOp first, scf::ForallOp second,
             ArrayRef<Forward> forwards, Group &group);
  void dropIfUnread(memref::AllocOp scratch, Group &group);

  func::FuncOp function;
  const Machine &machine;
  Places places;
};

} // namespace

//===----------------------------------------------------------------------===//
// Whether it is right
//===----------------------------------------------------------------------===//

static std::string describe(Operation *op) {
  std::string text = "the '" + op->getName().getStringRef().str() + "'";
  if (auto place = op->getLoc()->findInstanceOf<FileLineColLoc>())
    text += " at line " + std::to_string(place.getLine());
  return text;
}

/// Whether each iteration of `launch` runs `op` exactly once.
static bool runsOnce(Operation *op, const Launch &launch) {
  return op->getParentOp() == launch.op;
}

std::string Fusion::checkGrids(const Launch &first, const Launch &second) {
  DictionaryAttr firstPins = first.op->getDiscardableAttrDictionary(),
                 secondPins = second.op->getDiscardableAttrDictionary();
  if (firstPins.contains(tile::kSeparateAttr) ||
      secondPins.contains(tile::kSeparateAttr))
    return "one is marked 'tile.separate'";
  for (NamedAttribute pin : firstPins)
    if (Attribute other = secondPins.get(pin.getName());
        other && other != pin.getValue())
      return "their pins differ";
  for (const Launch *launch : {&first, &second})
    if (launch->opaque)
      return describe(launch->opaque) + " must keep its order with all else";
  if (first.accesses.size() + second.accesses.size() > maxAccesses)
    return "one launch for both would be too large";

  for (Operation *op = first.op->getNextNode(); op != second.op;
       op = op->getNextNode()) {
    auto load = dyn_cast<tile::LoadOp>(op);
    if (load ? llvm::any_of(first.accesses,
                            [&](AccessOpInterface access) {
                              return writes(access) &&
                                     mayAlias(access.getMemref(),
                                              load.getMemref());
                            })
             : !isa<cf::AssertOp, memref::AllocOp>(op) &&
                   !isMemoryEffectFree(op))
      return describe(op) + " must stay between them";
  }
  return places.pairUp(first, second)
             ? ""
             : "their grids are not known to be the same";
}

std::string Fusion::checkAccesses(const Launch &first, const Launch &second) {
  bool readsResult = false;
  for (AccessOpInterface a : first.accesses) {
    for (AccessOpInterface b : second.accesses) {
      if ((!writes(a) && !writes(b)) || !mayAlias(a.getMemref(), b.getMemref()))
        continue;
      readsResult |= writes(a) && tile::reads(b);
      // The stores of two iterations never overlap, as that would be a race. So
      // the place of one that is sure to run belongs to its iteration.
      bool isOwned = (writes(a) && runsOnce(a, first)) ||
                     (writes(b) && runsOnce(b, second));
      if (!first.op->isAncestor(a) || !second.op->isAncestor(b) ||
          !((isOwned && places.coincide(a, b)) || places.stayApart(a, b)))
        return describe(b) + " may meet " + describe(a) +
               " of another iteration";
    }
  }
  return readsResult ? "" : "it reads nothing that the other writes";
}

SmallVector<Forward> Fusion::findForwards(const Launch &first,
                                          const Launch &second) {
  SmallVector<Forward> forwards;
  Block *body = scf::ForallOp(second.op).getBody();
  for (AccessOpInterface access : second.accesses) {
    auto load = dyn_cast<tile::LoadOp>(*access);
    if (!load || !second.op->isAncestor(load) ||
        load->hasAttr(tile::kDepthAttr))
      continue;
    auto mayWrite = [&](AccessOpInterface other) {
      return writes(other) && mayAlias(other.getMemref(), load.getMemref());
    };
    auto mayOverwrite = [&](AccessOpInterface other) {
      return mayWrite(other) &&
             !body->findAncestorOpInBlock(*load)->isBeforeInBlock(
                 body->findAncestorOpInBlock(*other));
    };
    auto latest = llvm::find_if(llvm::reverse(first.accesses), mayWrite);
    if (latest == first.accesses.rend() ||
        llvm::any_of(second.accesses, mayOverwrite))
      continue;
    auto store = dyn_cast<tile::StoreOp>(**latest);
    if (store && runsOnce(store, first) && places.coincide(store, load) &&
        store.getValue().getType() == load.getType() &&
        getElementTypeOrSelf(load) == getElementTypeOrSelf(load.getMemref()))
      forwards.push_back({store, load});
  }
  return forwards;
}

//===----------------------------------------------------------------------===//
// Whether it pays
//===----------------------------------------------------------------------===//

/// 0 for a type that a later pass will refuse, and for a memref.
static int64_t countBytes(Type type) {
  Type element = getElementTypeOrSelf(type);
  if (isa<BaseMemRefType>(type) || !tile::isElementType(element) ||
      (tile::isTile(type) && !tile::isValidTile(type)))
    return 0;
  return tile::countBytes(type);
}

/// The bytes that `access` moves in a call.
static double countTraffic(AccessOpInterface access, bool &isGuess) {
  double bytes = countBytes(access.getAccessType());
  for (auto loop = access->getParentOfType<LoopLikeOpInterface>(); loop;
       loop = loop->getParentOfType<LoopLikeOpInterface>()) {
    if (!loop.getLoopSteps())
      continue;
    SmallVector<OpFoldResult> lows = *loop.getLoopLowerBounds(),
                              highs = *loop.getLoopUpperBounds(),
                              steps = *loop.getLoopSteps();
    for (auto [low, high, step] : llvm::zip(lows, highs, steps)) {
      std::optional<int64_t> from = getConstantIntValue(low),
                             to = getConstantIntValue(high);
      isGuess |= !from || !to;
      double extent = from && to ? double(*to) - double(*from) : guessedExtent;
      double stride =
          std::max<int64_t>(getConstantIntValue(step).value_or(1), 1);
      bytes *= std::max(0.0, std::ceil(extent / stride));
    }
  }
  return bytes;
}

static Work measure(const Launch &launch) {
  Work work;
  for (AccessOpInterface access : launch.accesses)
    work.bytes += countTraffic(access, work.isGuess);
  scf::ForallOp(launch.op).getBody()->walk([&](Operation *op) {
    work.hasMmas |= isa<tile::MmaOp>(op);
    work.hasLoops |= isa<LoopLikeOpInterface>(op);
    for (Type type : op->getResultTypes())
      work.largestTile = std::max(work.largestTile, countBytes(type));
  });
  return work;
}

std::string Fusion::checkCost(const Launch &first, const Launch &second,
                              ArrayRef<Forward> forwards) {
  Work before = measure(first), after = measure(second);
  DenseSet<Value> kept;
  double forwarded = 0;
  int64_t keptBytes = 0;
  for (auto [store, load] : forwards) {
    forwarded += countTraffic(load, after.isGuess);
    if (kept.insert(store.getValue()).second)
      keptBytes += countBytes(load.getType());
  }

  // Straight-line code holds the tiles that it loads in any case, but a loop
  // holds them beside its own.
  int64_t registerBytes = 4 * machine.registersPerSM;
  if (after.hasLoops && keptBytes + after.largestTile > registerBytes * 3 / 4)
    return "the tiles that pass between them would not fit in the registers";
  if (before.hasMmas == after.hasMmas)
    return "";

  // Beside MMAs there are few CTAs on an SM, so little hides the latency of the
  // other part's accesses, and they take about twice as long.
  const Work &plain = before.hasMmas ? after : before;
  if (plain.largestTile > registerBytes / 2)
    return "the tiles of one would not fit in the registers of the other";
  double gain = 2 * forwarded + double(machine.launchLatency.value) *
                                    machine.memoryBytesPerCycle.value;
  return plain.bytes - forwarded > gain
             ? "beside the MMAs of one, the accesses of the other would lose "
               "more time than is saved"
             : "";
}

//===----------------------------------------------------------------------===//
// Rewriting
//===----------------------------------------------------------------------===//

Value Fusion::reload(Forward forward) {
  using enum arith::CmpIPredicate;
  tile::LoadOp load = forward.load;
  ImplicitLocOpBuilder b(load.getLoc(), load);
  auto type = dyn_cast<RankedTensorType>(load.getType());
  ArrayRef<int64_t> shape = tile::getShape(load.getType());
  auto constant = [&](int64_t number) -> Value {
    return arith::ConstantIndexOp::create(b, number);
  };
  auto repeat = [&](Value scalar, ArrayRef<int64_t> extents) -> Value {
    return tensor::SplatOp::create(
        b, scalar, RankedTensorType::get(extents, scalar.getType()));
  };

  Value inside;
  auto demand = [&](Value holds) {
    inside =
        inside ? arith::AndIOp::create(b, inside, holds).getResult() : holds;
  };
  for (auto [dim, index] : llvm::enumerate(load.getIndices())) {
    auto [startsInside, endsInside] = places.isInside(load, dim);
    if (startsInside && endsInside)
      continue;
    Value size = b.createOrFold<memref::DimOp>(load.getMemref(), dim);
    int64_t axis = int64_t(dim + shape.size()) - load.getIndices().size();
    if (axis < 0) {
      Value holds = arith::CmpIOp::create(b, ult, index, size);
      demand(type ? repeat(holds, shape) : holds);
      continue;
    }
    // Positions within the tile are compared, which have few bits.
    Value extent = constant(shape[axis]);
    Value positions = tile::IotaOp::create(
        b, RankedTensorType::get(shape[axis], b.getI32Type()));
    auto compareWith = [&](arith::CmpIPredicate predicate, Value edge) {
      Value limit = arith::SubIOp::create(b, edge, index);
      limit = arith::MaxSIOp::create(b, limit, constant(0));
      limit = arith::MinSIOp::create(b, limit, extent);
      limit = arith::IndexCastOp::create(b, b.getI32Type(), limit);
      Value holds = arith::CmpIOp::create(b, predicate, positions,
                                          repeat(limit, shape[axis]));
      auto others = llvm::to_vector(llvm::seq(std::ssize(shape)));
      others.erase(others.begin() + axis);
      if (!others.empty())
        holds = tile::BroadcastOp::create(b, type.clone(b.getI1Type()), holds,
                                          others);
      demand(holds);
    };
    if (!startsInside)
      compareWith(sge, constant(0));
    if (!endsInside)
      compareWith(slt, size);
  }
  if (!inside)
    return forward.store.getValue();

  Value padding = load.getPadding();
  if (!padding) {
    // Not every type has a zero.
    Type element = getElementTypeOrSelf(load);
    auto real = dyn_cast<FloatType>(element);
    padding = arith::ConstantOp::create(
        b, real ? TypedAttr(b.getFloatAttr(
                      real, APFloat(real.getFloatSemantics(),
                                    APInt::getZero(real.getWidth()))))
                : b.getZeroAttr(element));
  }
  return arith::SelectOp::create(b, inside, forward.store.getValue(),
                                 type ? repeat(padding, shape) : padding);
}

void Fusion::dropIfUnread(memref::AllocOp scratch, Group &group) {
  SetVector<Operation *> users(llvm::from_range, scratch->getUsers());
  for (unsigned next = 0; next < users.size(); ++next) {
    if (isa<memref::CastOp, memref::SubViewOp>(users[next]))
      users.insert_range(users[next]->getUsers());
    else if (!isa<memref::DeallocOp, memref::DimOp, tile::StoreOp>(users[next]))
      return;
  }
  // The canonicalizer removes the memory itself.
  for (Operation *user : users) {
    if (auto store = dyn_cast<tile::StoreOp>(user)) {
      group.savedBytes += countTraffic(store, group.isGuess);
      store.erase();
    }
  }
}

void Fusion::merge(scf::ForallOp first, scf::ForallOp second,
                   ArrayRef<Forward> forwards, Group &group) {
  SetVector<memref::AllocOp> bypassed;
  SmallVector<Value> values = llvm::map_to_vector(
      forwards, [&](Forward forward) { return reload(forward); });
  for (auto [forward, value] : llvm::zip(forwards, values)) {
    tile::LoadOp load = forward.load;
    group.savedBytes += countTraffic(load, group.isGuess);
    if (auto scratch = tile::getRootMemRef(load.getMemref())
                           .getDefiningOp<memref::AllocOp>())
      bypassed.insert(scratch);
    load.replaceAllUsesWith(value);
    load.erase();
  }

  for (auto [old, index] :
       llvm::zip(first.getInductionVars(), second.getInductionVars()))
    old.replaceAllUsesWith(index);
  first.getTerminator().erase();
  Block *body = second.getBody();
  body->getOperations().splice(body->begin(), first.getBody()->getOperations());
  for (NamedAttribute pin : first->getDiscardableAttrs())
    second->setDiscardableAttr(pin.getName(), pin.getValue());
  second->setLoc(first.getLoc());
  first.erase();
  for (memref::AllocOp scratch : bypassed)
    dropIfUnread(scratch, group);
}

ArrayAttr Fusion::run() {
  SmallVector<Group> groups;
  scf::ForallOp previous;
  for (scf::ForallOp op : llvm::to_vector(function.getOps<scf::ForallOp>())) {
    Group own = {{LocationAttr(op.getLoc())}};
    if (scf::ForallOp before = std::exchange(previous, op)) {
      Launch first(before), second(op);
      SmallVector<Forward> forwards;
      own.boundary = checkGrids(first, second);
      if (own.boundary.empty())
        own.boundary = checkAccesses(first, second);
      if (own.boundary.empty()) {
        forwards = findForwards(first, second);
        own.boundary = checkCost(first, second, forwards);
      }
      if (own.boundary.empty()) {
        groups.back().launches.append(own.launches);
        merge(before, op, forwards, groups.back());
        continue;
      }
    }
    groups.push_back(std::move(own));
  }

  Builder b(function);
  return b.getArrayAttr(
      llvm::map_to_vector(groups, [&](const Group &group) -> Attribute {
        return b.getDictionaryAttr(
            {{"launches", b.getArrayAttr(group.launches)},
             {"bytes_saved",
              b.getI64IntegerAttr(std::min(group.savedBytes, 1e18))},
             {"extents_guessed", b.getBoolAttr(group.isGuess)},
             {"boundary", b.getStringAttr(group.boundary)}});
      }));
}

/// Whether `function` may have two launches once its calls are inlined.
static bool mayHaveLaunches(func::FuncOp function, const SymbolTable &symbols) {
  SetVector<Operation *> reached;
  reached.insert(function);
  unsigned launches = 0;
  for (unsigned next = 0; next < reached.size(); ++next) {
    for (Operation &op : reached[next]->getRegion(0).getOps()) {
      // One that is called may be called twice.
      if (isa<scf::ForallOp>(op))
        launches += next == 0 ? 1 : 2;
      if (auto call = dyn_cast<func::CallOp>(op))
        if (auto callee = symbols.lookup<func::FuncOp>(call.getCallee()))
          reached.insert(callee);
    }
  }
  return launches >= 2;
}

namespace {
struct FuseLaunches : gpuc::impl::FuseLaunchesBase<FuseLaunches> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    const Machine *machine = tile::getMachine(module);
    SymbolTable symbols(module);
    auto functions = llvm::filter_to_vector(
        module.getOps<func::FuncOp>(), [&](func::FuncOp function) {
          return function.isPublic() && function.getBody().hasOneBlock() &&
                 mayHaveLaunches(function, symbols);
        });
    if (!machine ||
        failed(tile::inlineCalls(module, functions, /*hasTiles=*/true)))
      return signalPassFailure();
    for (func::FuncOp function : functions) {
      bool hasSeveral =
          llvm::hasNItemsOrMore(function.getOps<scf::ForallOp>(), 2);
      ArrayAttr groups = Fusion(function, *machine).run();
      if (report && hasSeveral)
        function->setAttr(kFusionReportAttr, groups);
    }
  }
};
} // namespace
