//===- Tiles.cpp - Ops on registers alone ---------------------------------===//

#include "Exponentials.h"
#include "Functions.h"
#include "InlinePtx.h"
#include "LinearTiles.h"
#include "Scalars.h"
#include "TensorMemory.h"
#include "gpuc/Dialect/Tile/Rewrites.h"
#include "gpuc/Target/Machine.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

static int64_t countScalars(Type tile) {
  return tile::getLayout(tile)->size(Input::Register);
}

static Value getScalar(OpBuilder &b, arith::ConstantOp op, ValueRange) {
  auto splat = dyn_cast<SplatElementsAttr>(op.getValue());
  return splat ? arith::ConstantOp::create(b, op.getLoc(),
                                           splat.getSplatValue<TypedAttr>())
               : Value();
}

static Value getScalar(OpBuilder &, tensor::SplatOp, ValueRange operands) {
  return operands.front();
}

static Value getScalar(OpBuilder &b, ub::PoisonOp op, ValueRange) {
  return ub::PoisonOp::create(b, op.getLoc(),
                              getElementTypeOrSelf(op.getType()));
}

namespace {

template <typename Op>
struct LowerSplat : OpConversionPattern<Op> {
  using OpConversionPattern<Op>::OpConversionPattern;

  LogicalResult
  matchAndRewrite(Op op, typename Op::Adaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    SmallVector<Type> types;
    if (failed(this->getTypeConverter()->convertType(op.getType(), types)))
      return failure();
    // Control flow can carry a poisoned slot, too.
    Value scalar =
        tile::isTile(op.getType())
            ? getScalar(rewriter, op, adaptor.getOperands())
            : ub::PoisonOp::create(rewriter, op.getLoc(), types.front());
    if (!scalar)
      return failure();
    rewriter.replaceOpWithMultiple(op,
                                   {SmallVector<Value>(types.size(), scalar)});
    return success();
  }
};

struct LowerPick : OpConversionPattern<pipe::PickOp> {
  using OpConversionPattern::OpConversionPattern;

  LogicalResult
  matchAndRewrite(pipe::PickOp op, OneToNOpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    SmallVector<Value> picked;
    for (int32_t index : op.getRegisters())
      picked.push_back(adaptor.getSource()[index]);
    rewriter.replaceOpWithMultiple(op, {picked});
    return success();
  }
};

/// Each thread reads its elements from a table.
struct LowerConstant : KernelPattern<arith::ConstantOp> {
  using KernelPattern::KernelPattern;

  void initialize() { setHasBoundedRewriteRecursion(); }

  /// Canonicalisation lifts constants out of the roles that know the threads.
  static LogicalResult sink(arith::ConstantOp op,
                            ConversionPatternRewriter &rewriter) {
    for (OpOperand &use : llvm::make_early_inc_range(op->getUses())) {
      if (!use.getOwner()->getParentOfType<pipe::RoleOp>())
        return op.emitOpError("must be used in a role");
      rewriter.setInsertionPoint(use.getOwner());
      Value copy = rewriter.clone(*op)->getResult(0);
      rewriter.modifyOpInPlace(use.getOwner(), [&] { use.set(copy); });
    }
    rewriter.eraseOp(op);
    return success();
  }

  LogicalResult
  matchAndRewrite(arith::ConstantOp op, OpAdaptor,
                  ConversionPatternRewriter &rewriter) const override {
    if (!tile::isInRegisters(op.getType()) ||
        isa<SplatElementsAttr>(op.getValue()))
      return failure();
    if (!op->getParentOfType<pipe::RoleOp>())
      return sink(op, rewriter);
    auto elements = cast<ElementsAttr>(op.getValue());
    Emitter b(op.getLoc(), rewriter);
    unsigned width = tile::getStorageBits(op.getType());
    Type stored = b.getIntegerType(width);
    auto values = elements.tryGetValues<Attribute>();
    if (!values)
      return op.emitOpError("must list its elements, as 'dense<...>' does");
    auto bits = llvm::map_to_vector(*values, [&](Attribute element) {
      if (auto integer = dyn_cast<IntegerAttr>(element))
        return integer.getValue().zext(width);
      APFloat real = cast<FloatAttr>(element).getValue();
      return elements.getElementType().isTF32()
                 ? APInt::floatToBits(real.convertToFloat())
                 : real.bitcastToAPInt().zext(width);
    });
    Value table = defineConstant(
        b, LLVM::LLVMArrayType::get(stored, bits.size()),
        DenseElementsAttr::get(RankedTensorType::get(std::ssize(bits), stored),
                               bits),
        width / 8);

    ThreadSlots slots(b, kernel.getRole(op), *tile::getLayout(op.getType()));
    Scalars results;
    for (int64_t reg : llvm::seq(slots.size())) {
      Value index = b.i32(0);
      for (auto [axis, extent] : llvm::enumerate(tile::getShape(op.getType())))
        index = b.add(b.mul(index, extent), slots.getCoordinate(reg, axis));
      index = arith::SelectOp::create(b, slots.isLive(reg), index, b.i32(0));
      results.push_back(
          b.fromBits(LLVM::LoadOp::create(
                         b, stored, b.advance(table, b.mul(index, width / 8))),
                     elements.getElementType()));
    }
    rewriter.replaceOpWithMultiple(op, {results});
    return success();
  }
};

} // namespace

//===----------------------------------------------------------------------===//
// Elementwise ops
//===----------------------------------------------------------------------===//

/// Whether the hardware does `op` on two floats at once.
static bool worksOnPairs(Operation *op, const Machine &machine) {
  Type element = getElementTypeOrSelf(op->getResult(0));
  if (element.isF32())
    return machine.packedF32 &&
           isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, math::FmaOp>(op);
  return isa<Float16Type, BFloat16Type>(element) &&
         isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::NegFOp,
             arith::MinimumFOp, arith::MaximumFOp, arith::MinNumFOp,
             arith::MaxNumFOp, arith::SelectOp, math::AbsFOp, math::FmaOp>(op);
}

/// Repeats `op` for each of `count` registers, or for each pair of them.
static SmallVector<Scalars> repeat(Emitter &b, Operation *op,
                                   ArrayRef<ValueRange> operands, int64_t count,
                                   const Machine &machine) {
  SmallVector<Scalars> results(op->getNumResults());
  for (int64_t index = 0, width = 0; index < count; index += width) {
    width = worksOnPairs(op, machine) && index + 1 < count ? 2 : 1;
    OperationState state(op->getLoc(), op->getName());
    state.addAttributes(op->getAttrs());
    for (auto [type, scalars] : llvm::zip(op->getOperandTypes(), operands)) {
      ValueRange part =
          tile::isTile(type) ? scalars.slice(index, width) : scalars;
      state.addOperands(part.size() == 1 ? part.front() : b.pack(part));
    }
    for (Type type : op->getResultTypes()) {
      Type element = getElementTypeOrSelf(type);
      state.addTypes(width == 1 ? element : VectorType::get(2, element));
    }
    for (auto [scalars, result] :
         llvm::zip(results, b.OpBuilder::create(state)->getResults()))
      llvm::append_range(scalars, b.unpack(result));
  }
  return results;
}

/// A product with factors that are mostly 1, which a warp skips if all are.
static Scalars multiplySeldom(Emitter &b, Operation *op,
                              ArrayRef<ValueRange> operands,
                              const Machine &machine) {
  auto distinct = llvm::map_to_vector(operands, [](ValueRange scalars) {
    return SetVector<Value>(scalars.begin(), scalars.end());
  });
  bool comesSecond = distinct[1].size() < distinct[0].size();
  ValueRange kept = operands[!comesSecond];
  auto branch = scf::IfOp::create(
      b, kept.getTypes(), isAnyNotOne(b, distinct[comesSecond].getArrayRef()),
      /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(
      b, repeat(b, op, operands, std::ssize(kept), machine).front());
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, kept);
  return branch.getResults();
}

namespace {
/// How the elements of one run of inline PTX lie in its registers.
struct Packing {
  Packing(tile::InlinePtxOp op, Type type)
      : element(getElementTypeOrSelf(type)), bits(tile::getStorageBits(type)),
        registerBits(bits * op.getPack() <= 16 ? 16 : std::max(bits, 32U)),
        perRegister(registerBits / bits),
        registers(llvm::divideCeil(op.getPack(), perRegister)) {}

  Value join(Emitter &b, ValueRange elements) const {
    Scalars parts;
    // Poison in a dead slot must not spread to its neighbours.
    for (Value value : elements)
      parts.push_back(LLVM::FreezeOp::create(b, b.toBits(value)));
    parts.resize(perRegister,
                 arith::ConstantIntOp::create(b, b.getIntegerType(bits), 0));
    return LLVM::BitcastOp::create(b, b.getIntegerType(registerBits),
                                   b.pack(parts));
  }

  void split(Emitter &b, Value reg, Scalars &elements) const {
    Type parts = VectorType::get(perRegister, b.getIntegerType(bits));
    for (Value part : b.unpack(LLVM::BitcastOp::create(b, parts, reg)))
      elements.push_back(b.fromBits(part, element));
  }

  Type element;
  unsigned bits, registerBits, perRegister, registers;
};
} // namespace

/// PTX's registers are untyped, so the constraints tell no more than the types.
static SmallVector<Scalars> runText(Emitter &b, tile::InlinePtxOp op,
                                    ArrayRef<ValueRange> operands,
                                    size_t count) {
  SmallVector<Type> outputs;
  for (Type type : op.getResultTypes()) {
    Packing packing(op, type);
    outputs.append(packing.registers, b.getIntegerType(packing.registerBits));
  }

  SmallVector<Scalars> results(op.getNumResults());
  for (size_t first = 0; first < count; first += op.getPack()) {
    size_t size = std::min<size_t>(op.getPack(), count - first);
    Scalars inputs;
    for (auto [type, scalars] : llvm::zip(op.getOperandTypes(), operands)) {
      Packing packing(op, type);
      ValueRange rest = scalars.slice(first, size);
      for (unsigned reg = 0; reg < packing.registers; ++reg) {
        ValueRange part = rest.take_front(packing.perRegister);
        inputs.push_back(packing.join(b, part));
        rest = rest.drop_front(part.size());
      }
    }
    Scalars written = emitPureText(b, op.getText(), outputs, inputs);
    const Value *next = written.begin();
    for (auto [type, scalars] : llvm::zip(op.getResultTypes(), results)) {
      Packing packing(op, type);
      for (unsigned reg = 0; reg < packing.registers; ++reg)
        packing.split(b, *next++, scalars);
      scalars.resize(first + size);
    }
  }
  return results;
}

namespace {
struct LowerElementwise : OpTraitConversionPattern<OpTrait::Elementwise> {
  LowerElementwise(const TypeConverter &converter, MLIRContext *context,
                   const Kernel &kernel)
      : OpTraitConversionPattern(converter, context), kernel(kernel) {}

  LogicalResult
  matchAndRewrite(Operation *op, ArrayRef<ValueRange> operands,
                  ConversionPatternRewriter &rewriter) const override {
    Type result = op->getResultTypes().front();
    // Scalar ops of the other dialects are legal.
    bool isScalar =
        !tile::isTile(result) && isa<tile::CastOp, tile::InlinePtxOp>(op);
    auto differs = [&](Type type) {
      return tile::isTile(type) &&
             tile::getLayout(type) != tile::getLayout(result);
    };
    if (!isScalar && (!tile::isInRegisters(result) ||
                      llvm::any_of(op->getOperandTypes(), differs) ||
                      llvm::any_of(op->getResultTypes(), differs)))
      return rewriter.notifyMatchFailure(op,
                                         "needs tiles of one register layout");

    int64_t count = isScalar ? 1 : countScalars(result);
    Emitter b(op->getLoc(), rewriter);
    const Machine &machine = *tile::getMachine(op);
    if (Scalars linear = lowerLinear(op, operands, rewriter, kernel);
        !linear.empty())
      rewriter.replaceOpWithMultiple(op, {linear});
    else if (isa<arith::MulFOp>(op) && op->hasAttr(tile::kMostlyIdentityAttr))
      rewriter.replaceOpWithMultiple(
          op, {multiplySeldom(b, op, operands, machine)});
    else if (isConversion(op))
      rewriter.replaceOpWithMultiple(op, {emitConversion(b, op, operands)});
    else if (auto text = dyn_cast<tile::InlinePtxOp>(op))
      rewriter.replaceOpWithMultiple(op, runText(b, text, operands, count));
    else if (tile::isApproximatePower(op))
      rewriter.replaceOpWithMultiple(
          op, {emitExponentials(b, op, operands.front(), machine)});
    else
      rewriter.replaceOpWithMultiple(op,
                                     repeat(b, op, operands, count, machine));
    return success();
  }

  const Kernel &kernel;
};
} // namespace

void lowering::populateElementPatterns(const TypeConverter &converter,
                                       RewritePatternSet &patterns,
                                       const Kernel &kernel) {
  patterns.add<LowerConstant, LowerElementwise>(converter,
                                                patterns.getContext(), kernel);
}

void lowering::populateTilePatterns(const TypeConverter &converter,
                                    RewritePatternSet &patterns) {
  patterns.add<LowerSplat<arith::ConstantOp>, LowerSplat<tensor::SplatOp>,
               LowerSplat<ub::PoisonOp>, LowerPick>(converter,
                                                    patterns.getContext());
}
