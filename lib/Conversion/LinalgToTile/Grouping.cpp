//===- Grouping.cpp - Which tensors go through memory ---------------------===//
//
// At first each tensor is stored by a launch of its own. Then, in three steps:
//
// 1. A tensor stops being stored if its readers can compute it for less.
// 2. Tensors that remain share a launch, and its tiles, where that costs less.
// 3. Launches that are independent share a grid.
//
// A launch has a bounded size and each tensor is tried a few times, so the time
// is linear in the graph.
//
//===----------------------------------------------------------------------===//

#include "Grouping.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::fusion;

/// The scalar ops of a launch, and the tensors that it stores.
static constexpr size_t maxOps = 1024, maxRoots = 8;
/// A tensor made from no array in at most this many ops is never stored.
static constexpr size_t cheapOps = 32;

/// Within the error of the model, fewer launches and less scratch memory win.
static constexpr double slack = 1.04;

namespace {
class Grouper {
public:
  Grouper(Graph &graph, const Settings &settings)
      : graph(graph), settings(settings), stored(graph.getIds().size()),
        plans(stored.size()), readers(stored.size()),
        isStale(stored.size(), true), isOperand(stored.size()),
        isWidened(stored.size()) {}

  FailureOr<Grouping> run();

private:
  void findOperands();
  void inlineCheapTensors();
  void inlineChains();
  LogicalResult planEach();
  void setPlan(TensorId id, std::unique_ptr<Plan> plan);
  void tryToInline(TensorId id, bool mayJoinReaders = false);
  SmallVector<std::unique_ptr<Plan>> replanReaders(TensorId id, bool isJoined);
  void inlineByCost();

  std::vector<std::unique_ptr<Plan>> shareTiles();
  std::unique_ptr<Plan> tryToMerge(const Plan &group, const Plan &own);
  void dropUnreadStores(MutableArrayRef<std::unique_ptr<Plan>> groups);
  void shareGrids(std::vector<std::unique_ptr<Plan>> groups);

  Graph &graph;
  const Settings &settings;
  llvm::BitVector stored;
  /// A launch goes by the first tensor that it stores, and reads only earlier
  /// ones. For each tensor: that launch, if any, and those that read it.
  std::vector<std::unique_ptr<Plan>> plans;
  std::vector<llvm::SmallSetVector<TensorId, 4>> readers;
  /// Whether one of those has changed since the tensor was last tried.
  llvm::BitVector isStale;
  /// Those that contractions read, through views and through widened ones. The
  /// latter are narrow floats that have only been extended and scaled.
  llvm::BitVector isOperand, isWidened;
  Grouping result;
};

} // namespace

static size_t countOps(const Tensor &tensor) {
  return 1 + tensor.inputs.size() +
         (tensor.loops
              ? llvm::range_size(
                    tensor.loops->op->getRegion(0).front().without_terminator())
              : 0);
}

static SmallVector<TensorId> getRoots(const Plan &plan) {
  return llvm::map_to_vector(plan.formulas.stores, [](const Store &store) {
    return TensorId(store.place->number);
  });
}

/// What `plans` take in place of `old`. MMAs that they repeat lengthen each
/// point, however few points there are.
static double addCycles(ArrayRef<const Plan *> plans,
                        ArrayRef<const Plan *> old = {}) {
  double cycles = 0, repeated = 0, points = 1;
  for (const Plan *plan : plans) {
    cycles += plan->cost.cycles;
    repeated += plan->cost.mmaCycles;
    points = std::clamp<double>(plan->cost.points, points,
                                plan->settings.machine.multiprocessors.value);
  }
  for (const Plan *plan : old)
    repeated -= plan->cost.mmaCycles;
  return old.empty() ? cycles : cycles + std::max(0.0, repeated) / points;
}

void Grouper::findOperands() {
  for (TensorId id : graph.getIds()) {
    const Tensor &tensor = graph[id];
    if (tensor.inputs.size() != 1 || !tensor.getElementType().isF32() ||
        tensor.role == Tensor::Reduction)
      continue;
    TensorId input = tensor.inputs.front();
    isWidened[id] =
        (isWidened[input] || getBitWidth(graph[input].getElementType()) < 32) &&
        (!tensor.loops ||
         llvm::all_of(
             tensor.loops->op->getRegion(0).front().without_terminator(),
             llvm::IsaPred<arith::ExtFOp, arith::MulFOp, arith::TruncFOp>));
  }
  for (TensorId id : llvm::reverse(graph.getIds())) {
    const Tensor &tensor = graph[id];
    if (tensor.role <= Tensor::Reshape || isWidened[id]
            ? isOperand[id]
            : tensor.loops->isContraction)
      for (TensorId input : tensor.inputs)
        isOperand.set(input);
  }
}

/// Views, operands that are only widened, and tensors such as fills and masks
/// that come from no array.
void Grouper::inlineCheapTensors() {
  SmallVector<size_t> ops(stored.size());
  llvm::BitVector readsMemory(stored.size());
  for (TensorId id : graph.getIds()) {
    const Tensor &tensor = graph[id];
    size_t count = countOps(tensor);
    readsMemory[id] = tensor.role <= Tensor::Constant;
    for (TensorId input : tensor.inputs) {
      count += ops[input];
      readsMemory[id] = readsMemory[id] || readsMemory[input];
    }
    bool isCheap = tensor.role <= Tensor::View ||
                   (isWidened[id] && isOperand[id]) ||
                   (!readsMemory[id] && tensor.role != Tensor::Reduction);
    stored[id] = tensor.result || !isCheap || count > cheapOps;
    readsMemory[id] = readsMemory[id] || stored[id];
    ops[id] = stored[id] ? 0 : count;
  }
}

/// A pointwise tensor that all its users need at the same point of one launch
/// is computed there once, which no alternative beats.
void Grouper::inlineChains() {
  SmallVector<std::optional<TensorId>> owners(stored.size());
  SmallVector<size_t> ops(stored.size());
  for (TensorId id : llvm::reverse(graph.getIds())) {
    const Tensor &tensor = graph[id];
    if (!stored[id] || tensor.role < Tensor::Pointwise)
      continue;
    ops[id] = countOps(tensor);
    std::optional<TensorId> owner =
        tensor.uses.empty() ? std::nullopt : owners[tensor.uses.front().user];

    if (tensor.role == Tensor::Pointwise && !tensor.result && owner &&
        ops[*owner] + ops[id] <= maxOps / 2 &&
        llvm::all_of(tensor.uses, [&](Tensor::Use use) {
          return use.isAligned && owners[use.user] == owner;
        })) {
      stored[id] = false;
      ops[*owner] += ops[id];
    }
    owners[id] = stored[id] ? id : owner;
  }
}

void Grouper::setPlan(TensorId id, std::unique_ptr<Plan> plan) {
  if (plans[id])
    for (TensorId read : plans[id]->reads)
      readers[read].remove(id);
  plans[id] = std::move(plan);
  if (!plans[id])
    return;
  isStale.set(id);
  for (TensorId read : plans[id]->reads) {
    isStale.set(read);
    if (stored[read])
      readers[read].insert(id);
  }
}

LogicalResult Grouper::planEach() {
  for (TensorId id : llvm::reverse(graph.getIds())) {
    if (!stored[id] || (!graph[id].result && readers[id].empty()))
      continue;
    setPlan(id, makePlan(graph, settings, stored, id, SIZE_MAX));
    if (!plans[id]->obstacle.empty())
      return emitError(graph[id].value.getLoc())
             << "this op cannot be compiled: " << plans[id]->obstacle;
  }
  return success();
}

/// New plans for the readers of a tensor, each on its own or all in one. The
/// last of them may have an obstacle.
SmallVector<std::unique_ptr<Plan>> Grouper::replanReaders(TensorId id,
                                                          bool isJoined) {
  SmallVector<std::unique_ptr<Plan>> made;
  SmallVector<TensorId> roots;
  for (TensorId reader : readers[id]) {
    roots.append(getRoots(*plans[reader]));
    if (isJoined && reader != readers[id].back())
      continue;
    llvm::sort(roots);
    Plan &plan =
        *made.emplace_back(makePlan(graph, settings, stored, roots, maxOps));
    if (roots.size() > maxRoots || llvm::any_of(plan.reads, [&](TensorId read) {
          return stored[read] && read > roots.front();
        }))
      plan.obstacle = "its readers could not run together";
    if (!plan.obstacle.empty())
      break;
    roots.clear();
  }
  return made;
}

void Grouper::tryToInline(TensorId id, bool mayJoinReaders) {
  mayJoinReaders &= readers[id].size() > 1 && readers[id].size() <= maxRoots;
  if (!plans[id] || plans[id]->formulas.stores.size() > 1 || graph[id].result ||
      !(isStale[id] || mayJoinReaders))
    return;
  isStale.reset(id);
  stored.reset(id);
  SmallVector<const Plan *> apart = {plans[id].get()};
  for (TensorId reader : readers[id])
    apart.push_back(plans[reader].get());
  SmallVector<std::unique_ptr<Plan>> fused = replanReaders(id, mayJoinReaders);
  StringRef obstacle = fused.empty() ? "" : fused.back()->obstacle;
  double before = addCycles(apart);
  double after = addCycles(
      llvm::map_to_vector(
          fused, [](auto &plan) -> const Plan * { return plan.get(); }),
      apart);
  if (!obstacle.empty() || after > before * slack) {
    stored.set(id);
    if (mayJoinReaders) {
      isStale.set(id);
      return tryToInline(id);
    }
    result.reasons[id] =
        !obstacle.empty()
            ? ("if it were computed where it is read, " + obstacle).str()
            : llvm::formatv("to compute it where it is read would repeat work "
                            "or leave SMs "
                            "idle: {0:f0} modelled cycles against {1:f0}",
                            after, before)
                  .str();
    return;
  }
  for (TensorId reader : llvm::to_vector(readers[id]))
    setPlan(reader, nullptr);
  setPlan(id, nullptr);
  for (std::unique_ptr<Plan> &plan : fused) {
    TensorId first = getRoots(*plan).front();
    setPlan(first, std::move(plan));
  }
}

/// Operands of contractions wait until the work before them has been gathered.
/// Otherwise an activation would join the next product, which repeats it, and
/// not the last one.
void Grouper::inlineByCost() {
  for (TensorId id : llvm::reverse(graph.getIds()))
    if (graph[id].role == Tensor::Reshape)
      tryToInline(id);
  for (TensorId id : graph.getIds())
    if (!isOperand[id])
      tryToInline(id);
  // Readers are joined last, since what a joint launch stores stays stored.
  for (bool mayJoinReaders : {false, false, true, false})
    for (TensorId id : llvm::reverse(graph.getIds()))
      tryToInline(id, mayJoinReaders);

  // A tensor may have been read only for a part that no result needs.
  for (TensorId id : llvm::reverse(graph.getIds()))
    if (plans[id] && plans[id]->formulas.stores.size() == 1 &&
        !graph[id].result && readers[id].empty())
      setPlan(id, nullptr);
}

std::unique_ptr<Plan> Grouper::tryToMerge(const Plan &group, const Plan &own) {
  SmallVector<TensorId> roots = getRoots(group);
  if (roots.size() + own.formulas.stores.size() > maxRoots)
    return nullptr;
  bool isDependent = llvm::any_of(
      roots, [&](TensorId root) { return own.reads.contains(root); });
  roots.append(getRoots(own));
  std::unique_ptr<Plan> merged =
      makePlan(graph, settings, stored, roots, maxOps);
  // Independent launches can save the start of one by sharing only a grid.
  double apart = addCycles({&group, &own}) -
                 (isDependent ? 0 : settings.machine.launchLatency.value);
  bool isAsParallel =
      2 * merged->cost.points >=
      std::min<double>(std::max(group.cost.points, own.cost.points),
                       (merged->tiling.rows ? 1 : 8) *
                           settings.machine.multiprocessors.value);
  if (merged->obstacle.empty() &&
      addCycles(merged.get(), {&group, &own}) < apart &&
      (isAsParallel ||
       (isDependent && (!merged->tiling.rows || !merged->hasDynamicGrid()))))
    return merged;
  return nullptr;
}

/// A tensor may join the launch that stores the last of its inputs, or a later
/// one that reads one of them.
std::vector<std::unique_ptr<Plan>> Grouper::shareTiles() {
  SmallVector<unsigned> levels(stored.size());
  SmallVector<std::pair<unsigned, TensorId>> order;
  for (TensorId id : graph.getIds()) {
    if (!plans[id])
      continue;
    for (TensorId read : plans[id]->reads)
      levels[id] = std::max(levels[id], levels[read] + 1);
    for (TensorId root : getRoots(*plans[id]))
      levels[root] = levels[id];
    order.emplace_back(levels[id], id);
  }
  llvm::sort(order);

  std::vector<std::unique_ptr<Plan>> groups;
  DenseMap<TensorId, size_t> writer, lastUser;
  for (TensorId id : llvm::make_second_range(order)) {
    size_t earliest = 0;
    for (TensorId read : plans[id]->reads)
      earliest = std::max(earliest, writer.lookup(read));
    llvm::SmallSetVector<size_t, 4> candidates;
    for (TensorId read : plans[id]->reads)
      for (const auto *known : {&writer, &lastUser})
        if (known->contains(read) && known->at(read) >= earliest &&
            candidates.size() < 3)
          candidates.insert(known->at(read));

    size_t chosen = groups.size();
    for (size_t candidate : candidates) {
      if (std::unique_ptr<Plan> merged =
              tryToMerge(*groups[candidate], *plans[id])) {
        groups[chosen = candidate] = std::move(merged);
        break;
      }
    }
    if (chosen == groups.size())
      groups.push_back(std::move(plans[id]));
    for (TensorId root : getRoots(*groups[chosen]))
      writer[root] = chosen;
    for (TensorId read : groups[chosen]->reads)
      lastUser[read] = chosen;
  }
  return groups;
}

/// A tensor need not be stored once all its readers have joined its launch.
void Grouper::dropUnreadStores(MutableArrayRef<std::unique_ptr<Plan>> groups) {
  DenseSet<TensorId> read;
  for (std::unique_ptr<Plan> &group : llvm::reverse(groups)) {
    SmallVector<TensorId> needed;
    for (TensorId root : getRoots(*group)) {
      if (graph[root].result || read.contains(root))
        needed.push_back(root);
      else
        stored.reset(root);
    }
    if (!needed.empty() && needed.size() < group->formulas.stores.size())
      if (auto plan = makePlan(graph, settings, stored, needed, SIZE_MAX);
          plan->obstacle.empty())
        group = std::move(plan);
    read.insert_range(group->reads);
  }
}

using MmaTile = std::tuple<int64_t, int64_t, Type, Type>;

/// The rows, the depth and the types of a plan's MMAs, if they are all alike.
static std::optional<MmaTile> getMmaTile(const Plan &plan) {
  SmallVector<MmaTile> tiles;
  for (Expr expr : plan.formulas.listAll())
    if (auto axes = expr->kind == Kind::Dot ? plan.tiling.getMmaAxes(expr)
                                            : std::nullopt)
      tiles.emplace_back(plan.tiling.sizes[axes->m], plan.tiling.sizes[axes->k],
                         expr->operands[0]->type, expr->operands[1]->type);
  if (tiles.empty() || !llvm::all_equal(tiles) ||
      !llvm::has_single_bit(plan.tiling.depths))
    return std::nullopt;
  return tiles.front();
}

/// Whether it is known to take less time than its start.
static bool isSmall(const Plan &plan) {
  return plan.formulas.isStatic() &&
         plan.cost.work * 4 < plan.settings.machine.launchLatency.value;
}

/// The parts of a launch have its warps and its shared memory in common. So
/// matrix products go together only if their tiles are alike, and other work
/// joins them only if it is small.
static bool mayShareGrid(const Launch &launch, const Plan &plan) {
  size_t ops = plan.formulas.listAll().size(), products = plan.tiling.rows != 0;
  for (const std::unique_ptr<Plan> &part : launch) {
    ops += part->formulas.listAll().size();
    products += part->tiling.rows != 0;
    if (part->tiling.rows && plan.tiling.rows) {
      if (!getMmaTile(plan) || getMmaTile(plan) != getMmaTile(*part))
        return false;
    } else if ((part->tiling.rows && !isSmall(plan)) ||
               (plan.tiling.rows && !isSmall(*part))) {
      return false;
    }
  }
  return launch.size() < maxRoots && products <= maxRoots / 2 && ops <= maxOps;
}

void Grouper::shareGrids(std::vector<std::unique_ptr<Plan>> groups) {
  // How many launches after the earliest possible one are tried.
  constexpr size_t window = 4;
  std::vector<Launch> &launches = result.launches;
  DenseMap<TensorId, size_t> readyAt;
  for (std::unique_ptr<Plan> &plan : groups) {
    size_t chosen = launches.size() - std::min(window, launches.size());
    for (TensorId read : plan->reads)
      chosen = std::max(chosen, readyAt.lookup(read));
    while (chosen < launches.size() && !mayShareGrid(launches[chosen], *plan))
      ++chosen;
    if (chosen == launches.size())
      launches.emplace_back();
    for (TensorId root : getRoots(*plan))
      readyAt[root] = chosen + 1;
    launches[chosen].push_back(std::move(plan));
  }
}

FailureOr<Grouping> Grouper::run() {
  findOperands();
  inlineCheapTensors();
  inlineChains();
  if (failed(planEach()))
    return failure();
  inlineByCost();
  std::vector<std::unique_ptr<Plan>> groups = shareTiles();
  dropUnreadStores(groups);
  shareGrids(std::move(groups));
  return std::move(result);
}

FailureOr<Grouping> fusion::group(Graph &graph, const Settings &settings) {
  return Grouper(graph, settings).run();
}
