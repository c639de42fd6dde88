//===- HostOps.h - The spelling and arity of host ops -----------*- C++ -*-===//

#ifndef GPUC_LIB_RUNTIME_HOSTOPS_H
#define GPUC_LIB_RUNTIME_HOSTOPS_H

#include "gpuc/Runtime/Manifest.h"

namespace gpuc::runtime {

/// Indexed by HostOp.
inline constexpr auto kHostOpNames = std::to_array<llvm::StringLiteral>(
    {"constant", "scalar",    "address", "extent", "stride", "sm_count",
     "sm_limit", "scratch",   "exts",    "extu",   "add",    "sub",
     "mul",      "divs",      "divu",    "rems",   "remu",   "ceildivs",
     "ceildivu", "floordivs", "mins",    "minu",   "maxs",   "maxu",
     "and",      "or",        "xor",     "shl",    "shrs",   "shru",
     "eq",       "ne",        "lts",     "les",    "ltu",    "leu",
     "select"});
static_assert(kHostOpNames.size() == static_cast<size_t>(HostOp::Select) + 1);

inline llvm::StringRef getName(HostOp op) {
  return kHostOpNames[static_cast<size_t>(op)];
}

inline bool hasDimension(HostOp op) {
  return op == HostOp::Extent || op == HostOp::Stride;
}

inline bool hasArgument(HostOp op) {
  return op == HostOp::Scalar || op == HostOp::Address || hasDimension(op);
}

inline bool hasBits(HostOp op) {
  return op == HostOp::ExtS || op == HostOp::ExtU;
}

inline unsigned getOperandCount(HostOp op) {
  if (op == HostOp::Constant || op == HostOp::SmCount ||
      op == HostOp::SmLimit || op == HostOp::Scratch || hasArgument(op))
    return 0;
  if (hasBits(op))
    return 1;
  return op == HostOp::Select ? 3 : 2;
}

} // namespace gpuc::runtime

#endif // GPUC_LIB_RUNTIME_HOSTOPS_H
