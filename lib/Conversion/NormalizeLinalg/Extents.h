//===- Extents.h - Extents as polynomials -----------------------*- C++ -*-===//
//
// Front ends spell one extent in many ways: as a `tensor.dim` of whichever
// tensor is at hand, or as the quotient that infers a -1 in a reshape. Fusion
// must see that they are equal, so host integers are numbered by the polynomial
// in the arguments' extents that they compute.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_NORMALIZELINALG_EXTENTS_H
#define GPUC_LIB_CONVERSION_NORMALIZELINALG_EXTENTS_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"

#include <map>

namespace gpuc::normalize {

/// Maps each product of variables, as their sorted numbers, to its coefficient,
/// which is not zero.
using Polynomial = std::map<std::vector<unsigned>, int64_t>;

/// Learns the ops of a function in program order.
class Extents {
public:
  /// Learns the extents of `tensor`, which is an argument or the result of an
  /// op of the core form. May add `tensor.dim` ops behind its definition.
  void learnShape(mlir::Value tensor);
  /// Learns that a host assertion has found `condition` to hold.
  void learnFact(mlir::Value condition);

  /// A value to use in place of the scalar `result`, which may be itself. What
  /// that takes is built with `b`.
  mlir::Value simplify(mlir::ImplicitLocOpBuilder &b, mlir::OpResult result);

  /// An `index` with the value of `integer`.
  mlir::Value castToIndex(mlir::ImplicitLocOpBuilder &b, mlir::Value integer);

  bool knows(mlir::Value integer) const { return integers.contains(integer); }
  Polynomial get(mlir::OpFoldResult size);
  Polynomial get(mlir::Value tensor, unsigned dim);

  /// None if it would be too large to be an extent.
  static std::optional<Polynomial> multiply(llvm::ArrayRef<Polynomial> factors);

private:
  struct Variable {
    mlir::Value value;
    bool isExtent;
    /// The earliest variable that is known to be equal.
    unsigned leader;
  };

  Polynomial addVariable(mlir::Value value, bool isExtent);
  Polynomial withLeaders(const Polynomial &polynomial) const;
  bool hasOnlyExtents(const Polynomial &polynomial) const;
  /// Whether `a` is sure to exceed `b` by `margin` or more.
  bool exceeds(const Polynomial &a, const Polynomial &b, int64_t margin) const;
  std::optional<Polynomial> evaluate(mlir::Operation *op);
  std::optional<bool> decide(mlir::Operation *comparison);
  mlir::Value build(mlir::ImplicitLocOpBuilder &b, const Polynomial &extent);

  std::vector<Variable> variables;
  llvm::DenseMap<mlir::Value, Polynomial> integers;
  llvm::DenseMap<mlir::Value, std::vector<Polynomial>> shapes;
  /// The first `index` and the first `i64` that have each value.
  std::map<std::pair<Polynomial, bool>, mlir::Value> firsts;
};

} // namespace gpuc::normalize

#endif // GPUC_LIB_CONVERSION_NORMALIZELINALG_EXTENTS_H
