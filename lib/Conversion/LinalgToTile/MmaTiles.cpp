//===- MmaTiles.cpp - Tiles for matrix products ---------------------------===//
//
// All products of a launch share their rows. Columns start as wide as an MMA
// can be, and shrink until the accumulators fit in registers and two trips of
// operands in shared memory.
//
//===----------------------------------------------------------------------===//

#include "Plan.h"
#include "gpuc/Target/Registers.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::fusion;

/// The rows of a warpgroup, the widest MMA, and the bytes of a swizzled row.
static constexpr int64_t groupRows = 64, widest = 256, rowBytes = 128;
/// The step in which extents suit every MMA.
static constexpr int64_t grain = 16;
static constexpr size_t maxProducts = 3;

namespace {

struct Product {
  Expr dot, left, right;
  unsigned n, k;
};

class MmaTiles {
public:
  MmaTiles(Plan &plan, ArrayRef<Expr> exprs, AxisSet sequential)
      : plan(plan), machine(plan.settings.machine), sizes(plan.tiling.sizes),
        exprs(exprs), single(sequential) {}
  void choose();

private:
  std::optional<unsigned> pick(AxisSet candidates) const;
  StringRef place(Expr dot);
  int64_t fit(unsigned axis, int64_t most, int64_t step = grain) const;
  void setDepths();
  double countColumns() const;
  bool fits() const;
  bool shrink();
  void spread();
  void tileOtherReductions();

  Plan &plan;
  const Machine &machine;
  SmallVector<int64_t> &sizes;
  ArrayRef<Expr> exprs;
  SmallVector<Product> products;
  unsigned m = 0;
  /// Axes that have one position in a tile, and those that have more.
  AxisSet single, tiled = 0;
  /// The columns of products, and those of them that another product sums over.
  AxisSet columns = 0, chained = 0;
};

} // namespace

static unsigned countNestedProducts(Expr expr) {
  DenseMap<Expr, unsigned> counts;
  for (Expr part : listExprs(expr)) {
    unsigned count = 0;
    for (Expr operand : part->operands)
      count = std::max(count, counts[operand]);
    counts[part] = count + (part->kind == Kind::Dot);
  }
  return counts[expr];
}

static int64_t getBytes(Expr value) {
  return tile::getStorageBits(value->type) / 8;
}

bool fusion::suitsTensorCores(Expr dot) {
  return llvm::all_of(dot->getTerms(), [](Expr term) {
    return term->type.isTF32() ||
           getBitWidth(term->type) <= (isa<FloatType>(term->type) ? 16 : 8);
  });
}

/// One that is tiled already, or else the innermost of the long ones.
std::optional<unsigned> MmaTiles::pick(AxisSet candidates) const {
  candidates &= candidates & tiled ? tiled : ~single;
  std::optional<unsigned> best;
  auto getLength = [&](unsigned axis) {
    return std::min<double>(plan.guessExtent(axis), groupRows);
  };
  for (unsigned axis : plan.tiling.order)
    if ((candidates & only(axis)) &&
        (!best || getLength(axis) >= getLength(*best)))
      best = axis;
  return best;
}

StringRef MmaTiles::place(Expr dot) {
  Expr left = dot->operands[0], right = dot->operands[1];
  std::optional<unsigned> rows = pick(left->axes & ~right->axes & ~dot->bound),
                          n = pick(right->axes & ~left->axes & ~dot->bound),
                          k = pick(left->axes & right->axes & dot->bound);
  if (!rows || !n || !k)
    return products.empty() ? ""
                            : "its matrix products would need different tiles";

  unsigned inLeft = countNestedProducts(left),
           inRight = countNestedProducts(right);
  ArrayRef<unsigned> order = plan.tiling.order;
  if (inLeft != inRight   ? inRight > inLeft
      : !products.empty() ? *n == m
                          : llvm::find(order, *n) < llvm::find(order, *rows)) {
    std::swap(left, right);
    std::swap(rows, n);
  }
  if (products.size() == maxProducts || inLeft + inRight > 1)
    return "the launch has as many matrix products as stay on chip";
  AxisSet own = only(*rows) | only(*n) | only(*k),
          others = (dot->axes | dot->bound) & ~own;
  if ((!products.empty() && *rows != m) || (others & tiled))
    return "its matrix products would need different tiles";
  m = *rows;
  tiled |= own;
  single |= others;
  columns |= only(*n);
  if (inLeft + inRight)
    chained |= only(*k);
  products.push_back({dot, left, right, *n, *k});
  return "";
}

/// The least size that needs no more tiles than `most` does.
int64_t MmaTiles::fit(unsigned axis, int64_t most, int64_t step) const {
  int64_t extent = getInteger(plan.formulas.extents[axis]).value_or(0);
  if (extent <= 0)
    return most;
  int64_t even = llvm::divideCeil(extent, llvm::divideCeil(extent, most));
  return std::min<int64_t>(
      most, llvm::alignTo(even, even < groupRows ? grain : step));
}

/// Rows that every trip of an outer loop would load again are loaded whole. A
/// small tile goes deeper, so that enough bytes are in flight.
void MmaTiles::setDepths() {
  AxisSet reduced = 0;
  for (Expr expr : exprs)
    reduced |= expr->bound;
  for (const Product &product : products) {
    if (columns & only(product.k))
      continue;
    int64_t bytes = std::max(getBytes(product.left), getBytes(product.right));
    int64_t most = suitsTensorCores(product.dot) ? rowBytes / bytes : grain;
    int64_t extent =
        getInteger(plan.formulas.extents[product.k]).value_or(INT64_MAX);
    if ((reduced & only(product.n)) && suitsTensorCores(product.dot) &&
        extent <= 4 * most)
      most *= 4;
    else if (sizes[m] < groupRows && sizes[product.n] <= groupRows &&
             suitsTensorCores(product.dot))
      most *= 2;
    sizes[product.k] = extent > most
                           ? most
                           : llvm::alignTo(std::max<int64_t>(extent, 1),
                                           std::max(grain, 32 / bytes));
  }
}

/// The 32-bit values that each row has in registers at once.
double MmaTiles::countColumns() const {
  double total = 0;
  for (unsigned n : listAxes(columns)) {
    // An accumulator that is not the last of a chain is narrowed beside itself.
    double words = 0, accumulator = !chained || (chained & only(n)) ? 1.5 : 1;
    for (const Product &product : products)
      if (product.n == n)
        words += accumulator * std::max<int64_t>(1, getBytes(product.dot) / 4) +
                 (isa<FloatType>(product.right->type) &&
                  getBytes(product.right) == 1);
    double beside = 0;
    for (Expr expr : exprs) {
      if (((expr->axes | expr->bound) & tiled) != (only(m) | only(n)))
        continue;
      // What the last accumulator meets comes after the loops.
      if (expr->kind == Kind::Load && accumulator > 1)
        beside = std::max(beside, getBytes(expr) / 4.0);
      if (expr->kind == Kind::Choice)
        beside = std::max(beside, 0.5);
    }
    total += (words + beside) * sizes[n];
  }

  // An operand that is not loaded as it is passes through registers.
  double inLoop = 0;
  for (const Product &product : products) {
    double depth = sizes[product.k], width = sizes[product.n];
    inLoop += width;
    if (product.left->kind != Kind::Load && !(chained & only(product.k)))
      inLoop += depth;
    if (product.right->kind != Kind::Load)
      inLoop += depth * width / (2 * groupRows);
  }
  return std::max(total, inLoop);
}

bool MmaTiles::fits() const {
  // Addresses, statistics of rows and temporaries take the rest.
  constexpr double share = 0.85;
  unsigned groups = std::max<int64_t>(2, sizes[m] / groupRows);
  double room = share * splitRegisters(machine, groups).compute *
                threadsPerGroup / groupRows;

  int64_t bytes = 0;
  for (const Product &product : products) {
    bool isWhole =
        getInteger(plan.formulas.extents[product.k]).value_or(INT64_MAX) <=
        sizes[product.k];
    bytes += 2 * sizes[product.k] * sizes[product.n] * getBytes(product.right);
    if (!(chained & only(product.k)))
      bytes += (isWhole ? 1 : 2) * sizes[m] * sizes[product.k] *
               getBytes(product.left);
  }
  return countColumns() <= room && bytes < machine.sharedBytesPerCTA;
}

/// A narrower trip costs less than to cut a row that the launch needs whole.
bool MmaTiles::shrink() {
  for (unsigned axis : listAxes(chained & columns)) {
    if (sizes[axis] > groupRows) {
      sizes[axis] -= machine.tensorMemoryColumns ? 2 * grain : grain;
      return true;
    }
  }
  SmallVector<unsigned> axes = listAxes(columns);
  int64_t &size = sizes[*llvm::max_element(
      axes, [&](unsigned a, unsigned b) { return sizes[a] < sizes[b]; })];
  if (size <= 2 * grain)
    return false;
  size = llvm::bit_floor(uint64_t(size - 1));
  setDepths();
  return true;
}

/// Narrows the columns of a grid that would leave SMs idle.
void MmaTiles::spread() {
  AxisSet reduced = 0;
  for (Expr expr : exprs)
    reduced |= expr->bound;
  unsigned n = products.front().n;
  auto countPoints = [&] {
    double points = 1;
    for (unsigned axis : plan.tiling.order)
      if (!(reduced & only(axis)))
        points *= std::ceil(plan.guessExtent(axis) / sizes[axis]);
    return points;
  };
  if (!chained && !(reduced & only(n)) && getInteger(plan.formulas.extents[n]))
    while (sizes[n] >= 2 * std::clamp(sizes[m], 2 * grain, groupRows) &&
           2 * countPoints() <= machine.multiprocessors.value)
      sizes[n] = llvm::bit_floor(uint64_t(sizes[n] - 1));
}

void MmaTiles::tileOtherReductions() {
  for (Expr expr : exprs) {
    if (!expr->isReduction() || (expr->bound & tiled) ||
        llvm::popcount(expr->axes & tiled) > 1)
      continue;
    if (std::optional<unsigned> axis = pick(expr->bound)) {
      sizes[*axis] = fit(*axis, groupRows);
      tiled |= only(*axis);
    }
  }
  for (Expr expr : exprs)
    if (llvm::popcount(
            (expr->axes | (expr->kind == Kind::Dot ? 0 : expr->bound)) &
            tiled) > 2)
      plan.obstacle =
          "a value beside its matrix products would not fit in registers";
}

void MmaTiles::choose() {
  for (Expr expr : llvm::reverse(exprs))
    if (expr->kind == Kind::Dot && plan.obstacle.empty())
      plan.obstacle = place(expr);
  if (products.empty() || !plan.obstacle.empty())
    return;
  auto isFast = [](const Product &product) {
    return suitsTensorCores(product.dot);
  };
  bool usesTensorCores = llvm::all_of(products, isFast);
  if (!usesTensorCores && !chained && llvm::any_of(products, isFast)) {
    plan.obstacle =
        "only some of its matrix products could use the tensor cores";
    return;
  }

  // A mask that crosses a loop wastes least on square tiles, and a static
  // extent
  // is most often a multiple of them.
  bool hasDiagonal = llvm::any_of(exprs, [&](Expr expr) {
    return expr->is<arith::CmpIOp>() && (expr->axes & only(m)) &&
           (expr->axes & chained);
  });
  // Two narrow tiles can take turns, and hide each other's epilogues.
  bool hasLongEpilogue = llvm::any_of(exprs, [&](Expr expr) {
    return isSpecialFunction(expr) && (expr->axes & only(m)) &&
           (expr->axes & columns);
  });
  int64_t rows = usesTensorCores ? 2 * groupRows
                 : chained       ? groupRows / 2
                                 : groupRows;
  sizes[m] = llvm::bit_ceil(uint64_t(fit(m, rows)));
  for (unsigned n : listAxes(columns)) {
    bool isStatic = getInteger(plan.formulas.extents[n]).has_value();
    int64_t most = usesTensorCores ? widest : groupRows;
    if (chained & only(n))
      most =
          std::min(most, hasDiagonal || isStatic || machine.tensorMemoryColumns
                             ? rows
                             : 3 * groupRows);
    else if (chained)
      most = isStatic && usesTensorCores ? widest : widest / 2;
    else if (hasLongEpilogue)
      most = std::min(most, widest / 2);
    sizes[n] = (chained & only(n)) && plan.guessExtent(n) > most
                   ? most
                   : fit(n, most, chained & only(n) ? grain : groupRows);
  }
  setDepths();

  // A third warpgroup hides more of the work between two products.
  if (llvm::has_single_bit(chained) && usesTensorCores && !hasDiagonal &&
      !machine.tensorMemoryColumns && plan.guessExtent(m) >= 8 * rows) {
    SmallVector<int64_t> saved = sizes;
    int64_t &trip = sizes[llvm::countr_zero(chained)];
    trip = std::min(trip, rows);
    sizes[m] = 3 * groupRows;
    if (!fits())
      sizes = saved;
  }
  while (!fits() && shrink())
    ;

  spread();
  setDepths();
  tileOtherReductions();

  plan.tiling.rows = only(m);
  plan.tiling.isChain = chained != 0;
  plan.tiling.usesTensorCores = usesTensorCores;
  for (const Product &product : products)
    plan.tiling.depths |= only(product.k);
}

void fusion::chooseMmaTiles(Plan &plan, ArrayRef<Expr> exprs,
                            AxisSet sequential) {
  MmaTiles(plan, exprs, sequential).choose();
}
