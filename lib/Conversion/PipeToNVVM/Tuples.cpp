//===- Tuples.cpp - What reductions and scans combine ---------------------===//

#include "Tuples.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

Value lowering::combineByKind(Emitter &b, tile::CombiningKind kind, Value lhs,
                              Value rhs) {
  using enum tile::CombiningKind;
  bool isFloat = isa<FloatType>(getElementTypeOrSelf(lhs));
  switch (kind) {
  case Add:
    if (isFloat)
      return arith::AddFOp::create(b, lhs, rhs, arith::FastMathFlags::contract);
    return arith::AddIOp::create(b, lhs, rhs);
  case Mul:
    if (isFloat)
      return arith::MulFOp::create(b, lhs, rhs);
    return arith::MulIOp::create(b, lhs, rhs);
  case MinUI:
    return arith::MinUIOp::create(b, lhs, rhs);
  case MinSI:
    return arith::MinSIOp::create(b, lhs, rhs);
  case MinNumF:
    return arith::MinNumFOp::create(b, lhs, rhs);
  case MaxUI:
    return arith::MaxUIOp::create(b, lhs, rhs);
  case MaxSI:
    return arith::MaxSIOp::create(b, lhs, rhs);
  case MaxNumF:
    return arith::MaxNumFOp::create(b, lhs, rhs);
  case And:
    return arith::AndIOp::create(b, lhs, rhs);
  case Or:
    return arith::OrIOp::create(b, lhs, rhs);
  case Xor:
    return arith::XOrIOp::create(b, lhs, rhs);
  case MinimumF:
    return arith::MinimumFOp::create(b, lhs, rhs);
  case MaximumF:
    return arith::MaximumFOp::create(b, lhs, rhs);
  }
  llvm_unreachable("unknown combining kind");
}

Tuple lowering::combine(Emitter &b, std::optional<tile::CombiningKind> kind,
                        Region &region, ValueRange lhs, ValueRange rhs) {
  if (kind)
    return {combineByKind(b, *kind, lhs.front(), rhs.front())};
  Block &body = region.front();
  IRMapping mapping;
  mapping.map(body.getArguments().take_front(lhs.size()), lhs);
  mapping.map(body.getArguments().drop_front(lhs.size()), rhs);
  for (Operation &op : body.without_terminator())
    b.clone(op, mapping);
  return llvm::map_to_vector<2>(
      body.getTerminator()->getOperands(),
      [&](Value value) { return mapping.lookupOrDefault(value); });
}

Tuple lowering::chooseTuple(Emitter &b, Value condition, const Tuple &yes,
                            const Tuple &no) {
  Tuple result;
  for (auto [x, y] : llvm::zip_equal(yes, no))
    result.push_back(choose(b, condition, x, y));
  return result;
}

Tuple lowering::shuffle(Collective &c, const Tuple &tuple, NVVM::ShflKind kind,
                        Value lane) {
  return llvm::map_to_vector<2>(
      tuple, [&](Value value) { return c.mover.shuffle(value, kind, lane); });
}

Tuples lowering::moveTuples(Collective &c, const Move &move,
                            const Tuples &tuples) {
  return transpose<Tuples>(
      c.mover.moveAll(move, transpose<SmallVector<TileRegisters>>(tuples)));
}

Tuples lowering::takeSources(Collective &c) {
  return transpose<Tuples>(
      llvm::map_to_vector(llvm::seq(c.operands.size()),
                          [&](size_t index) { return c.moveOperand(index); }));
}

SmallVector<TileRegisters> lowering::giveResults(Collective &c,
                                                 const Tuples &tuples) {
  auto results = transpose<SmallVector<TileRegisters>>(tuples);
  for (auto [tile, move] : llvm::zip_equal(results, c.plan.results))
    tile = c.mover.move(move, tile);
  return results;
}
