//===- Rewrites.h - What the rewrites tell the report -----------*- C++ -*-===//

#ifndef GPUC_DIALECT_TILE_REWRITES_H
#define GPUC_DIALECT_TILE_REWRITES_H

#include "llvm/ADT/StringRef.h"

namespace gpuc::tile {

/// On a launch: an array that says which ops were rewritten, and how.
inline constexpr llvm::StringLiteral kRewritesAttr = "gpuc.rewrites";

} // namespace gpuc::tile

#endif // GPUC_DIALECT_TILE_REWRITES_H
