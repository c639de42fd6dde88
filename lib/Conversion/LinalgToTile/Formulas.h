//===- Formulas.h - Some tensors in terms of stored ones --------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_LINALGTOTILE_FORMULAS_H
#define GPUC_LIB_CONVERSION_LINALGTOTILE_FORMULAS_H

#include "Graph.h"

#include "llvm/ADT/BitVector.h"

namespace gpuc::fusion {

struct Store {
  /// A `Load` of the element that is written.
  Expr place;
  Expr value;
};

/// What one launch would compute.
struct Formulas {
  /// Everything in the stores, each after its operands.
  SmallVector<Expr> listAll() const;
  void rewrite(Pool &pool, Rewriter::Rule rule);
  bool isStatic() const;
  /// Whether `axis` has not run past its end.
  Expr isInside(Pool &pool, unsigned axis) const;

  /// For each axis.
  SmallVector<Expr> extents;
  SmallVector<Store> stores;
  /// The tensors that are computed on the way, with those that are stored.
  SmallVector<TensorId> members;
};

/// Writes out `roots` down to other tensors that are `stored`. Fails beyond
/// `limit` formulas, or if the axes run out.
std::optional<Formulas> inlineTensors(Graph &graph,
                                      const llvm::BitVector &stored,
                                      ArrayRef<TensorId> roots, size_t limit);

} // namespace gpuc::fusion

#endif // GPUC_LIB_CONVERSION_LINALGTOTILE_FORMULAS_H
