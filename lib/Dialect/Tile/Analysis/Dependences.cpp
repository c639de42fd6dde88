//===- Dependences.cpp - Which values follow from which -------------------===//

#include "gpuc/Dialect/Tile/Dependences.h"

#include "gpuc/Dialect/Tile/LaunchAnalysis.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace gpuc::tile;

Dependences::Dependences(Operation *root, ValueRange sources, StringRef stop) {
  DenseMap<OpOperand *, SmallVector<Value, 2>> forwarded;
  root->walk([&](Operation *op) {
    forEachForwardedValue(op, [&](OpOperand &operand, Value target) {
      forwarded[&operand].push_back(target);
    });
  });

  SmallVector<Value> pending;
  auto add = [&](ValueRange values, Mask mask) {
    for (Value value : values) {
      Mask &known = masks[value];
      if (mask & ~known)
        pending.push_back(value);
      known |= mask;
    }
  };
  for (auto [index, source] : llvm::enumerate(sources))
    add(source, getBit(index));

  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    Mask mask = masks[value];
    for (OpOperand &use : value.getUses()) {
      if (auto targets = forwarded.find(&use); targets != forwarded.end()) {
        add(targets->second, mask);
        continue;
      }
      Operation *user = use.getOwner();
      if (user->hasTrait<OpTrait::IsTerminator>())
        user = user->getParentOp();
      if (!stop.empty() && user->hasAttr(stop))
        continue;
      add(user->getResults(), mask);
      if (isa<RegionBranchOpInterface>(user))
        paths[user] |= mask;
      // The end of a loop does not change what its trips compute.
      if (auto loop = dyn_cast<scf::ForOp>(user);
          loop && &use != &loop.getUpperBoundMutable())
        add(loop.getInductionVar(), mask);
    }
  }
}

Dependences::Mask Dependences::get(ValueRange values) const {
  Mask mask = 0;
  for (Value value : values)
    mask |= masks.lookup(value);
  return mask;
}
