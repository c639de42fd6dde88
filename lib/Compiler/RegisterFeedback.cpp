//===- RegisterFeedback.cpp - What ptxas says about the model -------------===//

#include "RegisterFeedback.h"
#include "gpuc/Dialect/Pipe/Pipe.h"
#include "gpuc/Dialect/Tile/Pins.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace gpuc;

/// These bound the time that retries take.
static constexpr unsigned maxAttempts = 3, maxRetriedBytes = 1 << 20;
/// Less harm than this is not worth a much slower schedule.
static constexpr int64_t seriousHarm = 256;
static constexpr int64_t leastStep = 8;

static int64_t getHarm(const KernelStatistics &statistics) {
  bool lacksRegisters =
      llvm::any_of(statistics.messages, [](StringRef message) {
        return message.contains("C7511") || message.contains("C7512");
      });
  return statistics.spillBytes + (lacksRegisters ? 4 * seriousHarm : 0);
}

static Location getSourceLocation(Operation *op) {
  auto position = op->getLoc()->findInstanceOf<FileLineColLoc>();
  return position ? position : op->getLoc();
}

bool RegisterFeedback::learn(ModuleOp lowered, const Assembly &assembly) {
  SmallVector<Kernel, 0> latest;
  SmallVector<pipe::DispatchOp> dispatches;
  lowered.walk([&](pipe::DispatchOp dispatch) {
    auto report = dispatch->getAttrOfType<DictionaryAttr>(pipe::kReportAttr);
    auto loops = report ? report.getAs<ArrayAttr>("loops") : nullptr;
    if (!loops)
      return;
    Kernel kernel{getSourceLocation(dispatch), dispatch->hasAttr("fallback"),
                  getHarm(assembly.kernels.lookup(dispatch.getKernel()))};
    // The loop that comes closest to its budget has to change.
    std::optional<int64_t> slack;
    for (Attribute entry : loops) {
      auto get = [loop = dyn_cast<DictionaryAttr>(entry)](StringRef key) {
        auto number = loop ? loop.getAs<IntegerAttr>(key) : nullptr;
        return number ? number.getValue().getLimitedValue(INT_MAX) : 0;
      };
      kernel.interval += static_cast<int64_t>(get("interval"));
      if (get("stages") > 1)
        slack = std::min<int64_t>(
            slack.value_or(INT_MAX),
            static_cast<int64_t>(get("register_budget") - get("registers")));
    }
    if (slack && kernel.harm > (kernel.isGeneral ? seriousHarm : 0))
      kernel.step = *slack + leastStep;
    latest.push_back(kernel);
    dispatches.push_back(dispatch);
  });

  retries = false;
  if (attempts++ > 0) {
    if (latest.size() != kernels.size())
      return false;
    int64_t gain = 0;
    for (auto [now, before] : llvm::zip(latest, kernels)) {
      // Spills that fewer tiles do not cure are likely those of a helper role,
      // which cost little.
      bool isMuchSlower =
          now.interval >
          before.interval + before.interval / (now.harm == 0 ? 8 : 32);
      if (now.harm > before.harm ||
          (isMuchSlower && before.harm - now.harm < seriousHarm))
        return false;
      gain += before.harm - now.harm;
    }
    if (gain == 0)
      return false;
  }

  Builder b(lowered);
  for (auto [now, before, dispatch] : llvm::zip(latest, kernels, dispatches)) {
    now.withheld = before.withheld + before.step;
    now.history = before.history;
    if (before.step > 0)
      now.history.push_back(b.getStringAttr(
          "ptxas ran out of registers, so the loops were solved again with " +
          Twine(now.withheld) + " fewer"));
    if (!now.history.empty())
      pipe::addToReport(dispatch, "register_feedback",
                        b.getArrayAttr(now.history));
  }
  kernels = std::move(latest);
  retries = attempts < maxAttempts &&
            assembly.cubin.size() <= maxRetriedBytes &&
            llvm::any_of(kernels, [](const Kernel &k) { return k.step > 0; });
  return true;
}

void RegisterFeedback::apply(ModuleOp source) const {
  source.walk([&](scf::ForallOp forall) {
    std::array<int64_t, 2> withheld = {};
    for (const Kernel &kernel : kernels)
      if (kernel.location == getSourceLocation(forall))
        withheld[kernel.isGeneral] =
            std::max(withheld[kernel.isGeneral], kernel.withheld + kernel.step);
    if (withheld[0] > 0 || withheld[1] > 0)
      forall->setAttr(tile::kWithheldAttr,
                      Builder(source).getDenseI64ArrayAttr(withheld));
  });
}
