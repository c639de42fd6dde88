//===- AddVariants.cpp - Fast and general launches ------------------------===//

#include "gpuc/Dialect/Tile/Passes.h"
#include "gpuc/Dialect/Tile/Tile.h"

namespace gpuc::tile {
#define GEN_PASS_DEF_ADDVARIANTS
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc::tile;

namespace {
struct AddVariants : gpuc::tile::impl::AddVariantsBase<AddVariants> {
  void runOnOperation() override {
    for (auto launch : llvm::to_vector(getOperation().getOps<LaunchOp>())) {
      auto next = dyn_cast_if_present<LaunchOp>(launch->getNextNode());
      if (launch.getTileWarps() || launch.getFallback() ||
          (next && next.getFallback()))
        continue;
      OpBuilder b(launch->getNextNode());
      cast<LaunchOp>(b.clone(*launch)).setFallback(true);
    }
  }
};
} // namespace
