//===- Arrays.cpp - Memrefs in a kernel -----------------------------------===//

#include "Arrays.h"

#include "InlinePtx.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

Array::Array(Emitter &b, MemRefType type, ValueRange parts)
    : b(b), type(type), parts(parts) {}

Value Array::contains(unsigned dim, Value index) const {
  return arith::CmpIOp::create(b, arith::CmpIPredicate::ult, index,
                               getExtent(dim));
}

Array::Interval Array::clip(unsigned dim, Value start, int64_t size) const {
  Value extent = getExtent(dim);
  auto clamp = [&](Value value, int64_t low, Value high) -> Value {
    return arith::MinSIOp::create(
        b, arith::MaxSIOp::create(b, value, b.index(low)), high);
  };
  auto count = [&](Value end) -> Value {
    return arith::IndexCastOp::create(
        b, b.getI32Type(),
        clamp(arith::SubIOp::create(b, end, start), 0, b.index(size)));
  };
  // A start that is far outside would overflow.
  start = clamp(start, -size, extent);
  Value first = count(b.index(0));
  return {first, arith::SubIOp::create(b, count(extent), first)};
}

Value Array::getDistance(unsigned dim, Value index) const {
  Value bytes = b.index(tile::getStorageBits(type.getElementType()) / 8);
  return arith::MulIOp::create(b, index,
                               arith::MulIOp::create(b, getStride(dim), bytes));
}

/// The registers in which an instruction takes `elements`.
static SmallVector<Value> toWords(Emitter &b, ValueRange elements) {
  Value vector = b.packStored(elements);
  unsigned bits =
      elements.size() * tile::getStorageBits(elements.front().getType());
  if (bits > 32)
    return b.unpack(LLVM::BitcastOp::create(
        b, VectorType::get(bits / 32, b.getI32Type()), vector));
  Value word = LLVM::BitcastOp::create(b, b.getIntegerType(bits), vector);
  return {bits == 8 ? arith::ExtUIOp::create(b, b.getI16Type(), word) : word};
}

SmallVector<Value> lowering::loadGlobal(Emitter &b, Value address, Value guard,
                                        ValueRange padding, bool isInvariant) {
  Type element = padding.front().getType();
  unsigned bytes = padding.size() * tile::getStorageBits(element) / 8;
  Value words = b.pack(emitGuardedLoad(
      b, b.toBits(address), guard, toWords(b, padding), bytes, isInvariant));
  if (bytes == 1)
    words = arith::TruncIOp::create(b, b.getI8Type(), b.unpack(words).front());
  return b.unpackStored(
      LLVM::BitcastOp::create(
          b, b.getStoredVectorType(element, std::ssize(padding)), words),
      element);
}

void lowering::storeGlobal(Emitter &b, Value address, Value guard,
                           ValueRange elements, bool mayCollide) {
  emitGuardedStore(b, b.toBits(address), guard, toWords(b, elements),
                   elements.size() *
                       tile::getStorageBits(elements.front().getType()) / 8,
                   mayCollide);
}

Value lowering::getPadding(Emitter &b, ValueRange padding, Type element) {
  if (!padding.empty())
    return padding.front();
  return b.fromBits(
      arith::ConstantIntOp::create(b, 0, tile::getStorageBits(element)),
      element);
}

namespace {

struct LowerArray : OpConversionPattern<pipe::ArrayOp> {
  using OpConversionPattern::OpConversionPattern;

  LogicalResult
  matchAndRewrite(pipe::ArrayOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    rewriter.replaceOpWithMultiple(op, {adaptor.getOperands()});
    return success();
  }
};

struct LowerCast : OpConversionPattern<memref::CastOp> {
  using OpConversionPattern::OpConversionPattern;

  LogicalResult
  matchAndRewrite(memref::CastOp op, OneToNOpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    rewriter.replaceOpWithMultiple(op, {adaptor.getSource()});
    return success();
  }
};

struct LowerDim : OpConversionPattern<memref::DimOp> {
  using OpConversionPattern::OpConversionPattern;

  LogicalResult
  matchAndRewrite(memref::DimOp op, OneToNOpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    auto type = dyn_cast<MemRefType>(op.getSource().getType());
    int64_t dim = op.getConstantIndex().value_or(-1);
    if (!type || dim < 0 || dim >= type.getRank())
      return failure();
    Emitter b(op.getLoc(), rewriter);
    rewriter.replaceOp(op, Array(b, type, adaptor.getSource()).getExtent(dim));
    return success();
  }
};

struct LowerSubView : OpConversionPattern<memref::SubViewOp> {
  using OpConversionPattern::OpConversionPattern;

  LogicalResult
  matchAndRewrite(memref::SubViewOp op, OneToNOpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter b(op.getLoc(), rewriter);
    auto materialize = [&](OpFoldResult number) {
      auto value = dyn_cast<Value>(number);
      return value ? rewriter.getRemappedValue(value)
                   : b.index(*getConstantIntValue(number));
    };
    Array parent(b, op.getSourceType(), adaptor.getSource());
    llvm::SmallBitVector dropped = op.getDroppedDims();
    SmallVector<Value> parts = {parent.getAddress()}, strides;
    for (auto [dim, offset, size, step] : llvm::enumerate(
             op.getMixedOffsets(), op.getMixedSizes(), op.getMixedStrides())) {
      parts.front() =
          b.add(parts.front(), parent.getDistance(dim, materialize(offset)));
      if (dropped[dim])
        continue;
      parts.push_back(materialize(size));
      strides.push_back(
          arith::MulIOp::create(b, parent.getStride(dim), materialize(step)));
    }
    parts.append(strides);
    rewriter.replaceOpWithMultiple(op, {parts});
    return success();
  }
};

} // namespace

void lowering::populateArrayPatterns(const TypeConverter &converter,
                                     RewritePatternSet &patterns) {
  patterns.add<LowerArray, LowerCast, LowerDim, LowerSubView>(
      converter, patterns.getContext());
}
