//===- SetTarget.cpp - Record the machine ---------------------------------===//

#include "gpuc/Dialect/Tile/Passes.h"
#include "gpuc/Dialect/Tile/Tile.h"
#include "gpuc/Target/Machine.h"

namespace gpuc::tile {
#define GEN_PASS_DEF_SETTARGET
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

namespace {
struct SetTarget : tile::impl::SetTargetBase<SetTarget> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (!Machine::lookup(target)) {
      InFlightDiagnostic error = emitError(module.getLoc())
                                 << "unknown target '" << target
                                 << "'; gpuc compiles for ";
      llvm::interleaveComma(Machine::all(), error, [&](const Machine &machine) {
        error << machine.name;
      });
      return signalPassFailure();
    }
    auto name = StringAttr::get(&getContext(), target);
    if (Attribute old = module->getAttr(kTargetAttr); old && old != name) {
      emitError(module.getLoc()) << "the module has been lowered for " << old;
      return signalPassFailure();
    }
    module->setAttr(kTargetAttr, name);
  }
};
} // namespace
