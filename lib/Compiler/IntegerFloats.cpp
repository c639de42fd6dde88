//===- IntegerFloats.cpp - Small integers as floats -----------------------===//

#include "IntegerFloats.h"

#include "BitFields.h"

#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/PatternMatch.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <optional>

using namespace llvm;
using namespace llvm::PatternMatch;
using namespace gpuc;

/// The widest integer that is converted through the fraction of an f32.
static constexpr unsigned shortBits = 16;

namespace {

/// Two floats that exceed two integers by exactly `bias`.
struct Biased {
  Value *floats;
  int64_t bias;
};

/// Makes pairs of one 16-bit type.
class PairMaker {
public:
  explicit PairMaker(CastInst &op)
      : b(&op), layout(op.getDataLayout()), type(op.getType()),
        semantics(type->getScalarType()->getFltSemantics()),
        fractionBits(APFloat::semanticsPrecision(semantics) - 1) {}

  /// None if the integers may be too large.
  std::optional<Biased> convert(Value *low, Value *high, bool isSigned);
  /// The integers less `offset`, rounded once, if one difference gives that.
  Value *subtract(Biased pair, int64_t offset);

private:
  bool isExact(int64_t integer) const {
    return std::abs(integer) <= int64_t{2} << fractionBits;
  }
  uint32_t encodePower(unsigned exponent) const;
  bool fits(const FieldPair &fields) const;
  Value *flipUnder(Value *word, uint32_t mask, Value *base);
  Biased convert(const FieldPair &fields);
  std::optional<Biased> convertDifferences(Value *low, Value *high);

  IRBuilder<> b;
  const DataLayout &layout;
  Type *type;
  const fltSemantics &semantics;
  unsigned fractionBits;
};

} // namespace

static uint32_t inBothHalves(uint32_t bits) { return bits * 0x10001; }

uint32_t PairMaker::encodePower(unsigned exponent) const {
  return (APFloat::semanticsMaxExponent(semantics) + exponent) << fractionBits;
}

/// A bit just above the fraction doubles a power whose exponent is even.
bool PairMaker::fits(const FieldPair &fields) const {
  bool hasRoomAbove = (encodePower(fractionBits) >> fractionBits) % 2 == 0;
  return fields.getWidth() <= fractionBits + hasRoomAbove;
}

/// `base ^ (word & mask)`. ptxas would take an instruction for each constant.
Value *PairMaker::flipUnder(Value *word, uint32_t mask, Value *base) {
  Type *i32 = b.getInt32Ty();
  CallInst *call = b.CreateCall(
      InlineAsm::get(FunctionType::get(i32, {i32, i32, i32}, false),
                     "lop3.b32 $0, $1, $2, $3, 0x6a;", "=r,r,n,r",
                     /*hasSideEffects=*/false),
      {word, b.getInt32(mask), base});
  call->setDoesNotAccessMemory();
  call->setDoesNotThrow();
  call->addFnAttr(Attribute::WillReturn);
  return call;
}

Biased PairMaker::convert(const FieldPair &fields) {
  unsigned width = fields.getWidth(), place = 0;
  SmallVector<FieldPair::Run, 2> runs;
  for (unsigned first = 0; first < width; first += runs.back().count)
    runs.push_back(fields.gather(b, first));
  // A field may stand anywhere in the fraction, under a smaller power. So
  // several neighbours share a shift.
  if (width <= fractionBits)
    place = runs.front().place % (fractionBits / width * width);
  if (place + width > fractionBits)
    place = 0;

  // Those bits of the fields that `mask` has in their new places.
  auto insert = [&](uint32_t mask, uint32_t base) {
    Value *result = b.getInt32(inBothHalves(base));
    unsigned to = place;
    for (const FieldPair::Run &run : runs) {
      uint32_t own = maskTrailingOnes<uint32_t>(run.count) << to & mask;
      if (uint32_t both = inBothHalves(own) & run.halves)
        result =
            flipUnder(to > run.place ? b.CreateShl(run.word, to - run.place)
                                     : b.CreateLShr(run.word, run.place - to),
                      both, result);
      to += run.count;
    }
    return b.CreateBitCast(result, type);
  };
  uint32_t power = encodePower(fractionBits - place);
  uint32_t fraction = maskTrailingOnes<uint32_t>(fractionBits);
  uint32_t top = 1U << (width - 1);
  if (width <= fractionBits) {
    // With its sign flipped, a field counts up from its least value.
    uint32_t least = fields.isSigned() ? top : 0;
    return {insert(fraction, power | least << place),
            (int64_t{1} << (fractionBits - place)) + least};
  }
  // The top bit goes into the power that is subtracted, and so counts negative.
  uint32_t flip = fields.isSigned() ? 0 : top;
  Value *rest = insert(fraction, power);
  return {b.CreateFSub(rest, insert(top, power | flip)), -int64_t{flip}};
}

/// A zero point joins the bias, and so costs nothing for each element.
std::optional<Biased> PairMaker::convertDifferences(Value *low, Value *high) {
  std::array<Value *, 2> minuends = {}, subtrahends = {};
  for (auto [value, minuend, subtrahend] :
       zip_equal(std::array{low, high}, minuends, subtrahends)) {
    Constant *addend = nullptr;
    if (match(value, m_SExtOrSelf(m_Add(m_Value(minuend), m_Constant(addend)))))
      subtrahend = ConstantExpr::getNeg(addend);
    else if (!match(value,
                    m_SExtOrSelf(m_Sub(m_Value(minuend), m_Value(subtrahend)))))
      return std::nullopt;
  }
  if (minuends[0]->getType() != minuends[1]->getType())
    return std::nullopt;
  FieldPair levels(minuends[0], minuends[1], /*readAsSigned=*/true, layout),
      zeros(subtrahends[0], subtrahends[1], /*readAsSigned=*/true, layout);
  // Then the differences have not wrapped.
  unsigned room = minuends[0]->getType()->getIntegerBitWidth() - 2;
  if (!fits(levels) || !fits(zeros) ||
      std::max(levels.getWidth(), zeros.getWidth()) > room)
    return std::nullopt;

  // The result may be rounded, so it has no bias that more could join.
  Biased pair = convert(levels);
  if (auto *zero = dyn_cast<ConstantInt>(subtrahends[0]);
      zero && zero == subtrahends[1] &&
      isExact(pair.bias + zero->getSExtValue()))
    return Biased{subtract(pair, zero->getSExtValue()), 0};
  Value *offsets = subtract(convert(zeros), 0);
  int64_t span = int64_t{1} << zeros.getWidth();
  int64_t least = pair.bias - (zeros.isSigned() ? span / 2 : 0);
  if (isExact(least) && isExact(least + span - 1))
    offsets = subtract({offsets, -pair.bias}, 0);
  else
    pair.floats = subtract(pair, 0);
  return Biased{b.CreateFSub(pair.floats, offsets), 0};
}

std::optional<Biased> PairMaker::convert(Value *low, Value *high,
                                         bool isSigned) {
  if (std::optional<Biased> differences =
          isSigned ? convertDifferences(low, high) : std::nullopt)
    return differences;
  FieldPair fields(low, high, isSigned, layout);
  return fits(fields) ? std::optional(convert(fields)) : std::nullopt;
}

Value *PairMaker::subtract(Biased pair, int64_t offset) {
  int64_t total = pair.bias + offset;
  if (!isExact(total))
    return nullptr;
  return total == 0
             ? pair.floats
             : b.CreateFSub(pair.floats,
                            ConstantFP::get(type, static_cast<double>(total)));
}

/// Near 1.5 * 2^23 the last bit of an f32 counts ones.
static Value *convertShort(IRBuilderBase &b, Value *integer, bool isSigned) {
  APFloat bias(0x1.8p23F);
  Value *bits = b.CreateAdd(b.CreateIntCast(integer, b.getInt32Ty(), isSigned),
                            b.getInt(bias.bitcastToAPInt()));
  return b.CreateFSub(b.CreateBitCast(bits, b.getFloatTy()),
                      ConstantFP::get(b.getFloatTy(), bias));
}

/// The conversion whose two results are those of `pair`, in order, or null.
static Value *findConversion(Value *pair) {
  Value *low = findScalarElement(pair, 0), *high = findScalarElement(pair, 1);
  Value *source = nullptr;
  return low && high && match(low, m_ExtractElt(m_Value(source), m_Zero())) &&
                 match(high, m_ExtractElt(m_Specific(source), m_One()))
             ? source
             : nullptr;
}

/// Adds `op` to those that subtract a whole constant from a conversion, if it
/// is one.
using Offsets =
    DenseMap<Value *, SmallVector<std::pair<Instruction *, int64_t>, 1>>;
static void findOffset(Instruction &op, Offsets &offsets) {
  constexpr double largest = 1 << shortBits;
  Value *pair = nullptr;
  const APFloat *constant = nullptr;
  bool adds = match(&op, m_c_FAdd(m_Value(pair), m_APFloat(constant)));
  if ((!adds && !match(&op, m_FSub(m_Value(pair), m_APFloat(constant)))) ||
      !op.getType()->isVectorTy() || !constant->isInteger() ||
      std::abs(constant->convertToDouble()) > largest)
    return;
  auto offset = static_cast<int64_t>(constant->convertToDouble());
  if (Value *conversion = findConversion(pair))
    offsets[conversion].emplace_back(&op, adds ? -offset : offset);
}

/// What replaces `op`, or null.
static Value *convert(CastInst &op, const Offsets &offsets) {
  IRBuilder<> b(&op);
  bool isSigned = isa<SIToFPInst>(op);
  bool isShort = op.getSrcTy()->getScalarSizeInBits() <= shortBits;
  if (!op.getType()->isVectorTy())
    return isShort && op.getType()->isFloatTy()
               ? convertShort(b, op.getOperand(0), isSigned)
               : nullptr;

  std::array<Value *, 2> integers = {};
  for (auto [index, integer] : enumerate(integers)) {
    integer = findScalarElement(op.getOperand(0), index);
    if (!integer)
      integer = b.CreateExtractElement(op.getOperand(0), index);
  }
  PairMaker maker(op);
  if (std::optional<Biased> pair =
          maker.convert(integers[0], integers[1], isSigned)) {
    for (auto [user, offset] : offsets.lookup(&op))
      if (Value *difference = maker.subtract(*pair, offset))
        user->replaceAllUsesWith(difference);
    return maker.subtract(*pair, 0);
  }
  if (!isShort)
    return nullptr;
  Value *floats = PoisonValue::get(FixedVectorType::get(b.getFloatTy(), 2));
  for (auto [index, integer] : enumerate(integers))
    floats = b.CreateInsertElement(floats, convertShort(b, integer, isSigned),
                                   index);
  return b.CreateFPTrunc(floats, op.getType());
}

void gpuc::convertSmallIntegers(Function &function) {
  SmallVector<CastInst *> conversions;
  Offsets offsets;
  for (Instruction &op : instructions(function)) {
    if (isa<SIToFPInst, UIToFPInst>(op))
      conversions.push_back(cast<CastInst>(&op));
    findOffset(op, offsets);
  }
  for (CastInst *op : conversions)
    if (Value *floats = convert(*op, offsets))
      op->replaceAllUsesWith(floats);
}
