//===- Graph.h - The tensors of a function ----------------------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_LINALGTOTILE_GRAPH_H
#define GPUC_LIB_CONVERSION_LINALGTOTILE_GRAPH_H

#include "Expr.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/IntEqClasses.h"

#include <deque>

namespace gpuc::fusion {

using TensorId = unsigned;

/// An extent, and its *family*. Dimensions that one loop runs along, in any op,
/// are of one family, and in a launch they become one axis.
struct Dimension {
  Expr extent = nullptr;
  unsigned family = 0;
};

/// A `linalg.generic`.
struct Loops {
  mlir::Operation *op = nullptr;
  SmallVector<Dimension> dimensions;
  /// The loops that reduce, in order.
  SmallVector<unsigned> reductions;
  /// For the inputs and then the outputs.
  SmallVector<mlir::AffineMap> maps;
  /// Whether some input is read again along a parallel loop of a reduction.
  bool isContraction = false;
};

struct Tensor {
  enum Role : uint8_t {
    Argument,
    Constant,
    Empty,
    /// Reads each element from its one input, with no reshaping.
    View,
    /// Merges or splits dimensions.
    Reshape,
    Pointwise,
    Reduction,
  };
  struct Use {
    TensorId user;
    /// Whether the user's loops run over exactly this tensor, in its order.
    bool isAligned;
  };

  mlir::Type getElementType() const;
  /// The type that memory holds, which lacks the narrowest ones.
  mlir::Type getStoredType() const;
  SmallVector<Expr> getExtents() const;

  Role role;
  mlir::Value value;
  SmallVector<Dimension> shape;
  const Loops *loops = nullptr;
  SmallVector<TensorId> inputs;
  SmallVector<Use> uses;
  /// Which result of the function it is.
  std::optional<unsigned> result;
  /// Whether it only repeats its input, so that a result has its own tensor.
  bool isCopy = false;
};

inline constexpr int64_t kMaxTableSize = 1024;
/// Whether `tensor` is a constant that each launch holds as one tile.
bool isTable(const Tensor &tensor);

/// A condition that each call must meet.
struct Check {
  Expr holds;
  std::string message;
  mlir::Location loc;
};

/// Whether the function takes or returns tensors.
bool isOnTensors(mlir::func::FuncOp function);

/// A function in the form that `linalg-normalize` leaves. Dynamic extents that
/// must be equal are the same formula, and a check makes sure of it.
class Graph {
public:
  explicit Graph(mlir::func::FuncOp function)
      : pool(function), function(function) {}
  mlir::LogicalResult read();

  const Tensor &operator[](TensorId id) const { return tensors[id]; }
  /// Each tensor comes after its inputs.
  auto getIds() const { return llvm::seq<TensorId>(tensors.size()); }
  TensorId getId(mlir::Value tensor) const { return ids.at(tensor); }
  /// A scalar that is defined directly in the function.
  Expr getScalar(mlir::OpFoldResult scalar);
  /// The formulas for the results of an op on scalars, be it in a body or not.
  SmallVector<Expr> evaluate(mlir::Operation *op, ArrayRef<Expr> operands);
  /// The loop whose position `op` gives, if it is a `linalg.index`.
  static std::optional<unsigned> getIndexedLoop(mlir::Operation *op);

  /// Whether a reshape cut the family out of a longer dimension.
  bool isPart(unsigned family) const { return parts.contains(family); }
  /// The value that the cost model takes an extent to have.
  double guess(Expr extent) const;
  double guessBytes(TensorId id) const;

  Pool pool;
  SmallVector<Check> checks;

private:
  mlir::LogicalResult read(mlir::Operation *op);
  mlir::LogicalResult readGeneric(mlir::Operation *op);
  void readReshape(mlir::Operation *op);
  void readSlice(mlir::Operation *op);
  void readResults(mlir::Operation *op);
  void finish();
  void findNarrowExtents();

  Tensor &add(Tensor::Role role, mlir::Value value, ArrayRef<Expr> extents);
  void addUse(mlir::Value input, bool isAligned);
  Dimension makeDimension(Expr extent);
  Expr getExtent(mlir::Value tensor, unsigned dim);
  void require(Expr holds, const llvm::Twine &message);
  void equate(Expr left, Expr right, const llvm::Twine &message);
  void requireInside(Expr first, Expr last, Expr count, Expr extent,
                     const llvm::Twine &message);
  std::string describe(mlir::Value tensor, unsigned dim);
  Expr substitute(Expr extent);

  mlir::func::FuncOp function;
  std::deque<Tensor> tensors;
  std::deque<Loops> generics;
  llvm::DenseMap<mlir::Value, TensorId> ids;
  llvm::DenseMap<mlir::Value, Expr> scalars;
  llvm::IntEqClasses families;
  unsigned familyCount = 0;
  llvm::DenseSet<unsigned> parts;
  llvm::DenseSet<Expr> narrowExtents;
  /// The extents of arguments that are known to equal something else.
  llvm::DenseMap<Expr, Expr> equals;
  Rewriter resolve{pool,
                   [this](Expr, Expr rebuilt) { return substitute(rebuilt); }};
};

} // namespace gpuc::fusion

#endif // GPUC_LIB_CONVERSION_LINALGTOTILE_GRAPH_H
