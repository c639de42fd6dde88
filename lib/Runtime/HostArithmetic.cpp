//===- HostArithmetic.cpp - Evaluate host values --------------------------===//

#include "gpuc/Runtime/HostArithmetic.h"

#include "gpuc/Runtime/Failure.h"

#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/MathExtras.h"

namespace gpuc::runtime {
namespace {

HostResult divide(HostOp op, uint64_t a, uint64_t b) {
  if (b == 0)
    return std::nullopt;
  auto signedA = static_cast<int64_t>(a);
  auto signedB = static_cast<int64_t>(b);
  // The processor traps on INT64_MIN / -1.
  bool negates = signedB == -1;
  switch (op) {
  case HostOp::DivU:
    return a / b;
  case HostOp::RemU:
    return a % b;
  case HostOp::CeilDivU:
    return llvm::divideCeil(a, b);
  case HostOp::DivS:
    return negates ? -a : signedA / signedB;
  case HostOp::RemS:
    return negates ? 0 : signedA % signedB;
  case HostOp::CeilDivS:
    return negates ? -a : llvm::divideCeilSigned(signedA, signedB);
  case HostOp::FloorDivS:
    return negates ? -a : llvm::divideFloorSigned(signedA, signedB);
  default:
    llvm_unreachable("not a division");
  }
}

HostResult evaluateBinary(HostOp op, uint64_t a, uint64_t b) {
  auto signedA = static_cast<int64_t>(a);
  auto signedB = static_cast<int64_t>(b);
  switch (op) {
  case HostOp::Add:
    return a + b;
  case HostOp::Sub:
    return a - b;
  case HostOp::Mul:
    return a * b;
  case HostOp::MinS:
    return std::min(signedA, signedB);
  case HostOp::MinU:
    return std::min(a, b);
  case HostOp::MaxS:
    return std::max(signedA, signedB);
  case HostOp::MaxU:
    return std::max(a, b);
  case HostOp::And:
    return a & b;
  case HostOp::Or:
    return a | b;
  case HostOp::Xor:
    return a ^ b;
  case HostOp::Shl:
    return b < 64 ? a << b : 0;
  case HostOp::ShrS:
    return signedA >> std::min<uint64_t>(b, 63);
  case HostOp::ShrU:
    return b < 64 ? a >> b : 0;
  case HostOp::Eq:
    return a == b;
  case HostOp::Ne:
    return a != b;
  case HostOp::LtS:
    return signedA < signedB;
  case HostOp::LeS:
    return signedA <= signedB;
  case HostOp::LtU:
    return a < b;
  case HostOp::LeU:
    return a <= b;
  default:
    return divide(op, a, b);
  }
}

HostResult evaluate(const HostValue &value, const BoundCall &call, Sms sms,
                    llvm::ArrayRef<uint64_t> scratch,
                    const HostResults &earlier) {
  auto operand = [&](size_t i) { return earlier[value.operands[i]]; };
  if (!value.operands.empty() && !operand(0))
    return std::nullopt;
  switch (value.op) {
  case HostOp::Constant:
    return value.constant;
  case HostOp::Scalar:
  case HostOp::Address:
    return call.arguments[value.argument].bits;
  case HostOp::Extent:
    return call.arguments[value.argument].shape[value.dimension];
  case HostOp::Stride:
    return call.arguments[value.argument].strides[value.dimension];
  case HostOp::SmCount:
    return sms.count;
  case HostOp::SmLimit:
    return sms.areLimited ? sms.count : INT32_MAX;
  case HostOp::Scratch:
    return scratch.empty() ? HostResult() : scratch[value.buffer];
  case HostOp::ExtS:
    return llvm::SignExtend64(*operand(0), value.bits);
  case HostOp::ExtU:
    return *operand(0) & llvm::maxUIntN(value.bits);
  case HostOp::Select:
    return operand(*operand(0) != 0 ? 1 : 2);
  default:
    return operand(1) ? evaluateBinary(value.op, *operand(0), *operand(1))
                      : std::nullopt;
  }
}

} // namespace

HostResults evaluateHostValues(const BoundCall &call, Sms sms,
                               llvm::ArrayRef<uint64_t> scratch) {
  HostResults results;
  results.reserve(call.function->values.size());
  for (const HostValue &value : call.function->values)
    results.push_back(evaluate(value, call, sms, scratch, results));
  return results;
}

llvm::Error failAt(const Function &function, llvm::StringRef location,
                   llvm::StringRef message) {
  return fail("{0}: error: {1}", location.empty() ? function.name : location,
              message);
}

} // namespace gpuc::runtime
