//===- Assumptions.h - What a fast variant relies on ------------*- C++ -*-===//

#ifndef GPUC_DIALECT_TILE_ASSUMPTIONS_H
#define GPUC_DIALECT_TILE_ASSUMPTIONS_H

#include "llvm/ADT/StringRef.h"

namespace gpuc::tile {

/// Internal, on a `cf.assert` in host code: only the next launch relies on the
/// condition, and a call that breaks it takes that launch's general variant.
inline constexpr llvm::StringLiteral kAssumptionAttr = "tile.assumption";

} // namespace gpuc::tile

#endif // GPUC_DIALECT_TILE_ASSUMPTIONS_H
