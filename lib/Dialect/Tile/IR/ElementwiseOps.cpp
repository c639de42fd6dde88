//===- ElementwiseOps.cpp - Casts, PTX and debugging ----------------------===//

#include "Verifiers.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

LogicalResult CastOp::verify() {
  for (auto [type, isUnsigned] :
       {std::pair(getSource().getType(), getSourceUnsigned()),
        std::pair(getType(), getResultUnsigned())}) {
    Type element = getElementTypeOrSelf(type);
    if (element.isIndex() || element.isInteger(1))
      return emitOpError() << "cannot convert " << element
                           << "; use a cast of 'arith'";
    if (isUnsigned && element.isFloat())
      return emitOpError() << "marks " << element << " as unsigned";
  }
  return success();
}

OpFoldResult CastOp::fold(FoldAdaptor /*adaptor*/) {
  if (getSource().getType() == getType() &&
      getSourceUnsigned() == getResultUnsigned())
    return getSource();
  return {};
}

/// Checks the constraints of the registers that carry `value`, and drops them
/// from `constraints`.
static LogicalResult consumeConstraints(InlinePtxOp op, Value value,
                                        ArrayRef<StringRef> &constraints) {
  bool isResult = value.getDefiningOp() == op;
  uint64_t element = getStorageBits(value.getType()),
           total = element * op.getPack();
  uint64_t width = total <= 16 ? 16 : std::max<uint64_t>(element, 32);
  StringRef letters = width == 16 ? "h" : width == 32 ? "rf" : "ld";
  for (uint64_t bits = 0; bits < total; bits += width) {
    if (constraints.empty())
      return op.emitOpError("has fewer constraints than registers");
    StringRef spelled = constraints.consume_front().trim(), letter = spelled;
    if ((isResult && !letter.consume_front("=")) || letter.size() != 1 ||
        !letters.contains(letter))
      return op.emitOpError()
             << "has the constraint '" << spelled << "' where a " << width
             << "-bit " << (isResult ? "result" : "operand") << " needs '"
             << (isResult ? "=" : "") << letters.take_front() << "'";
  }
  return success();
}

LogicalResult InlinePtxOp::verify() {
  if (getResults().empty())
    return emitOpError("needs a result");
  if (getPackAttr() && getPackAttr().getInt() < 1)
    return emitOpError("must pack at least one element");
  if (!llvm::all_equal(llvm::map_range(getArgs().getTypes(), isTile)))
    return emitOpError("mixes scalars and tiles; use 'tensor.splat'");

  SmallVector<StringRef> all;
  getConstraints().split(all, ',');
  ArrayRef<StringRef> constraints = all;
  for (ValueRange values : {ValueRange(getResults()), ValueRange(getArgs())})
    for (Value value : values)
      if (failed(consumeConstraints(*this, value, constraints)))
        return failure();
  if (!constraints.empty())
    return emitOpError("has more constraints than registers");

  // LLVM treats a stray `$` as a fatal error.
  for (StringRef text = getText(); text.contains('$');) {
    text = text.split('$').second;
    if (text.consume_front("$") || text.consume_front("{:uid}"))
      continue;
    bool isBraced = text.consume_front("{");
    unsigned number = 0;
    if (text.consumeInteger(10, number) || number >= all.size() ||
        (isBraced && !text.consume_front("}")))
      return emitOpError() << "has a '$' that names none of its " << all.size()
                           << " registers";
  }
  return success();
}

LogicalResult PrintOp::verify() {
  size_t holes = getFormat().count("{}");
  if (holes != getArgs().size())
    return emitOpError() << "has " << holes << " '{}' in its format, but "
                         << getArgs().size() << " arguments";
  auto tiles = llvm::make_filter_range(getArgs().getTypes(), isTile);
  if (!llvm::all_equal(llvm::map_range(tiles, getShape)))
    return emitOpError("has tiles of different shapes");
  return success();
}

LogicalResult AssertOp::verify() {
  Type element = getElementTypeOrSelf(getCondition());
  if (!element.isInteger(1))
    return emitOpError() << "needs a condition of 'i1', not " << element;
  return success();
}
