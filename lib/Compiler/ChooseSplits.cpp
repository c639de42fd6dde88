//===- ChooseSplits.cpp - The split with the best schedule ----------------===//

#include "ChooseSplits.h"
#include "gpuc/Dialect/Pipe/Pipe.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Pins.h"
#include "gpuc/Dialect/Tile/Splits.h"
#include "gpuc/Target/Machine.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace gpuc;
using tile::SplitOption;

/// These bound the time that the trials take.
static constexpr size_t maxTrials = 4, maxTriedOps = 2000;
/// The model is not exact enough to overrule the order of preference for less.
static constexpr double margin = 1.03;

/// What a fallback is taken to add to a loop.
static constexpr double fallbackShare = 0.25;

namespace {

/// Cycles for one iteration of each of the innermost loops that have MMAs.
struct Outcome {
  int64_t interval = 0, tensorCycles = 0, busiestUnitCycles = 0;
  bool isInterleaved = false;
  /// The MMAs that are left to threads, whose loops have no interval.
  unsigned slowMmas = 0;
  size_t fallbacks = 0;

  /// Slower paths, such as a store of a padded tile, cost more than the model
  /// knows.
  double getCost() const {
    return static_cast<double>(interval) *
           (1 + fallbackShare * static_cast<double>(fallbacks));
  }
};

class ChooseSplits : public PassWrapper<ChooseSplits, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ChooseSplits)

  explicit ChooseSplits(std::function<void(OpPassManager &)> addTrial)
      : addTrial(std::move(addTrial)) {}

  StringRef getArgument() const override { return "tile-choose-splits"; }
  StringRef getDescription() const override {
    return "Pin the split across warpgroups that has the best schedule";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    OpPassManager pm(func::FuncOp::getOperationName());
    addTrial(pm);
    pm.getDependentDialects(registry);
  }
  void runOnOperation() override;

private:
  std::optional<Outcome> tryOption(tile::LaunchOp launch,
                                   const SplitOption &option);
  SplitOption choose(tile::LaunchOp launch, ArrayRef<SplitOption> options);

  std::function<void(OpPassManager &)> addTrial;
};

} // namespace

static void pin(tile::LaunchOp launch, const SplitOption &option) {
  tile::pin(launch, option.split);
  if (option.isInterleaved)
    tile::pin(launch, tile::Overlap::Interleaved);
}

static Outcome readOutcome(DictionaryAttr report) {
  Outcome outcome;
  int64_t deepest = 0;
  for (auto loop :
       report.getAs<ArrayAttr>("loops").getAsRange<DictionaryAttr>()) {
    auto get = [&](StringRef key) {
      return loop.getAs<IntegerAttr>(key).getInt();
    };
    if (get("tensor_cycles") == 0 || loop.contains("short") ||
        get("nesting") < deepest)
      continue;
    if (std::exchange(deepest, get("nesting")) < deepest)
      outcome = {};
    int64_t trips = loop.contains("trips_in_turn") ? get("trips_in_turn") : 1;
    outcome.interval += get("interval") / trips;
    outcome.tensorCycles += get("tensor_cycles") / trips;
    outcome.busiestUnitCycles += get("busiest_unit_cycles") / trips;
  }
  if (auto fallbacks = report.getAs<ArrayAttr>("fallbacks"))
    outcome.fallbacks = fallbacks.size();
  outcome.isInterleaved = report.contains("points_in_flight");
  return outcome;
}

/// None if the launch does not compile that way. The real run will say why.
std::optional<Outcome> ChooseSplits::tryOption(tile::LaunchOp launch,
                                               const SplitOption &option) {
  OwningOpRef<ModuleOp> module =
      cast<ModuleOp>(getOperation()->cloneWithoutRegions());
  auto b = OpBuilder::atBlockBegin(&module->getBodyRegion().emplaceBlock());
  IRMapping mapping;
  Operation *function = b.cloneWithoutRegions(*launch->getParentOp());
  Block *from = launch->getBlock();
  mapping.map(from->getArguments(),
              b.createBlock(&function->getRegion(0), {},
                            from->getArgumentTypes(),
                            SmallVector<Location>(from->getNumArguments(),
                                                  launch.getLoc()))
                  ->getArguments());
  for (Operation &op : *from)
    if (&op == launch || !isa<tile::LaunchOp>(op))
      b.clone(op, mapping);
  auto copy = cast<tile::LaunchOp>(mapping.lookup(launch.getOperation()));
  pin(copy, option);

  ScopedDiagnosticHandler silence(&getContext(),
                                  [](Diagnostic &) { return success(); });
  auto pm = PassManager::on<func::FuncOp>(&getContext());
  pm.enableVerifier(false);
  addTrial(pm);
  if (failed(pm.run(function)))
    return std::nullopt;
  std::optional<Outcome> outcome;
  function->walk([&](tile::LaunchOp scheduled) {
    outcome = readOutcome(
        scheduled->getAttrOfType<DictionaryAttr>(pipe::kReportAttr));
    scheduled.walk([&](tile::MmaOp) { ++outcome->slowMmas; });
  });
  return outcome;
}

SplitOption ChooseSplits::choose(tile::LaunchOp launch,
                                 ArrayRef<SplitOption> options) {
  struct Trial {
    SplitOption option;
    Outcome outcome;
  };
  size_t ops = 0;
  launch.walk([&](Operation *) { ++ops; });
  size_t count = options.size() > 1 && ops <= maxTriedOps ? maxTrials : 0;
  SmallVector<Trial> trials;
  size_t best = 0;
  bool hasRowLayouts = tile::getMachine(launch)->tensorMemoryColumns > 0;
  for (const SplitOption &option : options) {
    // With wgmma, each further cut of the columns only reads the left operand
    // once more. The trial is better spent on a split that pads the rows.
    if (!hasRowLayouts && llvm::any_of(trials, [&](const Trial &trial) {
          tile::Split tried = trial.option.split;
          return trial.outcome.slowMmas == 0 &&
                 tried.rows == option.split.rows && tried.columns > 1 &&
                 tried.columns < option.split.columns;
        }))
      continue;
    if (count-- == 0)
      break;
    // No split gets below its own tensor-core time, or spares the other units.
    if (!trials.empty() && trials[best].outcome.slowMmas == 0) {
      const auto &[leader, result] = trials[best];
      if (std::max(static_cast<double>(result.busiestUnitCycles),
                   static_cast<double>(result.tensorCycles) * option.work /
                       leader.work) *
              margin >=
          static_cast<double>(result.interval))
        break;
    }
    // Interleaved warpgroups take turns at their loops, so one alone has to
    // keep the tensor core busy.
    std::optional<Outcome> outcome = tryOption(launch, option);
    if (!outcome || (option.isInterleaved &&
                     (!outcome->isInterleaved ||
                      static_cast<double>(outcome->interval) >
                          static_cast<double>(outcome->tensorCycles) * margin)))
      continue;
    trials.push_back({option, *outcome});
    const Outcome &leader = trials[best].outcome;
    if (std::pair(outcome->slowMmas, outcome->getCost() * margin) <
        std::pair(leader.slowMmas, leader.getCost()))
      best = trials.size() - 1;
  }
  if (trials.empty())
    return tile::getUntriedChoice(options);

  Builder b(launch);
  SmallVector<Attribute> entries;
  for (auto [index, trial] : llvm::enumerate(trials))
    entries.push_back(b.getDictionaryAttr(
        {b.getNamedAttr(
             "warpgroups",
             b.getStringAttr(
                 Twine(trial.option.split.rows) + "x" +
                 Twine(trial.option.split.columns) +
                 (trial.option.isInterleaved ? ", interleaved" : ""))),
         b.getNamedAttr("interval",
                        b.getI64IntegerAttr(trial.outcome.interval)),
         b.getNamedAttr("chosen", b.getBoolAttr(index == best))}));
  pipe::addToReport(launch, "splits", b.getArrayAttr(entries));
  return trials[best].option;
}

void ChooseSplits::runOnOperation() {
  for (auto function : getOperation().getOps<func::FuncOp>()) {
    std::optional<SplitOption> chosen;
    for (auto launch : function.getOps<tile::LaunchOp>()) {
      if (launch.getTileWarps() || !tile::isWorthWgmma(launch))
        continue;
      const Machine *machine = tile::getMachine(launch);
      if (!machine)
        return signalPassFailure();
      // The general variant follows the fast one.
      if (!launch.getFallback() || !chosen) {
        SmallVector<SplitOption> options = tile::listSplits(launch, *machine);
        chosen = choose(launch, options);
        if (tile::getPinnedSplit(launch).value_or(chosen->split) !=
            chosen->split)
          tile::recordFallback(&launch.getBody()->front(),
                               "the pinned split is ignored: it would leave a "
                               "warpgroup without rows");
      }
      pin(launch, *chosen);
    }
  }
}

std::unique_ptr<Pass>
gpuc::createChooseSplits(std::function<void(OpPassManager &)> addTrial) {
  return std::make_unique<ChooseSplits>(std::move(addTrial));
}
