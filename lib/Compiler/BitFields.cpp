//===- BitFields.cpp - Where the bits of an integer come from -------------===//

#include "BitFields.h"

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/Support/KnownBits.h"

#include <algorithm>
#include <optional>

using namespace llvm;
using namespace llvm::PatternMatch;
using namespace gpuc;

using Bits = SmallVector<Bit, 16>;

static constexpr unsigned wordBits = 32, halfBits = 16, byteBits = 8;
/// The most values that are visited for one integer.
static constexpr unsigned maxSteps = 64;

//===----------------------------------------------------------------------===//
// Tracing
//===----------------------------------------------------------------------===//

static Bits listBits(Value *source, unsigned first, unsigned count) {
  Bits bits;
  for (unsigned index : seq(first, first + count))
    bits.push_back({source, index});
  return bits;
}

namespace {
struct Tracer {
  Bits trace(Value *integer);
  /// None unless each bit of `integer` is a zero or a copy.
  std::optional<Bits> traceOperands(Value *integer);
  std::optional<Bits> traceElement(Value *vector, unsigned index);

  const DataLayout &layout;
  unsigned steps = 0;
};
} // namespace

std::optional<Bits> Tracer::traceElement(Value *vector, unsigned index) {
  if (Value *element = findScalarElement(vector, index))
    return trace(element);
  unsigned width = vector->getType()->getScalarSizeInBits();
  while (auto *cast = dyn_cast<BitCastInst>(vector))
    vector = cast->getOperand(0);
  uint64_t size = vector->getType()->getPrimitiveSizeInBits();
  if (size > wordBits && size % wordBits != 0)
    return std::nullopt;
  return listBits(vector, index * width, width);
}

std::optional<Bits> Tracer::traceOperands(Value *integer) {
  unsigned width = integer->getType()->getIntegerBitWidth();
  Value *x = nullptr, *y = nullptr;
  uint64_t number = 0;
  if (match(integer, m_ExtractElt(m_Value(x), m_ConstantInt(number))))
    return traceElement(x, number);
  if (isa<TruncInst, ZExtInst, SExtInst>(integer)) {
    Bits bits = trace(cast<CastInst>(integer)->getOperand(0));
    bits.resize(width, isa<SExtInst>(integer) ? Bit(bits.back()) : Bit());
    return bits;
  }
  if (match(integer, m_Shift(m_Value(x), m_ConstantInt(number))) &&
      number < width) {
    Bits bits = trace(x);
    Bit fill = isa<AShrOperator>(integer) ? bits.back() : Bit();
    if (isa<ShlOperator>(integer))
      bits.insert(bits.begin(), number, fill);
    else
      bits.erase(bits.begin(), bits.begin() + number);
    bits.resize(width, fill);
    return bits;
  }
  if (const APInt *mask = nullptr;
      match(integer, m_c_And(m_Value(x), m_APInt(mask)))) {
    Bits bits = trace(x);
    for (auto [index, bit] : enumerate(bits))
      bit = (*mask)[index] ? bit : Bit();
    return bits;
  }
  if (!match(integer, m_Or(m_Value(x), m_Value(y))) &&
      !match(integer, m_Add(m_Value(x), m_Value(y))))
    return std::nullopt;
  Bits bits = trace(x);
  for (auto [bit, other] : zip_equal(bits, trace(y))) {
    if (bit.source && other.source)
      return std::nullopt;
    bit = bit.source ? bit : other;
  }
  return bits;
}

Bits Tracer::trace(Value *integer) {
  if (++steps <= maxSteps)
    if (std::optional<Bits> bits = traceOperands(integer))
      return *bits;
  unsigned width = integer->getType()->getIntegerBitWidth();
  Bits bits =
      listBits(integer, 0,
               std::min(computeKnownBits(integer, layout).countMaxActiveBits(),
                        ComputeMaxSignificantBits(integer, layout)));
  bits.resize(width, isKnownNonNegative(integer, layout) || bits.empty()
                         ? Bit()
                         : Bit(bits.back()));
  return bits;
}

FieldPair::FieldPair(Value *low, Value *high, bool readAsSigned,
                     const DataLayout &layout)
    : bits{Tracer{layout}.trace(low), Tracer{layout}.trace(high)} {
  hasSign = readAsSigned &&
            any_of(bits, [](const Bits &field) { return field.back().source; });
  auto hasIdleTop = [&](const Bits &field) {
    return field.back() == (hasSign ? field.end()[-2] : Bit());
  };
  while (getWidth() > 1 && all_of(bits, hasIdleTop))
    for (Bits &field : bits)
      field.pop_back();
}

//===----------------------------------------------------------------------===//
// Gathering
//===----------------------------------------------------------------------===//

/// The word that `bit` lies in.
static Value *getWord(IRBuilderBase &b, Bit bit) {
  // Poison in a dead slot must not spread to its neighbours.
  Value *source =
      isa<LoadInst>(bit.source) ? bit.source : b.CreateFreeze(bit.source);
  unsigned size = source->getType()->getPrimitiveSizeInBits();
  if (size <= wordBits)
    return b.CreateZExt(b.CreateBitCast(source, b.getIntNTy(size)),
                        b.getInt32Ty());
  return b.CreateExtractElement(
      b.CreateBitCast(source,
                      FixedVectorType::get(b.getInt32Ty(), size / wordBits)),
      bit.index / wordBits);
}

FieldPair::Run FieldPair::gather(IRBuilderBase &b, unsigned first) const {
  // So many bits lie within two bytes, wherever they start.
  constexpr unsigned longest = halfBits - byteBits + 1;
  unsigned count = 1;
  auto goesOn = [&](const Bits &field) {
    Bit start = field[first], next = field[first + count];
    return next.source == start.source &&
           (!next.source ||
            (next.index == start.index + count && next.index % wordBits != 0));
  };
  while (first + count < getWidth() && count < longest && all_of(bits, goesOn))
    ++count;

  Bit low = bits[0][first], high = bits[1][first];
  uint32_t halves = (low.source ? 0xffffU : 0) | (high.source ? ~0xffffU : 0);
  if (halves == 0)
    return {b.getInt32(0), 0, count, halves};
  low = low.source ? low : high;
  high = high.source ? high : low;
  if (high == Bit{low.source, low.index + halfBits} &&
      low.index % wordBits + count <= halfBits)
    return {getWord(b, low), low.index % wordBits, count, halves};

  // Once both start alike within their bytes, one instruction picks those.
  unsigned place = std::min(low.index % byteBits, high.index % byteBits);
  SmallVector<Value *, 3> operands;
  uint32_t selector = 0;
  for (auto [half, bit] : enumerate(std::array{low, high})) {
    operands.push_back(
        b.CreateLShr(getWord(b, bit), bit.index % byteBits - place));
    unsigned byte = bit.index % wordBits / byteBits;
    selector |= ((4 * half + byte) | (4 * half + (byte + 1) % 4) << 4)
                << byteBits * half;
  }
  operands.push_back(b.getInt32(selector));
  return {b.CreateIntrinsic(Intrinsic::nvvm_prmt, operands), place, count,
          halves};
}
