//===- MaskedLoads.cpp - Masks that are bounds ----------------------------===//

#include "MaskedLoads.h"

#include "gpuc/Dialect/Tile/LaunchAnalysis.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Pieces.h"
#include "gpuc/Dialect/Tile/Rewrites.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <optional>

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;
using Predicate = arith::CmpIPredicate;

//===----------------------------------------------------------------------===//
// Masks
//===----------------------------------------------------------------------===//

namespace {
/// An integer tile that counts up from `first` along `axis`, without wrapping,
/// or else is `first` throughout.
struct Ramp {
  Value first;
  std::optional<unsigned> axis;
};

/// A mask that holds for the first `count` places along `axis`.
struct Prefix {
  Value count;
  unsigned axis = 0;
};
} // namespace

/// The axis of the result of `op` that `axis` of its source becomes, if `op`
/// only repeats or rearranges, and keeps that axis whole.
static std::optional<unsigned> followAxis(Operation *op, unsigned axis) {
  ArrayRef<int64_t> from = getShape(op->getOperand(0).getType()),
                    to = getShape(op->getResult(0).getType());
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return llvm::find(transpose.getPermutation(), axis) -
           transpose.getPermutation().begin();
  if (auto broadcast = dyn_cast<BroadcastOp>(op)) {
    for (int64_t dim : broadcast.getDims())
      axis += std::cmp_less_equal(dim, axis);
    return axis;
  }
  for (unsigned other : llvm::seq<unsigned>(to.size()))
    if (to[other] == from[axis] && llvm::product_of(to.take_front(other)) ==
                                       llvm::product_of(from.take_front(axis)))
      return other;
  return std::nullopt;
}

static bool isRearrangement(Operation *op) {
  return isa_and_present<BroadcastOp, ReshapeOp, TransposeOp>(op);
}

/// Emits the first element as an index. `depth` bounds the work.
static std::optional<Ramp> matchRamp(ImplicitLocOpBuilder &b, Value tile,
                                     unsigned depth = 8) {
  Operation *op = tile.getDefiningOp();
  auto widen = [&](Value scalar) {
    return scalar.getType().isIndex()
               ? scalar
               : arith::IndexCastOp::create(b, b.getIndexType(), scalar);
  };
  if (APInt known; matchPattern(tile, m_ConstantInt(&known)))
    return Ramp{arith::ConstantIndexOp::create(b, known.getSExtValue())};
  if (!isTile(tile.getType()))
    return Ramp{widen(tile)};
  if (!op || depth == 0)
    return std::nullopt;
  unsigned bits = getBitWidth(tile.getType());
  if (auto iota = dyn_cast<IotaOp>(op);
      iota && llvm::isIntN(bits, iota.getType().getNumElements()))
    return Ramp{arith::ConstantIndexOp::create(b, 0), 0};
  if (isa<tensor::SplatOp>(op) ||
      (isa<arith::ExtSIOp, arith::IndexCastOp>(op) &&
       getBitWidth(op->getOperand(0).getType()) <= bits))
    return matchRamp(b, op->getOperand(0), depth - 1);
  if (isRearrangement(op)) {
    std::optional<Ramp> ramp = matchRamp(b, op->getOperand(0), depth - 1);
    if (ramp && ramp->axis) {
      ramp->axis = followAxis(op, *ramp->axis);
      if (!ramp->axis)
        return std::nullopt;
    }
    return ramp;
  }
  auto sum = dyn_cast<arith::AddIOp>(op);
  if (!sum || !sum.hasNoSignedWrap())
    return std::nullopt;
  std::optional<Ramp> x = matchRamp(b, sum.getLhs(), depth - 1),
                      y = matchRamp(b, sum.getRhs(), depth - 1);
  if (!x || !y || (x->axis && y->axis))
    return std::nullopt;
  return Ramp{b.createOrFold<arith::AddIOp>(x->first, y->first),
              x->axis ? x->axis : y->axis};
}

static std::optional<Prefix> matchPrefix(ImplicitLocOpBuilder &b, Value mask) {
  Operation *op = mask.getDefiningOp();
  if (isRearrangement(op)) {
    std::optional<Prefix> prefix = matchPrefix(b, op->getOperand(0));
    std::optional<unsigned> axis =
        prefix ? followAxis(op, prefix->axis) : std::nullopt;
    return axis ? std::optional(Prefix{prefix->count, *axis}) : std::nullopt;
  }
  auto compare = dyn_cast_if_present<arith::CmpIOp>(op);
  if (!compare || !llvm::is_contained({Predicate::slt, Predicate::sgt},
                                      compare.getPredicate()))
    return std::nullopt;
  bool isLess = compare.getPredicate() == Predicate::slt;
  std::optional<Ramp> place = matchRamp(b, op->getOperand(!isLess)),
                      end = matchRamp(b, op->getOperand(isLess));
  if (!place || !end || !place->axis || end->axis)
    return std::nullopt;
  // The difference may not fit as a signed number.
  Value count = arith::MinUIOp::create(
      b,
      arith::SubIOp::create(
          b, arith::MaxSIOp::create(b, end->first, place->first), place->first),
      arith::ConstantIndexOp::create(b,
                                     getShape(mask.getType())[*place->axis]));
  return Prefix{count, *place->axis};
}

//===----------------------------------------------------------------------===//
// Loads
//===----------------------------------------------------------------------===//

static bool isZero(Value value) {
  return !value || matchPattern(value, m_Zero()) ||
         matchPattern(value, m_PosZeroFloat());
}

/// `load` again, from a view that ends with `prefix`.
static Value clipLoad(ImplicitLocOpBuilder &b, LoadOp load, Prefix prefix) {
  Value memref = load.getMemref();
  SmallVector<OpFoldResult> sizes =
      memref::getMixedSizes(b, b.getLoc(), memref);
  size_t dim = sizes.size() - getShape(load.getType()).size() + prefix.axis;
  Value extent = b.createOrFold<memref::DimOp>(memref, dim),
        zero = arith::ConstantIndexOp::create(b, 0);
  Value end = arith::AddIOp::create(
      b, arith::MinSIOp::create(b, load.getIndices()[dim], extent),
      arith::MaxSIOp::create(b, prefix.count, zero));
  sizes[dim] = b.createOrFold<arith::MaxSIOp>(
      arith::MinSIOp::create(b, end, extent), zero);
  Value view = memref::SubViewOp::create(
      b, memref, SmallVector<OpFoldResult>(sizes.size(), b.getIndexAttr(0)),
      sizes, SmallVector<OpFoldResult>(sizes.size(), b.getIndexAttr(1)));
  auto clipped = cast<LoadOp>(b.clone(*load));
  clipped.getMemrefMutable().set(view);
  return clipped;
}

namespace {
class Clipping {
public:
  explicit Clipping(LaunchOp launch) : analysis(launch) {}

  /// What can stand for the result of a select or a gather, or null.
  Value replace(Operation *op) const;

private:
  /// `tile` with zeros beyond `prefix`, or null if loads cannot give that.
  Value clip(ImplicitLocOpBuilder &b, Value tile, Prefix prefix) const;

  LaunchAnalysis analysis;
};
} // namespace

Value Clipping::clip(ImplicitLocOpBuilder &b, Value tile, Prefix prefix) const {
  Operation *op = tile.getDefiningOp();
  // The engine ends a row only on a multiple of 16 bytes.
  if (auto load = dyn_cast_if_present<LoadOp>(op))
    return analysis.isInvariant(load) && isZero(load.getPadding()) &&
                   getContiguousAxis(load) != prefix.axis
               ? clipLoad(b, load, prefix)
               : Value();
  if (!isa_and_present<ConcatenateOp, ReshapeOp, TransposeOp>(op))
    return {};
  SmallVector<Value> sources;
  for (OpOperand &source : op->getOpOperands()) {
    Prefix own = prefix;
    if (isa<ConcatenateOp>(op)) {
      own.count = b.createOrFold<arith::SubIOp>(
          own.count,
          arith::ConstantIndexOp::create(b, getPieceOrigin(source)[own.axis]));
    } else {
      size_t rank = getShape(source.get().getType()).size();
      for (own.axis = 0; own.axis < rank; ++own.axis)
        if (followAxis(op, own.axis) == prefix.axis)
          break;
      if (own.axis == rank)
        return {};
    }
    if (!sources.emplace_back(clip(b, source.get(), own)))
      return {};
  }
  Operation *copy = b.clone(*op);
  copy->setOperands(sources);
  return copy->getResult(0);
}

Value Clipping::replace(Operation *op) const {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  if (auto select = dyn_cast<arith::SelectOp>(op)) {
    std::optional<Prefix> prefix = isZero(select.getFalseValue())
                                       ? matchPrefix(b, select.getCondition())
                                       : std::nullopt;
    return prefix ? clip(b, select.getTrueValue(), *prefix) : Value();
  }

  // A gather of consecutive rows is a load.
  auto gather = cast<GatherOp>(op);
  size_t rows = gather.getIndices().size() - getShape(gather.getType()).size();
  if (!gather.getMask() ||
      cast<AccessOpInterface>(op).getIndexShape().size() != 1)
    return {};
  SmallVector<Value> starts;
  for (auto [dim, index] : llvm::enumerate(gather.getIndices())) {
    std::optional<Ramp> ramp = matchRamp(b, index);
    if (!ramp || ramp->axis.has_value() != (dim == rows))
      return {};
    starts.push_back(ramp->first);
  }
  std::optional<Prefix> prefix = matchPrefix(b, gather.getMask());
  if (!prefix)
    return {};
  auto load = LoadOp::create(b, gather.getType(), gather.getMemref(), starts,
                             gather.getPadding());
  load->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  return clip(b, load, *prefix);
}

/// Whether all that becomes of `tile` is operands for the tensor cores.
static bool onlyFeedsMmas(Value tile) {
  return !tile.use_empty() && llvm::all_of(tile.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    if (auto mma = dyn_cast<MmaOp>(user))
      return suitsTensorCores(mma) && &use != &mma.getAccMutable();
    return isa<ConcatenateOp, ReshapeOp, SliceOp, TransposeOp>(user) &&
           onlyFeedsMmas(user->getResult(0));
  });
}

void tile::clipMaskedLoads(LaunchOp launch) {
  SmallVector<Operation *> masked;
  launch.walk([&](Operation *op) {
    if (isa<arith::SelectOp, GatherOp>(op) && onlyFeedsMmas(op->getResult(0)))
      masked.push_back(op);
  });
  if (masked.empty())
    return;
  Clipping clipping(launch);
  for (Operation *op : masked) {
    if (Value clipped = clipping.replace(op)) {
      recordRewrite(op, "the mask is a bound of the load");
      op->getResult(0).replaceAllUsesWith(clipped);
    }
  }
  launch.getRegion().walk<WalkOrder::PostOrder, ReverseIterator>(
      [](Operation *op) {
        if (isOpTriviallyDead(op))
          op->erase();
      });
}
