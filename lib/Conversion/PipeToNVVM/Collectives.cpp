//===- Collectives.cpp - Ops that rearrange elements ----------------------===//

#include "Collectives.h"

#include "Conversions.h"
#include "gpuc/Conversion/Scratch.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

static const Layout &layoutOf(Value tile) {
  return *tile::getLayout(tile.getType());
}

/// What takes a tile's coordinates to those of its window. The last operands
/// are the offsets of the axes where `literals` has none.
static SideValues getWindowOffsets(Collective &c, ArrayRef<int64_t> literals) {
  SideValues values;
  const ValueRange *operand =
      c.operands.end() - llvm::count_if(literals, ShapedType::isDynamic);
  for (int64_t literal : literals) {
    Value &offset = values.offsets.emplace_back();
    if (ShapedType::isDynamic(literal))
      offset = c.b.mul(arith::IndexCastOp::create(c.b, c.b.getI32Type(),
                                                  (operand++)->front()),
                       -1);
  }
  return values;
}

/// Replaces the registers of `tile`, a result of `op`, that lie in a window by
/// those of the operand at `index`.
static void overwriteWindow(Operation *op, Collective &c, size_t index,
                            ArrayRef<int64_t> literals, TileRegisters &tile) {
  SideValues values = getWindowOffsets(c, literals);
  TileRegisters moved = c.moveOperand(index, {}, values);
  MoveSide side(layoutOf(op->getResult(0)));
  SmallVector<unsigned> narrowed;
  ArrayRef<int64_t> sizes = layoutOf(op->getOperand(index)).shape();
  for (auto [axis, literal] : llvm::enumerate(literals)) {
    if (sizes[axis] < side.layout.shape()[axis])
      narrowed.push_back(axis);
    if (ShapedType::isDynamic(literal))
      side.dynamicAxes.push_back(axis);
    else
      side.offsets[axis] = -literal;
  }
  ThreadOrigin origin(c.b, c.role, side, values);
  tile.resize(moved.size());
  for (auto [reg, value] : llvm::enumerate(tile)) {
    Value inside = origin.isInside(side.getOffsets(reg), sizes, narrowed);
    value = value ? choose(c.b, inside, moved[reg], value) : moved[reg];
  }
}

static TileRegisters lower(tile::IotaOp op, Collective &c) {
  ThreadSlots slots(c.b, c.role, layoutOf(op));
  Type type = op.getType().getElementType();
  return llvm::map_to_vector(llvm::seq(slots.size()), [&](int64_t reg) {
    return c.b.fromBits(resizeInteger(c.b, slots.getCoordinate(reg, 0),
                                      tile::getStorageBits(type)),
                        type);
  });
}

static TileRegisters lower(tile::ReshapeOp op, Collective &c) {
  SideValues from;
  if (c.plan.operands.front().from.irregular) {
    ThreadSlots slots(c.b, c.role, layoutOf(op.getSource()));
    for (int64_t reg : llvm::seq(slots.size()))
      from.live.push_back(slots.isLive(reg));
  }
  return c.moveOperand(0, from);
}

static TileRegisters lower(tile::BitcastOp op, Collective &c) {
  Emitter &b = c.b;
  Type type = op.getType().getElementType();
  unsigned from = op.getSource().getType().getElementTypeBitWidth();
  unsigned to = type.getIntOrFloatBitWidth();
  unsigned partBits = std::min(from, to);
  auto constant = [&](Value like, int64_t value) {
    return arith::ConstantIntOp::create(b, like.getType(), value);
  };

  TileRegisters parts;
  for (Value element : c.operands.front()) {
    Value bits = b.toBits(element);
    for (unsigned shift = 0; shift < from; shift += partBits)
      parts.push_back(resizeInteger(
          b, arith::ShRUIOp::create(b, bits, constant(bits, shift)), partBits));
  }
  parts = c.mover.move(c.plan.operands.front(), parts);

  TileRegisters result;
  unsigned stored = tile::getStorageBits(type);
  for (const Value *part = parts.begin(); part != parts.end();) {
    Value bits = resizeInteger(b, *part++, stored);
    for (unsigned shift = partBits; shift < to; shift += partBits)
      bits = arith::OrIOp::create(
          b, bits,
          arith::ShLIOp::create(b, resizeInteger(b, *part++, stored),
                                constant(bits, shift)));
    result.push_back(b.fromBits(bits, type));
  }
  return result;
}

static TileRegisters lower(tile::SliceOp op, Collective &c) {
  return c.moveOperand(0, getWindowOffsets(c, op.getStaticOffsets()));
}

static TileRegisters lower(tensor::ExtractOp op, Collective &c) {
  Coordinates literals(op.getIndices().size(), ShapedType::kDynamic);
  return c.moveOperand(0, getWindowOffsets(c, literals));
}

static TileRegisters lower(tile::InsertOp op, Collective &c) {
  TileRegisters result = c.moveOperand(1);
  overwriteWindow(op, c, 0, op.getStaticOffsets(), result);
  return result;
}

static TileRegisters lower(tile::ConcatenateOp op, Collective &c) {
  TileRegisters result;
  Coordinates start(op.getType().getRank(), 0);
  for (auto [index, source] : llvm::enumerate(op.getSources())) {
    overwriteWindow(op, c, index, start, result);
    start[op.getDim()] += layoutOf(source).shape()[op.getDim()];
  }
  return result;
}

/// An index outside the source is in no box, and so keeps the move's zero.
static TileRegisters lower(tile::TakeOp op, Collective &c) {
  Emitter &b = c.b;
  int64_t extent = layoutOf(op.getSource()).shape()[op.getDim()];
  SideValues to;
  for (Value index : c.moveOperand(1)) {
    if (tile::getStorageBits(index.getType()) == 64)
      index = resizeInteger(
          b, arith::MinUIOp::create(b, b.toBits(index), b.i64(extent)), 32);
    else if (!index.getType().isInteger(32))
      index = arith::ExtSIOp::create(b, b.getI32Type(), index);
    to.registerOffsets.push_back(index);
  }
  return c.moveOperand(0, {}, to);
}

static SmallVector<TileRegisters> lowerCollective(Operation *op,
                                                  Collective &c) {
  using Results = SmallVector<TileRegisters>;
  return llvm::TypeSwitch<Operation *, Results>(op)
      .Case<tensor::ExtractOp, tile::BitcastOp, tile::ConcatenateOp,
            tile::InsertOp, tile::IotaOp, tile::ReshapeOp, tile::SliceOp,
            tile::TakeOp>([&](auto typed) { return Results{lower(typed, c)}; })
      .Case([&](tile::ReduceOp reduce) { return lowerReduce(reduce, c); })
      .Case([&](tile::ScanOp scan) { return lowerScan(scan, c); })
      .Case([&](tile::MmaOp mma) { return Results{lowerProduct(mma, c)}; })
      .Default([&](Operation *) { return Results{c.moveOperand(0)}; });
}

namespace {
struct LowerCollective : ConversionPattern {
  LowerCollective(const TypeConverter &converter, MLIRContext *context,
                  const Kernel &kernel)
      : ConversionPattern(converter, MatchAnyOpTypeTag(), 1, context),
        kernel(kernel) {}

  LogicalResult
  matchAndRewrite(Operation *op, ArrayRef<ValueRange> operands,
                  ConversionPatternRewriter &rewriter) const override {
    std::optional<CollectivePlan> plan = planCollective(op);
    if (!plan || !op->getParentOfType<pipe::RoleOp>())
      return rewriter.notifyMatchFailure(op, "is not a collective of a role");
    if (!kernel.scratch && getScratchBytes(op) > 0)
      return rewriter.notifyMatchFailure(op, "has no scratch memory");
    Emitter b(op->getLoc(), rewriter);
    Collective collective{b, kernel.getRole(op), kernel.scratch, *plan,
                          operands};
    rewriter.replaceOpWithMultiple(op, lowerCollective(op, collective));
    return success();
  }

  const Kernel &kernel;
};
} // namespace

void lowering::populateCollectivePatterns(const TypeConverter &converter,
                                          RewritePatternSet &patterns,
                                          const Kernel &kernel) {
  patterns.add<LowerCollective>(converter, patterns.getContext(), kernel);
}
