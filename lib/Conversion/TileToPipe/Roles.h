//===- Roles.h - The roles on offer -----------------------------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_ROLES_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_ROLES_H

#include "gpuc/Dialect/Pipe/Pipe.h"
#include "gpuc/Target/Registers.h"

namespace gpuc {

// Until `createRoles`, ops are marked with these numbers.
inline constexpr unsigned kComputeRole = 0, kAssistantRole = 1;
inline unsigned getStreamRole(unsigned stream) { return 2 + stream; }

/// The registers that are left if `sets` sets of warps each hold tiles.
RegisterBudget chooseBudget(tile::LaunchOp launch, const Machine &machine,
                            unsigned sets);

/// Ends `launch` with the roles that its ops are marked with, and renumbers the
/// marks to match. Returns the report's entry for each role.
mlir::ArrayAttr createRoles(tile::LaunchOp launch, const Machine &machine,
                            unsigned instances);

/// The name of the role that a mark stands for.
llvm::StringRef getRoleName(unsigned role);

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_ROLES_H
