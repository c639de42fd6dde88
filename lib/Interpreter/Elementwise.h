//===- Elementwise.h - What ops do to single elements -----------*- C++ -*-===//

#ifndef GPUC_LIB_INTERPRETER_ELEMENTWISE_H
#define GPUC_LIB_INTERPRETER_ELEMENTWISE_H

#include "Numbers.h"

#include "gpuc/Dialect/Tile/Tile.h"

#include <functional>

namespace gpuc::interpreter {

/// Computes one element from those of up to three operands. It is a total
/// function: where upstream gives poison, it gives what hardware would.
using ElementFunction = std::function<Bits(Bits, Bits, Bits)>;

struct ElementwiseOp {
  /// One for each result; none if the op is not elementwise.
  llvm::SmallVector<ElementFunction, 2> results;
  /// If set, gives the reason why operands are undefined behaviour, or null.
  std::function<const char *(Bits, Bits)> check;
};

/// The meaning of an op of `arith` or `math`, or of `tile.cast`.
ElementwiseOp describeElementwise(mlir::Operation *op);

/// The function of two elements that `kind` names.
ElementFunction getCombiner(tile::CombiningKind kind, const Format &format);

} // namespace gpuc::interpreter

#endif // GPUC_LIB_INTERPRETER_ELEMENTWISE_H
