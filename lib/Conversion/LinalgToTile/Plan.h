//===- Plan.h - How one launch computes some tensors ------------*- C++ -*-===//
//
// `makePlan` fills in the members of a `Plan` in order, each from a file of its
// own. The same plan is priced while groups are formed, and emitted after.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_LINALGTOTILE_PLAN_H
#define GPUC_LIB_CONVERSION_LINALGTOTILE_PLAN_H

#include "Formulas.h"
#include "gpuc/Target/Machine.h"

#include "llvm/ADT/SetVector.h"

namespace gpuc::fusion {

struct Settings {
  const Machine &machine;
  bool fuseDependentReductions;
};

/// The axes of a `Dot` that is a `tile.mma`.
struct MmaAxes {
  unsigned m, n, k;
  /// Whether the second term has the rows.
  bool isSwapped;
};

/// A value's tile has a dimension for each of its axes that is `tiled`.
struct Tiling {
  std::optional<MmaAxes> getMmaAxes(Expr dot) const;
  /// The tiled ones of `axes`, from the outermost.
  SmallVector<unsigned> getOrder(AxisSet axes) const;
  /// Adds an axis whose size is set to the sets that it belongs to.
  void classify(unsigned axis, Expr extent, bool isIndependent);

  /// For each axis.
  SmallVector<int64_t> sizes;
  /// All axes, from the outermost.
  SmallVector<unsigned> order;
  /// Those whose size is above 1, and of them those whose last tile may be
  /// short.
  AxisSet tiled = 0, ragged = 0;
  /// An axis that one tile does not cover belongs to the grid, or to loops.
  AxisSet grid = 0, looped = 0;
  /// The rows and the depths of the MMAs.
  AxisSet rows = 0, depths = 0;
  /// Whether all MMAs use them, and whether one feeds another.
  bool usesTensorCores = false, isChain = false;
};

/// How a tile is read or written.
struct Access {
  enum Form : uint8_t {
    /// `tile.load` or `tile.store`, on the memref itself.
    Block,
    /// The same on a `memref.subview`, which drops dimensions without axes.
    View,
    /// `tile.gather` or `tile.scatter`.
    Scattered,
  };
  struct Dim {
    /// Several only if the inner ones are whole and leave no gaps.
    SmallVector<unsigned, 1> axes;
    Expr index = nullptr;
    /// For a view.
    Expr offset = nullptr, size = nullptr;
    int64_t stride = 1;
  };

  SmallVector<Expr> getOperands() const;

  Form form = Block;
  SmallVector<Dim> dims;
  /// Those of the tile, in its order.
  SmallVector<unsigned> axes;
  /// Past the end of these, a load gives zeros and a store does nothing.
  AxisSet clipped = 0;
  Expr mask = nullptr;
};

/// A loop over the tiles of some axes, or the body of the grid.
struct Loop {
  struct Step {
    /// After a `Meet`, only the last part of a split loop to arrive goes on.
    enum Kind : uint8_t { Compute, Update, Run, Write, Meet };
    Kind kind;
    /// What is computed, or the state that is updated.
    Expr expr = nullptr;
    std::unique_ptr<Loop> loop;
    unsigned store = 0;
  };

  AxisSet axes = 0;
  /// Null if it has all trips. Positions along one axis, or else counts of
  /// trips.
  Expr begin = nullptr, end = nullptr;
  /// The reductions that it carries.
  SmallVector<Expr> states;
  std::vector<Step> steps;
};

/// A loop whose trips are divided among several points.
struct Split {
  /// The axis of the grid that has the parts, and the one that combines them.
  unsigned part, parts;
  /// The results of states that each part stores.
  SmallVector<std::pair<Expr, unsigned>> partials;
};

struct Cost {
  double cycles = 0;
  /// The cycles after its start if all SMs were busy, and if only one were.
  double work = 0, serial = 0;
  /// Of each array, only what is touched, and that once.
  double bytes = 0;
  double points = 1;
  /// What all MMAs would take on one SM.
  double mmaCycles = 0;
};

struct Plan {
  Plan(Graph &graph, const Settings &settings)
      : graph(graph), pool(graph.pool), settings(settings) {}

  double guessExtent(unsigned axis) const {
    return graph.guess(formulas.extents[axis]);
  }
  bool hasDynamicGrid() const;
  const Access &getAccess(Expr place) const { return accesses.at(place); }

  Graph &graph;
  Pool &pool;
  const Settings &settings;

  /// If not empty, why there can be no such launch.
  llvm::StringRef obstacle;
  Formulas formulas;
  Tiling tiling;
  /// The reductions that need no pass of their own, though they use another.
  SmallVector<mlir::Operation *> fusedReductions;
  llvm::DenseMap<Expr, Access> accesses;
  llvm::SetVector<TensorId> reads;
  Loop body;
  /// The stores that are inside its loops.
  llvm::SmallDenseSet<unsigned> loopedStores;
  Cost cost;
  std::optional<Split> split;
};

std::unique_ptr<Plan> makePlan(Graph &graph, const Settings &settings,
                               const llvm::BitVector &stored,
                               ArrayRef<TensorId> roots, size_t limit);

void narrowProducts(Plan &plan);

/// Sets `tiling`, or else `obstacle`.
void chooseTiles(Plan &plan);
/// The part of that for launches with matrix products. It sets the sizes, and
/// leaves `tiling.rows` empty if there is no product to place.
void chooseMmaTiles(Plan &plan, ArrayRef<Expr> exprs, AxisSet sequential);

bool suitsTensorCores(Expr dot);

void fuseDependentReductions(Plan &plan);

/// Keeps what lies past the end of an axis out of every reduction.
void maskPadding(Plan &plan);
/// `term`, with `identity` past the end of any of `axes`.
Expr maskTerm(Plan &plan, Expr term, AxisSet axes, Expr identity);
/// Indices that are all non-negative wherever `reduction` takes in anything.
SmallVector<Expr> findSupport(Plan &plan, Expr reduction);

Access analyzeAccess(const Plan &plan, Expr place, bool isStore);
/// The axis along which the elements of a place are neighbours in memory.
std::optional<unsigned> getContiguousAxis(Pool &pool, Expr place);

/// Sets `accesses`, `reads` and `body`.
void nestLoops(Plan &plan);

/// Makes a `Meet` follow `loop`, which is in the body, and orders the rest
/// anew.
void resumeAfter(Plan &plan, const Loop &loop);

/// Whether it takes several instructions, as `exp` and a division do.
bool isSpecialFunction(Expr expr);
Cost estimateCost(const Plan &plan);
double countCycles(const Machine &machine, const Cost &cost, double points);

void splitReductions(Plan &plan);

/// The number of tiles along each of `axes`.
SmallVector<Expr> countTiles(const Plan &plan, ArrayRef<unsigned> axes);

} // namespace gpuc::fusion

#endif // GPUC_LIB_CONVERSION_LINALGTOTILE_PLAN_H
