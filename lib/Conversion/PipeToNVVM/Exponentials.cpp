//===- Exponentials.cpp - Powers on the FMA units -------------------------===//
//
// 2^x is 2^n * p(x - n), where n = floor(x) and p approximates 2^f on [0, 1].
// Adding 1.5 * 2^23 + 127 and rounding down leaves the biased n in the low
// bits, from where a shift makes it the exponent of a float. With x kept
// between -127 and 128, that float is 0 where the power is subnormal and
// infinite where it overflows, and a NaN passes through p: just what
// `ex2.approx.ftz` gives.
//
//===----------------------------------------------------------------------===//

#include "Exponentials.h"

#include "InlinePtx.h"
#include "gpuc/Dialect/Tile/Rewrites.h"
#include "gpuc/Target/Machine.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <array>
#include <numbers>

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

// The least relative error with p(0) = 1, which is 8.6e-5 and 2.9e-6; the
// highest power comes first. Both stay below 2, so no power of an x <= 0
// exceeds 1.
static constexpr std::array cubic = {0.0770671591F, 0.227644861F, 0.695116818F,
                                     1.0F};
static constexpr std::array quartic = {0.013426709F, 0.0522424355F,
                                       0.241280228F, 0.693044841F, 1.0F};

static constexpr float bias = 127, rounder = 0x1.8p23F + bias;
static constexpr int64_t fractionBits = 23;

static Value getConstant(Emitter &b, Type type, float value) {
  TypedAttr attr = b.getF32FloatAttr(value);
  if (auto vector = dyn_cast<VectorType>(type))
    attr = SplatElementsAttr::get(vector, attr);
  return arith::ConstantOp::create(b, attr);
}

/// A sum or product with a rounding of its own, which nothing fuses or
/// regroups.
static Value emitRounded(Emitter &b, StringRef name, Value x, Value y) {
  if (!isa<VectorType>(x.getType()))
    return callIntrinsic(b, "nvvm." + name + ".f", x.getType(), {x, y});
  // Poison in a dead slot must not spread to its neighbour.
  return emitPureText(
             b, (name + ".f32x2 $0, $1, $2;").str(), x.getType(),
             {LLVM::FreezeOp::create(b, x), LLVM::FreezeOp::create(b, y)})
      .front();
}

static Value join(Emitter &b, ValueRange scalars) {
  return scalars.size() == 1 ? scalars.front() : b.pack(scalars);
}

/// Of one exponent, or of a vector of two.
static Value emitPolynomial(Emitter &b, Value x, ArrayRef<float> coefficients) {
  auto each = [&](Value value, function_ref<Value(Value)> function) {
    return join(b, llvm::map_to_vector(b.unpack(value), function));
  };
  Type type = x.getType(), f32 = b.getF32Type();
  x = each(x, [&](Value own) -> Value {
    own = arith::MaximumFOp::create(b, own, getConstant(b, f32, -bias));
    return arith::MinimumFOp::create(b, own, getConstant(b, f32, bias + 1));
  });

  Value offset = getConstant(b, type, rounder);
  Value sum = emitRounded(b, "add.rm", x, offset);
  Value fraction =
      arith::SubFOp::create(b, x, arith::SubFOp::create(b, sum, offset));
  Value value = getConstant(b, type, coefficients.front());
  for (float coefficient : coefficients.drop_front())
    value = math::FmaOp::create(b, value, fraction,
                                getConstant(b, type, coefficient));
  Value scale = each(sum, [&](Value own) {
    return b.fromBits(
        arith::ShLIOp::create(b, b.toBits(own), b.i32(fractionBits)), f32);
  });
  // Fused into a sum, the product would keep both factors for its other uses.
  return emitRounded(b, "mul.rn", value, scale);
}

Scalars lowering::emitExponentials(Emitter &b, Operation *op,
                                   ValueRange exponents,
                                   const Machine &machine) {

  auto polynomial = tile::Polynomial::get(op);
  SmallVector<int64_t> selected =
      polynomial.selectRegisters(*tile::getLayout(op->getResult(0).getType()));
  auto isSelected = [&](int64_t reg) {
    return llvm::binary_search(selected, reg);
  };

  Scalars powers;
  for (int64_t reg = 0, width = 0; reg < std::ssize(exponents); reg += width) {
    bool isPair = machine.packedF32 && reg + 1 < std::ssize(exponents) &&
                  isSelected(reg) == isSelected(reg + 1);
    width = isPair ? 2 : 1;
    Value x = join(b, exponents.slice(reg, width));
    if (isa<math::ExpOp>(op))
      x = arith::MulFOp::create(
          b, x, getConstant(b, x.getType(), std::numbers::log2e_v<float>));
    if (isSelected(reg)) {
      powers.append(b.unpack(emitPolynomial(
          b, x, polynomial.degree == 3 ? ArrayRef(cubic) : ArrayRef(quartic))));
      continue;
    }
    for (Value own : b.unpack(x))
      powers.push_back(math::Exp2Op::create(b, own, arith::FastMathFlags::afn));
  }
  return powers;
}
