//===- Extents.cpp - Extents as polynomials -------------------------------===//

#include "Extents.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;
using namespace gpuc::normalize;

// Arithmetic beyond these is not about shapes, and may well wrap.
static constexpr size_t maxTerms = 8, maxDegree = 8;
static constexpr int64_t maxCoefficient = int64_t(1) << 31;

static Polynomial getConstant(int64_t value) {
  return value == 0 ? Polynomial() : Polynomial{{{}, value}};
}

static std::optional<int64_t> asConstant(const Polynomial &polynomial) {
  if (polynomial.empty())
    return 0;
  if (polynomial.size() == 1 && polynomial.begin()->first.empty())
    return polynomial.begin()->second;
  return std::nullopt;
}

/// Adds `a` * `b` to `sum`, and says whether that stays within the limits.
static bool addProduct(Polynomial &sum, const Polynomial &a,
                       const Polynomial &b) {
  for (const auto &[left, leftFactor] : a) {
    for (const auto &[right, rightFactor] : b) {
      std::vector<unsigned> term;
      std::ranges::merge(left, right, std::back_inserter(term));
      std::optional<int64_t> total =
          llvm::checkedMulAdd(leftFactor, rightFactor, sum[term]);
      if (!total || *total > maxCoefficient || *total < -maxCoefficient ||
          term.size() > maxDegree)
        return false;
      if ((sum[term] = *total) == 0)
        sum.erase(term);
    }
  }
  return sum.size() <= maxTerms;
}

static std::optional<Polynomial> addMultiple(Polynomial a, const Polynomial &b,
                                             int64_t factor) {
  if (!addProduct(a, b, getConstant(factor)))
    return std::nullopt;
  return a;
}

/// The quotient, if `divisor` is one positive term that divides each of
/// `dividend`.
static std::optional<Polynomial> divide(const Polynomial &dividend,
                                        const Polynomial &divisor) {
  if (divisor.size() != 1 || divisor.begin()->second < 0)
    return std::nullopt;
  const auto &[variables, factor] = *divisor.begin();
  Polynomial quotient;
  for (const auto &[term, coefficient] : dividend) {
    if (coefficient % factor != 0 || !std::ranges::includes(term, variables))
      return std::nullopt;
    std::vector<unsigned> rest;
    std::ranges::set_difference(term, variables, std::back_inserter(rest));
    quotient[rest] = coefficient / factor;
  }
  return quotient;
}

static bool isWide(Type type) { return type.isIndex() || type.isInteger(64); }

std::optional<Polynomial> Extents::multiply(ArrayRef<Polynomial> factors) {
  Polynomial product = getConstant(1);
  for (const Polynomial &factor : factors) {
    Polynomial next;
    if (!addProduct(next, product, factor))
      return std::nullopt;
    product = std::move(next);
  }
  return product;
}

Polynomial Extents::addVariable(Value value, bool isExtent) {
  unsigned number = variables.size();
  variables.push_back({value, isExtent, number});
  Polynomial polynomial;
  polynomial[{number}] = 1;
  firsts[{polynomial, value.getType().isIndex()}] = value;
  return integers[value] = polynomial;
}

Polynomial Extents::withLeaders(const Polynomial &polynomial) const {
  Polynomial result;
  for (const auto &[original, coefficient] : polynomial) {
    std::vector<unsigned> term = original;
    for (unsigned &number : term)
      while (variables[number].leader != number)
        number = variables[number].leader;
    llvm::sort(term);
    if ((result[term] += coefficient) == 0)
      result.erase(term);
  }
  return result;
}

Polynomial Extents::get(OpFoldResult size) {
  if (std::optional<int64_t> constant = getConstantIntValue(size))
    return getConstant(*constant);
  auto value = cast<Value>(size);
  auto known = integers.find(value);
  return known == integers.end() ? addVariable(value, /*isExtent=*/false)
                                 : withLeaders(known->second);
}

Polynomial Extents::get(Value tensor, unsigned dim) {
  return withLeaders(shapes.at(tensor)[dim]);
}

bool Extents::hasOnlyExtents(const Polynomial &polynomial) const {
  return llvm::all_of(llvm::make_first_range(polynomial),
                      [&](ArrayRef<unsigned> term) {
                        return llvm::all_of(term, [&](unsigned number) {
                          return variables[number].isExtent;
                        });
                      });
}

bool Extents::exceeds(const Polynomial &a, const Polynomial &b,
                      int64_t margin) const {
  std::optional<Polynomial> slack = addMultiple(a, b, -1);
  if (slack)
    slack = addMultiple(*slack, getConstant(margin), -1);
  return slack && hasOnlyExtents(a) && hasOnlyExtents(b) &&
         llvm::all_of(llvm::make_second_range(*slack),
                      [](int64_t coefficient) { return coefficient > 0; });
}

void Extents::learnShape(Value tensor) {
  auto type = cast<RankedTensorType>(tensor.getType());
  Operation *definition = tensor.getDefiningOp();
  auto derive = [&](unsigned dim) -> std::optional<Polynomial> {
    if (!type.isDynamicDim(dim))
      return getConstant(type.getDimSize(dim));
    if (!definition)
      return std::nullopt;
    return TypeSwitch<Operation *, std::optional<Polynomial>>(definition)
        .Case([&](tensor::EmptyOp op) { return get(op.getDynamicSize(dim)); })
        .Case([&](tensor::CastOp op) { return get(op.getSource(), dim); })
        .Case([&](tensor::ExpandShapeOp op) {
          return get(op.getMixedOutputShape()[dim]);
        })
        .Case([&](tensor::CollapseShapeOp op) {
          std::vector<Polynomial> factors;
          ReassociationIndices group = op.getReassociationIndices()[dim];
          for (int64_t member : group)
            factors.push_back(get(op.getSrc(), member));
          return multiply(factors);
        })
        .Case([&](tensor::ExtractSliceOp op) {
          // Only static extents are dropped.
          return get(op.getSizes()[type.getDynamicDimIndex(dim)]);
        })
        .Case([&](DestinationStyleOpInterface op) {
          return get(op.getTiedOpOperand(cast<OpResult>(tensor))->get(), dim);
        })
        .Default(std::nullopt);
  };

  ImplicitLocOpBuilder b(tensor.getLoc(), tensor.getContext());
  b.setInsertionPointAfterValue(tensor);
  std::vector<Polynomial> shape;
  for (unsigned dim = 0; dim < type.getRank(); ++dim) {
    std::optional<Polynomial> extent = derive(dim);
    shape.push_back(extent ? *extent
                           : addVariable(tensor::DimOp::create(b, tensor, dim),
                                         /*isExtent=*/true));
  }
  shapes[tensor] = std::move(shape);
}

void Extents::learnFact(Value condition) {
  auto comparison = condition.getDefiningOp<arith::CmpIOp>();
  if (!comparison || comparison.getPredicate() != arith::CmpIPredicate::eq ||
      !isWide(comparison.getLhs().getType()))
    return;
  SmallVector<unsigned, 2> numbers;
  for (Value side : comparison->getOperands()) {
    Polynomial polynomial = get(side);
    if (polynomial.size() != 1 || polynomial.begin()->first.size() != 1 ||
        polynomial.begin()->second != 1)
      return;
    numbers.push_back(polynomial.begin()->first.front());
  }
  llvm::sort(numbers);
  variables[numbers[1]].leader = numbers[0];
  variables[numbers[0]].isExtent |= variables[numbers[1]].isExtent;
}

std::optional<Polynomial> Extents::evaluate(Operation *op) {
  if (auto dim = dyn_cast<tensor::DimOp>(op))
    return get(dim.getSource(), *dim.getConstantIndex());
  if (!llvm::all_of(op->getOperandTypes(), isWide))
    return std::nullopt;
  if (isa<arith::IndexCastOp, arith::IndexCastUIOp>(op))
    return get(op->getOperand(0));
  if (op->getNumOperands() != 2)
    return std::nullopt;

  Polynomial a = get(op->getOperand(0)), b = get(op->getOperand(1));
  if (isa<arith::AddIOp, arith::SubIOp>(op))
    return addMultiple(a, b, isa<arith::AddIOp>(op) ? 1 : -1);
  if (isa<arith::MulIOp>(op))
    return multiply({a, b});
  if (isa<arith::DivSIOp, arith::DivUIOp, arith::FloorDivSIOp,
          arith::CeilDivSIOp, arith::CeilDivUIOp>(op) &&
      exceeds(a, {}, 0))
    return divide(a, b);
  if (isa<arith::MinSIOp, arith::MaxSIOp>(op) &&
      (exceeds(a, b, 0) || exceeds(b, a, 0)))
    return exceeds(a, b, 0) == isa<arith::MaxSIOp>(op) ? a : b;
  return std::nullopt;
}

std::optional<bool> Extents::decide(Operation *comparison) {
  using enum arith::CmpIPredicate;
  auto op = dyn_cast<arith::CmpIOp>(comparison);
  if (!op || !isWide(op.getLhs().getType()))
    return std::nullopt;
  Polynomial a = get(op.getLhs()), b = get(op.getRhs());
  arith::CmpIPredicate predicate = op.getPredicate();
  if (predicate == eq || predicate == ne) {
    if (a != b && !exceeds(a, b, 1) && !exceeds(b, a, 1))
      return std::nullopt;
    return (a == b) == (predicate == eq);
  }
  if (!llvm::is_contained({slt, sle, sgt, sge}, predicate))
    return std::nullopt;
  if (predicate == slt || predicate == sle)
    std::swap(a, b);
  int64_t margin = predicate == slt || predicate == sgt ? 1 : 0;
  if (exceeds(a, b, margin))
    return true;
  return exceeds(b, a, 1 - margin) ? std::optional(false) : std::nullopt;
}

Value Extents::build(ImplicitLocOpBuilder &b, const Polynomial &extent) {
  Value sum;
  for (const auto &[term, coefficient] : extent) {
    Value product = arith::ConstantIndexOp::create(b, coefficient);
    for (unsigned number : term) {
      Value factor = variables[number].value;
      if (!factor.getType().isIndex())
        factor = arith::IndexCastOp::create(b, b.getIndexType(), factor);
      product = b.createOrFold<arith::MulIOp>(factor, product);
    }
    sum = sum ? arith::AddIOp::create(b, product, sum).getResult() : product;
  }
  return sum;
}

Value Extents::castToIndex(ImplicitLocOpBuilder &b, Value integer) {
  if (integer.getType().isIndex())
    return integer;
  auto cast = arith::IndexCastOp::create(b, b.getIndexType(), integer);
  return simplify(b, cast->getResult(0));
}

Value Extents::simplify(ImplicitLocOpBuilder &b, OpResult result) {
  Operation *op = result.getOwner();
  Type type = result.getType();
  if (std::optional<bool> outcome = decide(op))
    return arith::ConstantOp::create(b, b.getBoolAttr(*outcome));
  if (!isWide(type) || integers.contains(result) ||
      op->hasTrait<OpTrait::ConstantLike>())
    return result;
  std::optional<Polynomial> polynomial = evaluate(op);
  if (!polynomial)
    return result;
  if (std::optional<int64_t> constant = asConstant(*polynomial))
    return arith::ConstantOp::create(b, b.getIntegerAttr(type, *constant));
  if (auto first = firsts.find({*polynomial, type.isIndex()});
      first != firsts.end())
    return first->second;
  if (isa<tensor::DimOp>(op))
    return build(b, *polynomial);
  firsts[{*polynomial, type.isIndex()}] = result;
  integers[result] = *polynomial;
  return result;
}
