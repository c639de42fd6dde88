//===- Plan.cpp - How one launch computes some tensors --------------------===//

#include "Plan.h"

using namespace gpuc;
using namespace gpuc::fusion;

bool Plan::hasDynamicGrid() const {
  return llvm::any_of(listAxes(tiling.grid), [&](unsigned axis) {
    return !getInteger(formulas.extents[axis]);
  });
}

std::unique_ptr<Plan> fusion::makePlan(Graph &graph, const Settings &settings,
                                       const llvm::BitVector &stored,
                                       ArrayRef<TensorId> roots, size_t limit) {
  auto plan = std::make_unique<Plan>(graph, settings);
  std::optional<Formulas> formulas = inlineTensors(graph, stored, roots, limit);
  if (!formulas) {
    plan->obstacle = "the launch would have too many ops or loops";
    return plan;
  }
  plan->formulas = std::move(*formulas);
  if (settings.fuseDependentReductions)
    narrowProducts(*plan);
  chooseTiles(*plan);
  if (!plan->obstacle.empty())
    return plan;
  if (settings.fuseDependentReductions)
    fuseDependentReductions(*plan);
  maskPadding(*plan);
  nestLoops(*plan);
  plan->cost = estimateCost(*plan);
  splitReductions(*plan);
  return plan;
}
