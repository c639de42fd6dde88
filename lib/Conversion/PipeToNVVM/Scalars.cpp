//===- Scalars.cpp - Arithmetic and control flow to LLVM ------------------===//
//
// Upstream's patterns do the last step. Before it, the ops that they refuse, or
// lower to something that the backend lacks, are rewritten into simpler ones.
//
//===----------------------------------------------------------------------===//

#include "Scalars.h"

#include "Functions.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

/// Replaces each op for which `rewrite` has results. New ops are not visited.
static void rewriteEach(LLVM::LLVMFuncOp function,
                        function_ref<Scalars(Emitter &, Operation *)> rewrite) {
  function.walk([&](Operation *op) {
    if (op->getNumResults() == 0 ||
        !isa_and_present<arith::ArithDialect, math::MathDialect,
                         tile::TileDialect>(op->getDialect()))
      return;
    Emitter b(op->getLoc(), op);
    Scalars results = rewrite(b, op);
    if (results.empty())
      return;
    op->replaceAllUsesWith(results);
    op->erase();
  });
}

/// A copy of `op` that takes `operands`, with `to` for results of type `from`.
static Operation *cloneAs(Emitter &b, Operation *op, ValueRange operands,
                          Type from, Type to) {
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  for (Value result : copy->getResults())
    if (result.getType() == from)
      result.setType(to);
  return copy;
}

//===----------------------------------------------------------------------===//
// Floats
//===----------------------------------------------------------------------===//

static Scalars expandConversion(Emitter &b, Operation *op) {
  if (!isConversion(op) || isa<VectorType>(op->getResult(0).getType()))
    return {};
  SmallVector<ValueRange> operands;
  for (unsigned index : llvm::seq(op->getNumOperands()))
    operands.push_back(op->getOperands().slice(index, 1));
  return emitConversion(b, op, operands);
}

static bool computesInF32(Operation *op, Type type) {
  if (isNarrowFloat(type))
    return !isa<arith::BitcastOp>(op);
  return isa<Float16Type, BFloat16Type>(type) &&
         (isa<arith::RemFOp>(op) || isa<math::MathDialect>(op->getDialect())) &&
         !isa<math::AbsFOp, math::CopySignOp, math::FmaOp, math::IsNormalOp>(
             op);
}

/// What `op`, on floats of `type`, gives for the same values in f32. Rounding
/// that to `type` rounds twice, which does no harm to the basic operations on
/// less than half of f32's precision, but would to a fused or subnormal
/// product.
static Scalars emitInF32(Emitter &b, Operation *op, FloatType type,
                         Scalars operands) {
  Type f32 = b.getF32Type();
  auto constant = [&](double value) -> Value {
    return arith::ConstantOp::create(b, b.getFloatAttr(f32, value));
  };
  if (isa<math::IsNormalOp>(op)) {
    Value size = math::AbsFOp::create(b, operands[0]);
    Value isLarge = arith::CmpFOp::create(
        b, arith::CmpFPredicate::OGE, size,
        constant(APFloat::getSmallestNormalized(type.getFloatSemantics())
                     .convertToDouble()));
    return {b.both(isLarge, math::IsFiniteOp::create(b, size))};
  }
  if (isa<math::FmaOp>(op) || (isa<arith::MulFOp>(op) && type.isTF32())) {
    if (operands.size() == 2)
      operands.push_back(constant(-0.0));
    Value down = callIntrinsic(b, "nvvm.fma.rm.f", f32, operands);
    return {pickOdd(b, down, callIntrinsic(b, "nvvm.fma.rp.f", f32, operands))};
  }
  return cloneAs(b, op, operands, type, f32)->getResults();
}

static Scalars widenFloats(Emitter &b, Operation *op) {
  Type result = op->getResult(0).getType();
  if (FloatAttr value;
      isNarrowFloat(result) && matchPattern(op, m_Constant(&value))) {
    APInt bits = value.getValue().bitcastToAPInt();
    return {arith::BitcastOp::create(
        b, result,
        arith::ConstantIntOp::create(b, b.getIntegerType(bits.getBitWidth()),
                                     bits))};
  }
  if (op->getNumOperands() == 0)
    return {};
  Type type = op->getOperand(0).getType();
  if (!computesInF32(op, type))
    return {};

  Scalars operands = op->getOperands();
  for (Value &operand : operands) {
    FloatAttr value;
    if (matchPattern(operand, m_Constant(&value)))
      operand = arith::ConstantOp::create(
          b, b.getF32FloatAttr(value.getValue().convertToFloat()));
    else if (operand.getType() == type)
      operand = convertFloat(b, operand, b.getF32Type());
  }
  Scalars results = emitInF32(b, op, cast<FloatType>(type), operands);
  for (Value &value : results)
    if (value.getType().isF32())
      value = convertFloat(b, value, type);
  return results;
}

//===----------------------------------------------------------------------===//
// Integers
//===----------------------------------------------------------------------===//

/// Upstream's lowering leaves the type of the sum as it is.
static Scalars addIndices(Emitter &b, Operation *op) {
  if (!isa<arith::AddUIExtendedOp>(op) || !op->getResult(0).getType().isIndex())
    return {};
  Value sum = b.add(op->getOperand(0), op->getOperand(1));
  return {sum, arith::CmpIOp::create(b, arith::CmpIPredicate::ult, sum,
                                     op->getOperand(0))};
}

/// Dead slots and masked elements divide by anything. The hardware does not
/// mind, but LLVM would take the code around an undefined division to be dead.
static Scalars guardDivision(Emitter &b, Operation *op) {
  bool isSigned = isa<arith::DivSIOp, arith::RemSIOp, arith::CeilDivSIOp,
                      arith::FloorDivSIOp>(op);
  if (!isSigned && !isa<arith::DivUIOp, arith::RemUIOp, arith::CeilDivUIOp>(op))
    return {};
  if (APInt known; matchPattern(op->getOperand(1), m_ConstantInt(&known)) &&
                   !known.isZero() && !known.isAllOnes())
    return {};

  Type type = op->getResult(0).getType();
  unsigned width = tile::getBitWidth(type), wide = std::max(width, 32U);
  auto prepare = [&](Value value, bool isTested) -> Value {
    if (type.isIndex())
      value = b.toBits(value);
    if (isTested)
      value = LLVM::FreezeOp::create(b, value);
    return resizeInteger(b, value, wide, isSigned);
  };
  Value dividend = prepare(op->getOperand(0), isSigned),
        divisor = prepare(op->getOperand(1), true);
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIntOp::create(b, divisor.getType(), value);
  };
  auto equals = [&](Value x, int64_t y) -> Value {
    return arith::CmpIOp::create(b, arith::CmpIPredicate::eq, x, constant(y));
  };
  Value isUndefined = equals(divisor, 0);
  if (isSigned) {
    Value isLowest = equals(dividend, llvm::minIntN(wide));
    isUndefined = arith::OrIOp::create(b, isUndefined,
                                       b.both(isLowest, equals(divisor, -1)));
  }
  divisor = arith::SelectOp::create(b, isUndefined, constant(1), divisor);
  Value result = cloneAs(b, op, {dividend, divisor}, type, divisor.getType())
                     ->getResult(0);
  return {type.isIndex() ? b.fromBits(result, type)
                         : resizeInteger(b, result, width, isSigned)};
}

//===----------------------------------------------------------------------===//
// The conversion
//===----------------------------------------------------------------------===//

LogicalResult lowering::lowerScalarOps(LLVM::LLVMFuncOp function) {
  // Each step may emit ops that only later ones take care of.
  for (auto step :
       {expandConversion, widenFloats, emitFunction, addIndices, guardDivision})
    rewriteEach(function, step);

  MLIRContext *context = function.getContext();
  LLVMTypeConverter converter(context);
  converter.addConversion([](FloatTF32Type type) {
    return IntegerType::get(type.getContext(), FloatType(type).getWidth());
  });
  ConversionTarget target(*context);
  target.addLegalDialect<LLVM::LLVMDialect, NVVM::NVVMDialect>();
  target.addLegalOp<UnrealizedConversionCastOp>();

  RewritePatternSet patterns(context);
  populateSCFToControlFlowConversionPatterns(patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  populateMathToLLVMConversionPatterns(converter, patterns);
  ub::populateUBToLLVMConversionPatterns(converter, patterns);
  ConversionConfig config;
  config.buildMaterializations = false;
  config.foldingMode = DialectConversionFoldingMode::Never;
  if (failed(
          applyFullConversion(function, target, std::move(patterns), config)))
    return failure();

  SmallVector<UnrealizedConversionCastOp> casts;
  function.walk(
      [&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  reconcileUnrealizedCasts(casts);
  return success();
}
