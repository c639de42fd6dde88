//===- MemoryOrder.cpp - Accesses that must stay ordered ------------------===//

#include "MemoryOrder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace gpuc;

static Value getMemRef(Operation *access) {
  if (auto load = dyn_cast<tile::LoadOp>(access))
    return load.getMemref();
  return cast<tile::StoreOp>(access).getMemref();
}

static bool isMarkedMayAlias(tile::LaunchOp launch, Value memref) {
  auto argument =
      dyn_cast_if_present<BlockArgument>(launch.getHostValue(memref));
  return !argument || launch->getParentOfType<func::FuncOp>().getArgAttr(
                          argument.getArgNumber(), tile::kMayAliasAttr);
}

/// Whether some loop can run both ops again within one iteration of the launch.
static bool shareLoop(Operation *a, Operation *b) {
  for (auto loop = a->getParentOfType<scf::ForOp>(); loop;
       loop = loop->getParentOfType<scf::ForOp>())
    if (!loop->hasAttr(tile::kIndependentAttr) && loop->isAncestor(b))
      return true;
  return false;
}

MemoryOrder::MemoryOrder(tile::LaunchOp launch) {
  SmallVector<Operation *> accesses;
  launch.walk([&](Operation *op) {
    if (isa<tile::LoadOp, tile::StoreOp>(op))
      accesses.push_back(op);
  });

  for (auto [storeIndex, store] : llvm::enumerate(accesses)) {
    if (!isa<tile::StoreOp>(store))
      continue;
    for (auto [otherIndex, other] : llvm::enumerate(accesses)) {
      if (getMemRef(store) != getMemRef(other) &&
          !(isMarkedMayAlias(launch, getMemRef(store)) &&
            isMarkedMayAlias(launch, getMemRef(other))))
        continue;
      bool repeats = shareLoop(store, other), isLoad = isa<tile::LoadOp>(other);
      if (otherIndex > storeIndex || repeats)
        (isLoad ? storesBeforeLoads : storesBeforeStores).insert(store);
      if (isLoad && (otherIndex < storeIndex || repeats))
        loadsBeforeStores.insert(other);
      if (other != store)
        orderedStores.insert(store);
    }
  }
}
