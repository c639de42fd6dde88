//===- Grouping.h - Which tensors go through memory -------------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_LINALGTOTILE_GROUPING_H
#define GPUC_LIB_CONVERSION_LINALGTOTILE_GROUPING_H

#include "Plan.h"

namespace gpuc::fusion {

/// Plans that do not depend on each other, each with a part of one grid.
using Launch = std::vector<std::unique_ptr<Plan>>;

struct Grouping {
  std::vector<Launch> launches;
  /// Why each tensor that a launch reads is not computed there.
  llvm::DenseMap<TensorId, std::string> reasons;
};

mlir::FailureOr<Grouping> group(Graph &graph, const Settings &settings);

} // namespace gpuc::fusion

#endif // GPUC_LIB_CONVERSION_LINALGTOTILE_GROUPING_H
