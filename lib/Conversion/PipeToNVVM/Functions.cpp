//===- Functions.cpp - What is not one instruction ------------------------===//

#include "Functions.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

static ModuleOp getModule(Emitter &b) {
  return b.getInsertionBlock()->getParentOp()->getParentOfType<ModuleOp>();
}

LLVM::CallOp lowering::callExternal(Emitter &b, StringRef name, Type result,
                                    ValueRange operands) {
  ModuleOp module = getModule(b);
  auto callee = module.lookupSymbol<LLVM::LLVMFuncOp>(name);
  if (!callee) {
    auto outside = OpBuilder::atBlockBegin(module.getBody());
    callee = LLVM::LLVMFuncOp::create(
        outside, b.getLoc(), name,
        LLVM::LLVMFunctionType::get(result,
                                    llvm::to_vector(operands.getTypes())));
  }
  return LLVM::CallOp::create(b, callee, operands);
}

Value lowering::defineConstant(Emitter &b, Type type, Attribute value,
                               unsigned alignment) {
  static constexpr StringLiteral stem = "gpuc_constant";
  ModuleOp module = getModule(b);
  unsigned count = 0;
  for (auto global : module.getOps<LLVM::GlobalOp>()) {
    if (global.getValueOrNull() == value)
      return LLVM::AddressOfOp::create(b, global);
    ++count;
  }
  auto outside = OpBuilder::atBlockBegin(module.getBody());
  return LLVM::AddressOfOp::create(
      b, LLVM::GlobalOp::create(
             outside, b.getLoc(), type, /*isConstant=*/true,
             LLVM::Linkage::Internal, (stem + Twine(count)).str(), value,
             alignment, static_cast<unsigned>(NVVM::NVVMMemorySpace::Global)));
}

static Value getNumber(Emitter &b, Type type, double value) {
  if (isa<FloatType>(type))
    return arith::ConstantOp::create(b, b.getFloatAttr(type, value));
  return arith::ConstantOp::create(
      b, b.getIntegerAttr(type, static_cast<int64_t>(value)));
}

/// `name` is that of C's function on doubles.
static Value callLibdevice(Emitter &b, StringRef name, ValueRange operands) {
  Type type = operands.front().getType();
  return callExternal(b, ("__nv_" + name + (type.isF32() ? "f" : "")).str(),
                      type, operands)
      .getResult();
}

/// The hardware's approximation of a function of one f32, or null.
static Value approximate(Emitter &b, StringRef name, Value x) {
  auto call = [&](const Twine &intrinsic, Value operand) {
    return callIntrinsic(b, intrinsic, b.getF32Type(), operand);
  };
  auto times = [&](Value value, double factor) -> Value {
    return arith::MulFOp::create(b, value,
                                 getNumber(b, b.getF32Type(), factor));
  };
  using namespace std::numbers;
  // Subnormal powers would cost three more instructions.
  if (name == "exp2" || name == "exp")
    return call("nvvm.ex2.approx.ftz", name == "exp" ? times(x, log2e) : x);
  if (name == "log2")
    return call("nvvm.lg2.approx.f", x);
  if (name == "log" || name == "log10")
    return times(approximate(b, "log2", x), name == "log" ? ln2 : ln2 / ln10);
  if (name == "sin" || name == "cos" || name == "rsqrt")
    return call("nvvm." + name + ".approx.f", x);
  if (name == "tanh")
    return LLVM::TanhOp::create(b, x, LLVM::FastmathFlags::afn);
  return {};
}

/// The function `name` of the operands of `op`, as exact as its flags ask.
static Value evaluate(Emitter &b, Operation *op, StringRef name) {
  Value x = op->getOperand(0);
  arith::FastMathFlags flags =
      cast<arith::ArithFastMathInterface>(op).getFastMathFlagsAttr().getValue();
  if (x.getType().isF32() &&
      bitEnumContainsAll(flags, arith::FastMathFlags::afn))
    if (Value result = approximate(b, name, x))
      return result;
  // libdevice's is the approximation.
  if (name == "rsqrt")
    return arith::DivFOp::create(b, getNumber(b, x.getType(), 1),
                                 math::SqrtOp::create(b, x));
  return callLibdevice(b, name, op->getOperands());
}

/// `base` to a constant power so small that products are as exact as `pow`, or
/// null if `exponent` is not one.
static Value multiplyOut(Emitter &b, Value base, Value exponent) {
  APInt integer;
  APFloat real(0.0);
  double power = 0;
  if (matchPattern(exponent, m_ConstantInt(&integer)))
    power = integer.signedRoundToDouble();
  else if (matchPattern(exponent, m_ConstantFloat(&real)))
    power = real.convertToDouble();
  if (power != 1 && power != 2 && power != 3 && power != 4)
    return {};
  Value result = base;
  for (int done = 1; done < power; ++done)
    result = arith::MulFOp::create(b, result, base);
  return result;
}

static Value getLowBit(Emitter &b, Value integer) {
  return resizeInteger(b, integer, 1, /*isSigned=*/false);
}

static Value raiseFloat(Emitter &b, Value base, Value exponent) {
  // A float may be too coarse to tell whether the exponent is odd.
  Value real = arith::SIToFPOp::create(b, base.getType(), exponent);
  Value power = callLibdevice(b, "pow", {math::AbsFOp::create(b, base), real});
  return arith::SelectOp::create(b, getLowBit(b, exponent),
                                 math::CopySignOp::create(b, power, base),
                                 power);
}

/// Wraps. A negative power is the quotient, rounded towards zero.
static Value raiseInteger(Emitter &b, Value base, Value exponent) {
  using enum arith::CmpIPredicate;
  Type type = base.getType();
  Value zero = getNumber(b, type, 0), one = getNumber(b, type, 1);
  auto compare = [&](arith::CmpIPredicate predicate, Value x,
                     Value y) -> Value {
    return arith::CmpIOp::create(b, predicate, x, y);
  };
  // A loop must not branch on the poison of a dead slot.
  unsigned width = tile::getBitWidth(type);
  exponent = b.fromBits(LLVM::FreezeOp::create(b, b.toBits(exponent)), type);
  auto loop = scf::WhileOp::create(
      b, TypeRange{type, type, type}, ValueRange{one, base, exponent},
      [&](OpBuilder &, Location, ValueRange state) {
        scf::ConditionOp::create(b, compare(ne, state[2], zero), state);
      },
      [&](OpBuilder &, Location, ValueRange state) {
        Value isOdd =
            compare(ne, arith::AndIOp::create(b, state[2], one), zero);
        Value factor = arith::SelectOp::create(b, isOdd, state[1], one);
        Value product = arith::MulIOp::create(b, state[0], factor);
        Value square = arith::MulIOp::create(b, state[1], state[1]);
        Value rest =
            width == 1 ? zero : arith::ShRUIOp::create(b, state[2], one);
        scf::YieldOp::create(b, ValueRange{product, square, rest});
      });
  // For 1 and -1 only the exponent's last bit counts, so the loop is right.
  Value isFraction = compare(ne, math::AbsIOp::create(b, base), one);
  return arith::SelectOp::create(
      b, b.both(isFraction, compare(slt, exponent, zero)), zero,
      loop.getResult(0));
}

Scalars lowering::emitFunction(Emitter &b, Operation *op) {
  using namespace math;
  if (isa<SincosOp>(op))
    return {evaluate(b, op, "sin"), evaluate(b, op, "cos")};
  Value result =
      TypeSwitch<Operation *, Value>(op)
          .Case<AcosOp, AcoshOp, AsinOp, AsinhOp, AtanOp, AtanhOp, Atan2Op,
                CbrtOp, CosOp, CoshOp, ErfOp, ErfcOp, ExpOp, Exp2Op, ExpM1Op,
                LogOp, Log10Op, Log1pOp, Log2Op, RsqrtOp, SinOp, SinhOp, TanOp,
                TanhOp>([&](auto) {
            return evaluate(b, op, op->getName().stripDialect());
          })
          .Case([&](arith::RemFOp) { return evaluate(b, op, "fmod"); })
          .Case([&](PowFOp power) {
            Value product = multiplyOut(b, power.getLhs(), power.getRhs());
            return product ? product : evaluate(b, op, "pow");
          })
          .Case([&](FPowIOp power) {
            Value product = multiplyOut(b, power.getLhs(), power.getRhs());
            return product ? product
                           : raiseFloat(b, power.getLhs(), power.getRhs());
          })
          .Case([&](IPowIOp power) {
            return raiseInteger(b, power.getLhs(), power.getRhs());
          })
          .Case<IsInfOp, IsNormalOp>([&](auto test) {
            return LLVM::IsFPClass::create(b, b.getI1Type(), test.getOperand(),
                                           isa<IsInfOp>(op) ? llvm::fcInf
                                                            : llvm::fcNormal);
          })
          .Case([&](ClampFOp clamp) {
            return arith::MaximumFOp::create(
                b,
                arith::MinimumFOp::create(b, clamp.getValue(), clamp.getMax()),
                clamp.getMin());
          })
          .Default(Value());
  return result ? Scalars{result} : Scalars();
}
