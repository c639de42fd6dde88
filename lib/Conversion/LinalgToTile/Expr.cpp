//===- Expr.cpp - What one element of a tensor is -------------------------===//

#include "Expr.h"

#include "Indices.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::fusion;

SmallVector<unsigned> fusion::listAxes(AxisSet axes) {
  SmallVector<unsigned> list;
  for (; axes; axes &= axes - 1)
    list.push_back(llvm::countr_zero(axes));
  return list;
}

ArrayRef<Expr> ExprNode::getTerms() const {
  if (kind == Kind::Fold)
    return operands.take_back(operands.size() / 3);
  return operands.take_front(kind == Kind::Dot || kind == Kind::Choice ? 2 : 1);
}

Expr ExprNode::getRepair() const {
  return (kind == Kind::Reduce || kind == Kind::Dot) &&
                 operands.size() > getTerms().size()
             ? operands.back()
             : nullptr;
}

static auto getKey(Expr node) {
  return std::tuple(
      node->kind, node->type, node->operands, node->number, node->attribute,
      node->name ? node->name->getAsOpaquePointer() : nullptr, node->bound);
}

unsigned Pool::Identity::getHashValue(Expr node) {
  return llvm::hash_value(getKey(node));
}

bool Pool::Identity::isEqual(Expr left, Expr right) {
  auto isReal = [](Expr node) {
    return node != getEmptyKey() && node != getTombstoneKey();
  };
  return left == right ||
         (isReal(left) && isReal(right) && getKey(left) == getKey(right));
}

Expr Pool::get(ExprNode node) {
  if (auto found = nodes.find(&node); found != nodes.end())
    return *found;

  node.axes = node.scope = node.reduced = 0;
  node.depth = node.height = 0;
  node.isHost = node.kind <= Kind::Apply;
  for (Expr operand : node.operands) {
    node.axes |= operand->axes;
    node.scope |= operand->scope;
    node.reduced |= operand->reduced;
    node.depth = std::max(node.depth, operand->depth);
    node.height = std::max(node.height, operand->height + 1);
    node.isHost &= operand->isHost;
  }
  if (node.kind == Kind::Axis || node.kind == Kind::Offset)
    node.axes = only(node.number);
  if (node.kind >= Kind::Axis && node.kind <= Kind::Origin)
    node.scope = only(node.number);
  node.axes &= ~node.bound;
  node.scope |= node.bound;
  if (node.isReduction()) {
    node.scope &= ~node.bound;
    node.reduced |= node.bound;
    ++node.depth;
  }
  node.isHost &= !node.scope;
  node.id = nodes.size();
  if (!node.source)
    node.source = source;
  node.operands = node.operands.copy(memory);
  return *nodes.insert(new (memory) ExprNode(node)).first;
}

Expr Pool::with(Expr expr, ArrayRef<Expr> operands) {
  if (operands == expr->operands)
    return expr;
  llvm::SaveAndRestore origin(source, expr->source);
  switch (expr->kind) {
  case Kind::Sum:
    return sum(*this, operands);
  case Kind::Product:
    return multiply(*this, index(expr->number), product(*this, operands));
  case Kind::Quotient:
    return divide(*this, operands[0], operands[1]);
  case Kind::Remainder:
    return remainder(*this, operands[0], operands[1]);
  case Kind::Apply:
    return apply(*expr->name, expr->attribute, expr->type, operands,
                 expr->number);
  default:
    ExprNode node = *expr;
    node.operands = operands;
    return get(node);
  }
}

Expr Pool::constant(TypedAttr value) {
  return get(
      {.kind = Kind::Constant, .type = value.getType(), .attribute = value});
}

Expr Pool::integer(Type type, int64_t value) {
  return constant(IntegerAttr::get(
      type,
      APInt(64, value, /*isSigned=*/true).sextOrTrunc(getBitWidth(type))));
}

Expr Pool::real(Type type, double value) {
  return constant(FloatAttr::get(type, value));
}

Expr Pool::axis(unsigned number, Expr extent) {
  return get({Kind::Axis, getIndexType(), extent, number});
}

Expr Pool::origin(unsigned number) {
  return get({Kind::Origin, getIndexType(), {}, number});
}

Expr Pool::result(Expr of, unsigned number, Type type) {
  return get({Kind::Result, type, of, number});
}

static bool isOrdinaryFloat(Type type) {
  return isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type);
}

/// Only what lets the analyses see a constant or a value that was there before.
Expr Pool::simplify(const ExprNode &op) {
  if (op.is<arith::SelectOp>() && getInteger(op.operands[0]))
    return op.operands[*getInteger(op.operands[0]) ? 1 : 2];
  if (!op.is<arith::ExtFOp, arith::TruncFOp, arith::NegFOp>())
    return simplifyIndexArithmetic(*this, op);

  Expr operand = op.operands[0];
  auto attributes = cast_if_present<DictionaryAttr>(op.attribute);
  if (!isOrdinaryFloat(op.type) ||
      (attributes && attributes.contains("roundingmode")))
    return nullptr;
  if (op.is<arith::TruncFOp>() && skipExtensions(operand)->type == op.type)
    return skipExtensions(operand);
  std::optional<APFloat> value = getFloat(operand);
  if (!value)
    return nullptr;
  bool isInexact = false;
  value->convert(cast<FloatType>(op.type).getFloatSemantics(),
                 APFloat::rmNearestTiesToEven, &isInexact);
  return constant(
      FloatAttr::get(op.type, op.is<arith::NegFOp>() ? -*value : *value));
}

Expr Pool::apply(OperationName name, Attribute attributes, Type type,
                 ArrayRef<Expr> operands, unsigned result) {
  ExprNode op{Kind::Apply, type, operands, result, attributes, name};
  if (Expr simpler = simplify(op))
    return simpler;
  return get(op);
}

Expr Pool::compare(arith::CmpIPredicate predicate, Expr left, Expr right) {
  Builder b(getContext());
  return apply(
      {arith::CmpIOp::getOperationName(), getContext()},
      b.getDictionaryAttr(NamedAttribute(
          "predicate", arith::CmpIPredicateAttr::get(getContext(), predicate))),
      b.getI1Type(), {left, right});
}

Expr Pool::select(Expr condition, Expr ifTrue, Expr ifFalse) {
  return make<arith::SelectOp>({condition, ifTrue, ifFalse});
}

Expr Pool::convert(Expr value, Type type, bool isUnsigned) {
  if (value->type == type)
    return value;
  if (value->type.isIndex() || type.isIndex())
    return make<arith::IndexCastOp>(value, type);
  unsigned from = getBitWidth(value->type), to = getBitWidth(type);
  if (isa<IntegerType>(type))
    return to < from    ? make<arith::TruncIOp>(value, type)
           : isUnsigned ? make<arith::ExtUIOp>(value, type)
                        : make<arith::ExtSIOp>(value, type);
  if (from == to)
    value = convert(value, Float32Type::get(getContext()));
  return to > from ? make<arith::ExtFOp>(value, type)
                   : make<arith::TruncFOp>(value, type);
}

Expr Pool::addFlags(Expr op, arith::FastMathFlags flags) {
  if (op->kind != Kind::Apply)
    return op;
  NamedAttrList attributes(cast_if_present<DictionaryAttr>(op->attribute));
  if (auto old =
          cast_if_present<arith::FastMathFlagsAttr>(attributes.get("fastmath")))
    flags = flags | old.getValue();
  attributes.set("fastmath",
                 arith::FastMathFlagsAttr::get(getContext(), flags));
  ExprNode node = *op;
  node.attribute = attributes.getDictionary(getContext());
  return get(node);
}

Expr Rewriter::operator()(Expr expr) {
  if (Expr known = done.lookup(expr))
    return known;
  SmallVector<Expr, 4> operands;
  for (Expr operand : expr->operands)
    operands.push_back((*this)(operand));
  llvm::SaveAndRestore origin(pool.source, expr->source);
  Expr result = rule(expr, pool.with(expr, operands));
  return done[expr] = result;
}

SmallVector<Expr> fusion::listExprs(ArrayRef<Expr> roots) {
  SmallVector<Expr> list;
  DenseSet<Expr> seen;
  auto add = [&](ArrayRef<Expr> exprs) {
    for (Expr expr : exprs)
      if (seen.insert(expr).second)
        list.push_back(expr);
  };
  add(roots);
  size_t next = 0;
  while (next < list.size())
    add(list[next++]->operands);
  llvm::sort(list, [](Expr a, Expr b) { return a->id < b->id; });
  return list;
}

std::optional<int64_t> fusion::getInteger(Expr expr) {
  auto value = dyn_cast_if_present<IntegerAttr>(expr->attribute);
  if (expr->kind != Kind::Constant || !value)
    return std::nullopt;
  return value.getValue().getSExtValue();
}

std::optional<APFloat> fusion::getFloat(Expr expr) {
  if (auto value = dyn_cast_if_present<FloatAttr>(expr->attribute))
    return value.getValue();
  return std::nullopt;
}

arith::CmpIPredicate fusion::getPredicate(Expr comparison) {
  return cast<DictionaryAttr>(comparison->attribute)
      .getAs<arith::CmpIPredicateAttr>("predicate")
      .getValue();
}

Expr fusion::skipExtensions(Expr expr) {
  while (expr->is<arith::ExtFOp>())
    expr = expr->operands[0];
  return expr;
}
