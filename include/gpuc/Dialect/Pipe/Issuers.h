//===- Issuers.h - Roles that use tensor memory -----------------*- C++ -*-===//

#ifndef GPUC_DIALECT_PIPE_ISSUERS_H
#define GPUC_DIALECT_PIPE_ISSUERS_H

#include "gpuc/Dialect/Pipe/Pipe.h"

#include "llvm/ADT/DenseSet.h"

namespace gpuc::pipe {

/// Whether any op of `role` names a ring in tensor memory.
bool touchesTensorMemory(RoleOp role);

/// Whether `role` has a `pipe.accumulate`.
bool issuesMmas(RoleOp role);

/// The commits and releases of `role` that take effect once its earlier MMAs
/// have ended. That is all of an issuer's, but for those of claimed numbers,
/// which its thread reads itself.
llvm::DenseSet<mlir::Operation *> findDeferredGives(RoleOp role);

} // namespace gpuc::pipe

#endif // GPUC_DIALECT_PIPE_ISSUERS_H
