//===- Passes.h - Passes on the tile dialect --------------------*- C++ -*-===//

#ifndef GPUC_DIALECT_TILE_PASSES_H
#define GPUC_DIALECT_TILE_PASSES_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Pass/Pass.h"

namespace gpuc::tile {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "gpuc/Dialect/Tile/Passes.h.inc"

} // namespace gpuc::tile

#endif // GPUC_DIALECT_TILE_PASSES_H
