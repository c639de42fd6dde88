//===- Expr.h - What one element of a tensor is -----------------*- C++ -*-===//
//
// A tensor is a formula over *axes*, which are loop variables. A matmul with a
// bias is `Dot[k](a[i, k], b[k, j]) + bias[j]`. Formulas are unique in their
// pool, so that two ops that compute or load the same thing share it.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_LINALGTOTILE_EXPR_H
#define GPUC_LIB_CONVERSION_LINALGTOTILE_EXPR_H

#include "gpuc/Dialect/Tile/Tile.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/Support/Allocator.h"

namespace gpuc::fusion {

using mlir::ArrayRef;
using mlir::SmallVector;
using tile::getBitWidth;

/// One bit for each axis of a launch.
using AxisSet = uint64_t;
inline constexpr unsigned kMaxAxes = 64;
inline AxisSet only(unsigned axis) { return AxisSet{1} << axis; }
SmallVector<unsigned> listAxes(AxisSet axes);

enum class Kind : uint8_t {
  Constant, ///< `attribute`.
  Argument, ///< The scalar argument `number`.
  Extent,   ///< Of argument `number`, along the dimension in `attribute`.
  Axis,     ///< The position along axis `number`; its operand is the extent.
  Offset,   ///< The position along axis `number` within its tile.
  Origin,   ///< Where the current tile starts along axis `number`.

  // The normal form of indices; see Indices.h.
  Sum,
  Product, ///< Times `number`.
  Quotient,
  Remainder,

  Apply, ///< Result `number` of the elementwise op `name`.
  Load,  ///< Of tensor `number`, at the operands.

  // These range over the axes in `bound`. A sum may have a last operand more,
  // its *repair*, by which each trip of its loop first scales the total.
  Reduce,  ///< Combines a term by the `tile::CombiningKind` in `number`.
  Dot,     ///< Sums products of two terms; `number` has `DotFlags`.
  Choice,  ///< The best key and payload; `number` is the key's kind of extremum
           ///< and `attribute` whether the larger payload wins a tie.
           ///< A third operand is added to the best payload of each tile.
  Fold,    ///< In order: n initial values, n `Carried` and n updates.
  Running, ///< An extremum over the trips so far, which starts finite. Its
           ///< result 1 leaves out the current trip.

  Partial, ///< What the parts of a `Split` have stored as its partial `number`.
  Carried, ///< State `number` of a `Fold`; the operands only tell folds apart.
  Result,  ///< Result `number` of its operand.
};

enum DotFlags : uint8_t { LeftUnsigned = 1, RightUnsigned = 2 };

struct ExprNode;
using Expr = const ExprNode *;

struct ExprNode {
  template <typename... Ops>
  bool is() const {
    return name && ((name->getTypeID() == mlir::TypeID::get<Ops>()) || ...);
  }
  bool isReduction() const {
    return kind >= Kind::Reduce && kind <= Kind::Fold;
  }
  tile::CombiningKind getCombiningKind() const {
    return static_cast<tile::CombiningKind>(number);
  }
  /// The operands that a reduction combines.
  ArrayRef<Expr> getTerms() const;
  Expr getRepair() const;

  Kind kind;
  mlir::Type type;
  ArrayRef<Expr> operands;
  int64_t number = 0;
  mlir::Attribute attribute;
  std::optional<mlir::OperationName> name;
  AxisSet bound = 0;

  // The pool adds what follows from the operands.

  /// Those along which the value varies.
  AxisSet axes = 0;
  /// Those whose loops it must be inside.
  AxisSet scope = 0;
  /// Those over which something in it is reduced.
  AxisSet reduced = 0;
  /// How many reductions in it must run one after another.
  unsigned depth = 0;
  /// The longest path to a leaf.
  unsigned height = 0;
  /// Whether it follows from the arguments without touching memory.
  bool isHost = false;
  /// Greater than those of the operands.
  unsigned id = 0;
  /// The op of the source for which it was first made.
  mlir::Operation *source = nullptr;
};

class Pool {
public:
  explicit Pool(mlir::Operation *source) : source(source) {}

  Expr get(ExprNode node);
  /// `expr` with other operands.
  Expr with(Expr expr, ArrayRef<Expr> operands);

  Expr constant(mlir::TypedAttr value);
  Expr integer(mlir::Type type, int64_t value);
  Expr index(int64_t value) { return integer(getIndexType(), value); }
  Expr real(mlir::Type type, double value);
  Expr axis(unsigned number, Expr extent);
  Expr origin(unsigned number);
  Expr result(Expr of, unsigned number, mlir::Type type);

  /// An elementwise op, with index arithmetic in normal form.
  Expr apply(mlir::OperationName name, mlir::Attribute attributes,
             mlir::Type type, ArrayRef<Expr> operands, unsigned result = 0);
  /// By default the type is that of the last operand.
  template <typename Op>
  Expr make(ArrayRef<Expr> operands, mlir::Type type = {}) {
    return apply({Op::getOperationName(), getContext()}, {},
                 type ? type : operands.back()->type, operands);
  }
  Expr compare(mlir::arith::CmpIPredicate predicate, Expr left, Expr right);
  Expr select(Expr condition, Expr ifTrue, Expr ifFalse);
  /// Extends or rounds a float; extends or truncates an integer.
  Expr convert(Expr value, mlir::Type type, bool isUnsigned = false);
  Expr addFlags(Expr op, mlir::arith::FastMathFlags flags);

  mlir::MLIRContext *getContext() const { return source->getContext(); }
  mlir::Type getIndexType() const { return mlir::IndexType::get(getContext()); }

  /// The op that new formulas are made for.
  mlir::Operation *source;

private:
  struct Identity : llvm::DenseMapInfo<Expr> {
    static unsigned getHashValue(Expr node);
    static bool isEqual(Expr left, Expr right);
  };
  Expr simplify(const ExprNode &op);

  llvm::BumpPtrAllocator memory;
  llvm::DenseSet<Expr, Identity> nodes;
};

/// Rebuilds formulas from the leaves up. The rule gets each one as it was and
/// with its new operands, and gives what replaces it.
class Rewriter {
public:
  using Rule = std::function<Expr(Expr old, Expr rebuilt)>;
  Rewriter(Pool &pool, Rule rule) : pool(pool), rule(std::move(rule)) {}
  Expr operator()(Expr expr);
  void forget() { done.clear(); }

private:
  Pool &pool;
  Rule rule;
  llvm::DenseMap<Expr, Expr> done;
};

/// All that is in `roots`, each after its operands.
SmallVector<Expr> listExprs(ArrayRef<Expr> roots);

std::optional<int64_t> getInteger(Expr expr);
std::optional<llvm::APFloat> getFloat(Expr expr);
mlir::arith::CmpIPredicate getPredicate(Expr comparison);
/// Looks through extensions of floats, which are exact.
Expr skipExtensions(Expr expr);
} // namespace gpuc::fusion

#endif // GPUC_LIB_CONVERSION_LINALGTOTILE_EXPR_H
