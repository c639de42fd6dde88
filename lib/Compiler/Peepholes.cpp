//===- Peepholes.cpp - What LLVM does badly for PTX -----------------------===//

#include "Peepholes.h"

#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/PatternMatch.h"

using namespace llvm;

namespace {
/// The 16 bits at `index` of a value.
struct Pair {
  Value *source = nullptr;
  uint64_t index = 0;
};
} // namespace

/// Where bytes `first` and `first + 1` of `bytes` lay side by side before. They
/// were in one element there, so neither is poison without the other.
static std::optional<Pair> findPair(Value *bytes, unsigned first) {
  using namespace PatternMatch;
  Value *low = findScalarElement(bytes, first),
        *high = findScalarElement(bytes, first + 1);
  Value *source = nullptr;
  uint64_t index = 0;
  if (!low || !high ||
      !match(low,
             m_ExtractElt(m_BitCast(m_Value(source)), m_ConstantInt(index))) ||
      !match(high, m_ExtractElt(m_BitCast(m_Specific(source)),
                                m_SpecificInt(index + 1))) ||
      index % 2 != 0 || source->getType()->getScalarSizeInBits() % 16 != 0)
    return std::nullopt;
  return Pair{source, index / 2};
}

static void keepPairs(InsertElementInst &bytes) {
  unsigned count = cast<FixedVectorType>(bytes.getType())->getNumElements();
  if (!bytes.getType()->getElementType()->isIntegerTy(8) || count % 2 != 0 ||
      (bytes.hasOneUse() && isa<InsertElementInst>(bytes.user_back())))
    return;
  SmallVector<Pair> pairs;
  for (unsigned first = 0; first < count; first += 2) {
    std::optional<Pair> pair = findPair(&bytes, first);
    if (!pair)
      return;
    pairs.push_back(*pair);
  }

  IRBuilder<> b(&bytes);
  auto getPairsType = [&](Value *value) {
    return FixedVectorType::get(
        b.getInt16Ty(), value->getType()->getPrimitiveSizeInBits() / 16);
  };
  Value *result = PoisonValue::get(getPairsType(&bytes));
  for (auto [place, pair] : enumerate(pairs)) {
    Value *source = b.CreateBitCast(pair.source, getPairsType(pair.source));
    result = b.CreateInsertElement(
        result, b.CreateExtractElement(source, pair.index), place);
  }
  bytes.replaceAllUsesWith(b.CreateBitCast(result, bytes.getType()));
}

void gpuc::keepBytePairs(Function &function) {
  for (Instruction &op : instructions(function))
    if (auto *bytes = dyn_cast<InsertElementInst>(&op))
      keepPairs(*bytes);
}

void gpuc::dropReassociation(Function &function) {
  for (Instruction &op : instructions(function))
    if (isa<FPMathOperator>(op))
      op.setHasAllowReassoc(false);
}

void gpuc::avoidSignedBits(Function &function) {
  for (Instruction &op : make_early_inc_range(instructions(function))) {
    if (!isa<SIToFPInst>(op) ||
        !op.getOperand(0)->getType()->isIntOrIntVectorTy(1))
      continue;
    op.replaceAllUsesWith(IRBuilder<>(&op).CreateSelect(
        op.getOperand(0), ConstantFP::get(op.getType(), -1.0),
        ConstantFP::getZero(op.getType())));
    op.eraseFromParent();
  }
}
