//===- Trees.cpp - Reducing two f32 in each step --------------------------===//

#include "Trees.h"

#include "gpuc/Target/Machine.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;
using Combiner = function_ref<Value(Value, Value)>;

bool lowering::hasWideSteps(tile::ReduceOp op, const Layout &layout) {
  return op.getKind() && tile::getMachine(op)->packedF32 &&
         getElementTypeOrSelf(op.getSources().front()).isF32() &&
         llvm::all_of(op.getDims(), [&](int64_t axis) {
           return layout.span(axis) == layout.shape()[axis];
         });
}

/// For each register of the result, those that it combines.
static SmallVector<TileRegisters> groupRegisters(ArrayRef<int64_t> axes,
                                                 const Layout &layout,
                                                 ArrayRef<Value> registers) {
  SmallVector<TileRegisters> groups;
  for (auto [reg, value] : llvm::enumerate(registers)) {
    size_t rest = reg, group = 0, weight = 1;
    for (const Mode &mode : layout.modes(Input::Register)) {
      if (mode.stride == 0 || !llvm::is_contained(axes, mode.axis)) {
        group += rest % mode.extent * weight;
        weight *= mode.extent;
      }
      rest /= mode.extent;
    }
    groups.resize(weight);
    groups[group].push_back(value);
  }
  return groups;
}

/// A tree whose nodes have `arity` children; only the root may have fewer.
static Value emitTree(ArrayRef<Value> leaves, size_t arity, Combiner combine) {
  SmallVector<Value> queue(leaves);
  size_t next = 0;
  while (next + 1 < queue.size()) {
    size_t end = std::min(next + arity, queue.size());
    Value node = queue[next++];
    while (next < end)
      node = combine(node, queue[next++]);
    queue.push_back(node);
  }
  return queue.back();
}

TileRegisters lowering::reduceWidely(Emitter &b, tile::ReduceOp op,
                                     const Layout &layout,
                                     ArrayRef<Value> registers,
                                     Combiner combine) {
  SmallVector<TileRegisters> groups =
      groupRegisters(op.getDims(), layout, registers);
  auto eachAlone = [&](size_t arity) {
    TileRegisters results;
    for (const TileRegisters &group : groups)
      results.push_back(emitTree(group, arity, combine));
    return results;
  };
  if (op.getKind() != tile::CombiningKind::Add &&
      op.getKind() != tile::CombiningKind::Mul)
    return eachAlone(3);

  // Any other pairs than those of elementwise ops would take moves.
  ArrayRef<Mode> modes = layout.modes(Input::Register);
  if (modes.empty() || modes.front().extent % 2 != 0 ||
      groups.front().size() < 2)
    return eachAlone(2);
  bool isPairReduced = modes.front().stride != 0 &&
                       llvm::is_contained(op.getDims(), modes.front().axis);
  TileRegisters results;
  for (size_t index = 0; index < groups.size();
       index += isPairReduced ? 1 : 2) {
    const TileRegisters &group = groups[index];
    SmallVector<Value> pairs;
    for (size_t at = 0; at < group.size(); at += isPairReduced ? 2 : 1)
      pairs.push_back(b.pack(
          {group[at], isPairReduced ? group[at + 1] : groups[index + 1][at]}));
    SmallVector<Value> halves = b.unpack(emitTree(pairs, 2, combine));
    if (isPairReduced)
      results.push_back(combine(halves[0], halves[1]));
    else
      llvm::append_range(results, halves);
  }
  return results;
}
