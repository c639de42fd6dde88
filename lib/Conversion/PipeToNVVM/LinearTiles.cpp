//===- LinearTiles.cpp - Sums and masks from coordinates ------------------===//
//
// A tile that is a linear function of its coordinates is, in each thread, one
// number plus a constant for each register. Computed element by element, LLVM
// would keep a coordinate for each register across loops. Here a comparison of
// two such tiles becomes one of those constants with a single 32-bit value.
//
//===----------------------------------------------------------------------===//

#include "LinearTiles.h"

#include "InlinePtx.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

/// With these limits, what a register adds to a tile fits in 30 bits.
static constexpr int64_t maxComparedFactor = 64;
static constexpr unsigned maxOps = 32;

static unsigned getWidth(Value value) {
  return ConstantIntRanges::getStorageBitwidth(value.getType());
}

namespace {
/// A tile of integers as a sum of multiples of coordinates and of scalars.
class LinearTile {
public:
  static std::optional<LinearTile> match(Value tile, int64_t maxFactor);

  /// The element of the thread's first register, as an integer of `width` bits.
  Value emitFirst(Emitter &b, ConversionPatternRewriter &rewriter,
                  const ThreadSlots &slots, unsigned width) const;
  /// All its elements.
  Scalars emit(Emitter &b, ConversionPatternRewriter &rewriter,
               const ThreadSlots &slots, unsigned width) const;
  /// What `reg` adds to the first.
  int64_t getOffset(const ThreadSlots &slots, int64_t reg) const {
    return linearize(slots.getOffsets(reg), slopes);
  }
  /// Whether the elements are the sum itself, and not just its low bits.
  bool isExact() const { return !mayWrap; }
  /// Those along which it varies.
  int64_t countAxes() const {
    return std::ssize(slopes) - llvm::count(slopes, 0);
  }
  bool isUniform() const { return countAxes() == 0; }

private:
  /// Adds `factor` times `tile`, whose axes are these `axes` of the whole. A
  /// tile that is extended afterwards must not wrap.
  bool add(Value tile, ArrayRef<int64_t> axes, int64_t factor, bool isExtended);

  SmallVector<int64_t> slopes;
  SmallVector<std::pair<Value, int64_t>> scalars;
  /// Wraps, as the sum does.
  uint64_t constant = 0;
  bool mayWrap = false;
  unsigned ops = 0;
  int64_t maxFactor = 0;
};
} // namespace

std::optional<LinearTile> LinearTile::match(Value tile, int64_t maxFactor) {
  LinearTile result;
  result.maxFactor = maxFactor;
  result.slopes.resize(tile::getShape(tile.getType()).size());
  auto axes = llvm::to_vector(llvm::seq(std::ssize(result.slopes)));
  return result.add(tile, axes, 1, /*isExtended=*/false) ? std::optional(result)
                                                         : std::nullopt;
}

bool LinearTile::add(Value tile, ArrayRef<int64_t> axes, int64_t factor,
                     bool isExtended) {
  Operation *op = tile.getDefiningOp();
  if (!op || ++ops > maxOps || std::abs(factor) > maxFactor)
    return false;
  auto addOperand = [&](unsigned index, int64_t times) {
    return add(op->getOperand(index), axes, factor * times, isExtended);
  };
  auto allowWrapping = [&](bool wraps) {
    mayWrap |= wraps;
    return !(wraps && isExtended);
  };

  APInt known;
  if (matchPattern(tile, m_ConstantInt(&known))) {
    constant += static_cast<uint64_t>(known.getSExtValue()) * factor;
    return true;
  }
  if (auto splat = dyn_cast<tensor::SplatOp>(op)) {
    scalars.emplace_back(splat.getInput(), factor);
    return true;
  }
  if (auto iota = dyn_cast<tile::IotaOp>(op)) {
    slopes[axes.front()] += factor;
    return allowWrapping(
        !llvm::isIntN(getWidth(tile), iota.getType().getNumElements() - 1));
  }
  if (auto broadcast = dyn_cast<tile::BroadcastOp>(op)) {
    SmallVector<int64_t> kept;
    for (int64_t dim : llvm::seq(std::ssize(axes)))
      if (!llvm::is_contained(broadcast.getDims(), dim))
        kept.push_back(axes[dim]);
    return add(broadcast.getSource(), kept, factor, isExtended);
  }
  if (isa<arith::ExtSIOp, arith::TruncIOp, arith::IndexCastOp>(op)) {
    unsigned from = getWidth(op->getOperand(0)), to = getWidth(tile);
    return allowWrapping(from > to) &&
           add(op->getOperand(0), axes, factor, isExtended || from < to);
  }
  if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op) ||
      !allowWrapping(!cast<arith::ArithIntegerOverflowFlagsInterface>(op)
                          .hasNoSignedWrap()))
    return false;
  if (!isa<arith::MulIOp>(op))
    return addOperand(0, 1) && addOperand(1, isa<arith::AddIOp>(op) ? 1 : -1);
  // Canonical form puts a constant operand last.
  return matchPattern(op->getOperand(1), m_ConstantInt(&known)) &&
         known.isSignedIntN(32) && addOperand(0, known.getSExtValue());
}

static Value getInteger(Emitter &b, unsigned width, uint64_t value) {
  return arith::ConstantIntOp::create(b, b.getIntegerType(width),
                                      APInt(64, value).trunc(width));
}

Value LinearTile::emitFirst(Emitter &b, ConversionPatternRewriter &rewriter,
                            const ThreadSlots &slots, unsigned width) const {
  Value sum = getInteger(b, width, constant);
  auto addTerm = [&](Value term, int64_t factor) {
    if (term.getType().isIndex())
      term = b.toBits(term);
    term = resizeInteger(b, term, width, /*isSigned=*/true);
    sum = b.add(sum,
                arith::MulIOp::create(b, term, getInteger(b, width, factor)));
  };
  for (auto [scalar, factor] : scalars)
    addTerm(rewriter.getRemappedValue(scalar), factor);
  for (auto [origin, slope] : llvm::zip_equal(slots.getOrigin(), slopes))
    addTerm(origin, slope);
  return sum;
}

Scalars LinearTile::emit(Emitter &b, ConversionPatternRewriter &rewriter,
                         const ThreadSlots &slots, unsigned width) const {
  Value first = emitFirst(b, rewriter, slots, width);
  return llvm::map_to_vector(llvm::seq(slots.size()), [&](int64_t reg) {
    return b.add(first, getInteger(b, width, getOffset(slots, reg)));
  });
}

/// `lhs - rhs` in 32 bits, saturating.
static Value getDistance(Emitter &b, Value lhs, Value rhs) {
  Value distance = LLVM::SSubSat::create(b, lhs, rhs);
  if (distance.getType().isInteger(32))
    return distance;
  distance = arith::MaxSIOp::create(b, distance, b.i64(INT32_MIN));
  distance = arith::MinSIOp::create(b, distance, b.i64(INT32_MAX));
  distance = arith::TruncIOp::create(b, b.getI32Type(), distance);
  // LLVM would see through the clamp, and make each comparison in 64 bits.
  return emitPureText(b, "mov.b32 $0, $1;", distance.getType(), distance)
      .front();
}

static Scalars compareCoordinates(arith::CmpIOp op,
                                  ArrayRef<ValueRange> operands,
                                  ConversionPatternRewriter &rewriter,
                                  const Kernel &kernel) {
  const Layout *layout = tile::getLayout(op.getType());
  unsigned width = getWidth(op.getLhs());
  std::optional<LinearTile> lhs = LinearTile::match(op.getLhs(),
                                                    maxComparedFactor),
                            rhs = LinearTile::match(op.getRhs(),
                                                    maxComparedFactor);
  if ((!lhs || lhs->isUniform()) && (!rhs || rhs->isUniform()))
    return {};

  Emitter b(op.getLoc(), rewriter);
  ThreadSlots slots(b, kernel.getRole(op), *layout);
  auto first = [&](const LinearTile &side) {
    return side.emitFirst(b, rewriter, slots, width);
  };
  auto emitSide = [&](const std::optional<LinearTile> &side,
                      ValueRange elements) -> Scalars {
    if (side)
      return side->emit(b, rewriter, slots, width);
    return llvm::map_to_vector(elements, [&](Value x) { return b.toBits(x); });
  };

  using enum arith::CmpIPredicate;
  Scalars left, right;
  if (lhs && rhs && lhs->isExact() && rhs->isExact() &&
      !llvm::is_contained({ult, ule, ugt, uge}, op.getPredicate())) {
    for (int64_t reg : llvm::seq(slots.size()))
      left.push_back(
          b.i32(lhs->getOffset(slots, reg) - rhs->getOffset(slots, reg)));
    Value subtrahend = first(*lhs);
    right.assign(slots.size(), getDistance(b, first(*rhs), subtrahend));
  } else if (!(lhs && rhs) && llvm::is_contained({eq, ne}, op.getPredicate())) {
    // Equality survives wrapping, so the data can take the thread's number.
    const LinearTile &side = lhs ? *lhs : *rhs;
    Value start = first(side);
    for (auto [reg, element] : llvm::enumerate(operands[lhs ? 1 : 0])) {
      left.push_back(arith::SubIOp::create(b, b.toBits(element), start));
      right.push_back(getInteger(b, width, side.getOffset(slots, reg)));
    }
  } else {
    left = emitSide(lhs, operands[0]);
    right = emitSide(rhs, operands[1]);
  }
  Scalars results;
  for (auto [x, y] : llvm::zip_equal(left, right))
    results.push_back(arith::CmpIOp::create(b, op.getPredicate(), x, y));
  return results;
}

/// A sum of rows and columns, as a counter for random numbers is.
static Scalars addCoordinates(Operation *op,
                              ConversionPatternRewriter &rewriter,
                              const Kernel &kernel) {
  Value sum = op->getResult(0);
  std::optional<LinearTile> linear = LinearTile::match(sum, INT32_MAX);
  if (!linear || linear->countAxes() < 2)
    return {};
  Emitter b(op->getLoc(), rewriter);
  ThreadSlots slots(b, kernel.getRole(op), *tile::getLayout(sum.getType()));
  Scalars elements = linear->emit(b, rewriter, slots, getWidth(sum));
  for (Value &element : elements)
    element = b.fromBits(element, getElementTypeOrSelf(sum));
  return elements;
}

Scalars lowering::lowerLinear(Operation *op, ArrayRef<ValueRange> operands,
                              ConversionPatternRewriter &rewriter,
                              const Kernel &kernel) {
  if (!isa<arith::AddIOp, arith::SubIOp, arith::CmpIOp>(op) ||
      getWidth(op->getOperand(0)) < 32 || !op->getParentOfType<pipe::RoleOp>())
    return {};
  if (auto comparison = dyn_cast<arith::CmpIOp>(op))
    return compareCoordinates(comparison, operands, rewriter, kernel);
  return addCoordinates(op, rewriter, kernel);
}
