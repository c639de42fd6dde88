//===- ChooseOrder.cpp - In which order a grid's points run ---------------===//
//
// Points that run at the same time should load the same tiles, so that these
// come from L2. Where points differ in length, the short ones should come last,
// to fill the gaps.
//
//===----------------------------------------------------------------------===//

#include "ChooseOrder.h"

#include "gpuc/Dialect/Tile/Dependences.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Target/Machine.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace gpuc::tile;
using Mask = Dependences::Mask;

/// Stands for a trip count, which is not known.
static constexpr double typicalTrips = 16;
/// Bands are not worth their arithmetic for less than this share of the bytes.
static constexpr double leastBandShare = 1.0 / 16;

//===----------------------------------------------------------------------===//
// Uneven work
//===----------------------------------------------------------------------===//

namespace {

/// The ways in which a number can change as a coordinate grows, as a set.
enum Trend : uint8_t { Flat, Rising, Falling, Erratic };

Trend operator|(Trend a, Trend b) { return Trend(unsigned{a} | unsigned{b}); }
Trend operator-(Trend trend) {
  return trend == Rising ? Falling : trend == Falling ? Rising : trend;
}

/// It takes numbers to be positive unless they are constants. A wrong guess
/// only costs time.
class Trends {
public:
  Trends(Operation *grid, Value coordinate, Mask bit,
         const Dependences &dependences)
      : bit(bit), dependences(dependences), trends({{coordinate, Rising}}) {
    grid->walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (auto loop = dyn_cast<scf::ForOp>(op))
        trends.insert({loop.getInductionVar(), get(loop.getLowerBound())});
      else if (op->getNumResults() == 1)
        trends.insert({op->getResult(0), derive(op)});
    });
  }

  /// A window that slides keeps its length, but for the ends of the grid.
  Trend getTripCount(scf::ForOp loop) const {
    Trend low = get(loop.getLowerBound()), high = get(loop.getUpperBound());
    Trend span = low == high && low != Erratic ? Flat : high | -low;
    return span | -get(loop.getStep());
  }

private:
  Trend get(Value value) const {
    return dependences.get(value) & bit ? trends.lookup_or(value, Erratic)
                                        : Flat;
  }

  Trend derive(Operation *op) const {
    auto operand = [&](unsigned index) { return get(op->getOperand(index)); };
    auto scaled = [&] {
      if (operand(1) != Flat)
        return operand(0) == Flat && isa<arith::MulIOp>(op) ? operand(1)
                                                            : Erratic;
      return getConstantIntValue(op->getOperand(1)).value_or(1) < 0
                 ? -operand(0)
                 : operand(0);
    };
    return TypeSwitch<Operation *, Trend>(op)
        .Case<arith::ExtSIOp, arith::ExtUIOp, arith::IndexCastOp,
              arith::IndexCastUIOp, arith::TruncIOp>(
            [&](auto) { return operand(0); })
        .Case<arith::AddIOp, arith::MaxSIOp, arith::MaxUIOp, arith::MinSIOp,
              arith::MinUIOp>([&](auto) { return operand(0) | operand(1); })
        .Case([&](arith::SubIOp) { return operand(0) | -operand(1); })
        .Case([&](arith::SelectOp) { return operand(1) | operand(2); })
        .Case<arith::CeilDivSIOp, arith::CeilDivUIOp, arith::DivSIOp,
              arith::DivUIOp, arith::FloorDivSIOp, arith::MulIOp, arith::ShLIOp,
              arith::ShRSIOp, arith::ShRUIOp>([&](auto) { return scaled(); })
        .Default(Erratic);
  }

  Mask bit;
  const Dependences &dependences;
  DenseMap<Value, Trend> trends;
};

} // namespace

/// The loops and branches in `grid` that have an MMA inside.
static SetVector<Operation *> findWork(Operation *grid) {
  SetVector<Operation *> work;
  grid->walk([&](MmaOp mma) {
    Operation *parent = mma->getParentOp();
    while (parent != grid && work.insert(parent))
      parent = parent->getParentOp();
  });
  return work;
}

/// Along `inner`, points that are not a pair follow one another.
static void balance(PointOrder &order, Operation *grid, ValueRange coordinates,
                    unsigned inner, const Dependences &dependences) {
  SetVector<Operation *> work = findWork(grid);
  for (auto [dim, coordinate] : llvm::enumerate(coordinates)) {
    Mask bit = Dependences::getBit(dim);
    Trends trends(grid, coordinate, bit, dependences);
    Trend trips = Flat;
    for (Operation *op : work) {
      if (auto loop = dyn_cast<scf::ForOp>(op))
        trips = trips | trends.getTripCount(loop);
      else
        order.isUneven |= (dependences.getPath(op) & bit) != 0;
    }
    order.isUneven |= trips != Flat;
    if (trips == Rising || trips == Falling) {
      order.kind = trips == Rising ? PointOrder::Kind::LongestLast
                                   : PointOrder::Kind::LongestFirst;
      order.dim = dim;
    } else if (trips == Erratic && order.kind == PointOrder::Kind::Along &&
               dim == inner) {
      order.kind = PointOrder::Kind::Backwards;
      order.dim = dim;
    }
  }
}

//===----------------------------------------------------------------------===//
// Shared loads
//===----------------------------------------------------------------------===//

bool gpuc::tile::pairsMmas(const Machine &machine) {
  return machine.tensorMemoryColumns > 0;
}

/// The dimensions along which neighbours could share their MMAs.
static Mask findPairableDims(Operation *grid, ArrayRef<OpFoldResult> extents,
                             const Dependences &dependences) {
  Mask dims = 0;
  for (auto [dim, extent] : llvm::enumerate(extents))
    if (suitsPairs(getConstantIntValue(extent).value_or(2)))
      dims |= Dependences::getBit(dim);
  grid->walk([&](MmaOp mma) { dims &= ~dependences.get(mma.getB()); });
  for (Operation *op : findWork(grid))
    dims &= ~dependences.getPath(op);
  return dims;
}

/// The last dimension that may have more than `most` points, or else the first.
static unsigned findLastLonger(ArrayRef<OpFoldResult> extents, int64_t most) {
  unsigned dim = extents.size() - 1;
  while (dim > 0 &&
         getConstantIntValue(extents[dim]).value_or(INT64_MAX) <= most)
    --dim;
  return dim;
}

/// The fastest dimension is one of `preferred`, if there are any.
static PointOrder findNeighbours(Operation *grid,
                                 ArrayRef<OpFoldResult> extents, Mask preferred,
                                 const Dependences &dependences) {
  unsigned rank = extents.size();
  SmallVector<std::pair<Mask, double>> loads;
  grid->walk([&](AccessOpInterface access) {
    if (writes(access) || !isTile(access.getAccessType()))
      return;
    auto bytes = static_cast<double>(countBytes(access.getAccessType()));
    for (Operation *op = access->getParentOp(); op != grid;
         op = op->getParentOp())
      bytes *= isa<LoopLikeOpInterface>(op) ? typicalTrips : 1;
    loads.emplace_back(dependences.get(access->getOperands()), bytes);
  });
  // The one of `dims` along which most stays the same, of what `changes`
  // changes.
  auto findBest = [&](Mask dims, Mask changes) {
    std::pair<unsigned, double> best = {findLastLonger(extents, 1), 0};
    for (unsigned dim : llvm::reverse(llvm::seq(rank))) {
      double shared = 0;
      for (auto [mask, bytes] : loads)
        if (!(mask & Dependences::getBit(dim)) && (mask & changes) == changes)
          shared += bytes;
      if (shared > best.second && (dims & Dependences::getBit(dim)) &&
          !isOneInteger(extents[dim]))
        best = {dim, shared};
    }
    return best;
  };

  unsigned dim = findBest(preferred ? preferred : ~Mask{0}, 0).first;
  auto [across, acrossBytes] = findBest(~Mask{0}, Dependences::getBit(dim));
  double alongBytes = 0;
  for (auto [mask, bytes] : loads)
    if (!(mask & Dependences::getBit(dim)) &&
        (mask & Dependences::getBit(across)))
      alongBytes += bytes;
  if (alongBytes == 0 || acrossBytes < leastBandShare * alongBytes)
    return {PointOrder::Kind::Along, dim};
  // Points in flight that cover h by w load h * across + w * along.
  double height = std::sqrt(kPointsInFlight * alongBytes / acrossBytes);
  return {PointOrder::Kind::Banded, dim, across,
          int64_t{1} << std::max(std::lround(std::log2(height)), 1L)};
}

PointOrder gpuc::tile::chooseOrder(Operation *grid, ValueRange coordinates,
                                   ArrayRef<OpFoldResult> extents,
                                   const Machine &machine) {
  Dependences dependences(grid, coordinates);
  Mask pairable =
      pairsMmas(machine) ? findPairableDims(grid, extents, dependences) : 0;
  PointOrder order = findNeighbours(grid, extents, pairable, dependences);
  unsigned fastest = order.dim;
  bool isOnePair = (pairable & Dependences::getBit(fastest)) &&
                   isConstantIntValue(extents[fastest], 2);
  balance(order, grid, coordinates,
          isOnePair ? findLastLonger(extents, 2) : fastest, dependences);
  if (order.kind == PointOrder::Kind::Along ||
      order.kind == PointOrder::Kind::Banded ||
      (pairable & Dependences::getBit(fastest) && fastest != order.dim))
    order.paired = fastest;
  return order;
}
