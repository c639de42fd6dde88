//===- Atomics.cpp - Atomic updates of global memory ----------------------===//

#include "Accesses.h"
#include "InlinePtx.h"
#include "Tuples.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

#include <algorithm>
#include <cassert>
#include <optional>
#include <string>

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

/// The operation and type of `atom`, if it can do this in one instruction.
static std::optional<std::string> getAtomicSuffix(tile::AtomicKind kind,
                                                  Type element) {
  using enum tile::AtomicKind;
  unsigned bits = tile::getStorageBits(element);
  std::string width = std::to_string(bits);
  if (kind == Add && isa<Float16Type, BFloat16Type>(element))
    return element.isF16() ? "add.noftz.f16" : "add.noftz.bf16";
  if (bits < 32 || kind == MinNumF || kind == MaxNumF)
    return std::nullopt;
  switch (kind) {
  case Add:
    return (isa<FloatType>(element) ? "add.f" : "add.u") + width;
  case MinSI:
    return "min.s" + width;
  case MaxSI:
    return "max.s" + width;
  case MinUI:
    return "min.u" + width;
  case MaxUI:
    return "max.u" + width;
  case Exchange:
    return "exch.b" + width;
  default:
    return stringifyAtomicKind(kind).str() + ".b" + width;
  }
}

LogicalResult lowering::reduceGlobal(Emitter &b, tile::AtomicKind kind,
                                     Value address, Value guard,
                                     Value element) {
  std::optional<std::string> suffix = getAtomicSuffix(kind, element.getType());
  if (!suffix || kind == tile::AtomicKind::Exchange ||
      kind == tile::AtomicKind::Cas)
    return failure();
  emitGuardedAtomic(b, "gpu", *suffix, b.toBits(address), guard,
                    b.toBits(element), /*returnsOld=*/false);
  return success();
}

static StringRef getScopeName(tile::AtomicScope scope) {
  return scope == tile::AtomicScope::System ? "sys"
                                            : stringifyAtomicScope(scope);
}

/// What an atomic leaves in memory.
static Value getUpdated(Emitter &b, tile::AtomicKind kind, Value old,
                        Value value, Value compare) {
  if (kind == tile::AtomicKind::Add && isa<FloatType>(old.getType()))
    return arith::AddFOp::create(b, old, value); // It must not be contracted.
  if (auto same = tile::symbolizeCombiningKind(stringifyAtomicKind(kind)))
    return combineByKind(b, *same, old, value);
  if (kind == tile::AtomicKind::Exchange)
    return value;
  assert(kind == tile::AtomicKind::Cas);
  return arith::SelectOp::create(
      b,
      arith::CmpIOp::create(b, arith::CmpIPredicate::eq, b.toBits(old),
                            b.toBits(compare)),
      value, old);
}

/// Does the atomic as a loop that swaps the word which holds the element.
static Value emitSwapLoop(Emitter &b, tile::AtomicOp op, Addresses::Element at,
                          Value value, Value compare) {
  Type element = value.getType();
  unsigned bits = tile::getStorageBits(element), wordBits = std::max(bits, 16U);
  Type word = b.getIntegerType(wordBits), part = b.getIntegerType(bits);
  auto number = [&](int64_t n) -> Value {
    return arith::ConstantIntOp::create(b, word, n);
  };
  Value address = b.toBits(at.address), shift = number(0);
  if (bits == 8) {
    shift = arith::ShLIOp::create(
        b,
        arith::AndIOp::create(b, arith::TruncIOp::create(b, word, address),
                              number(1)),
        number(3));
    address = arith::AndIOp::create(b, address, b.i64(-2));
  }
  auto extract = [&](Value whole) {
    return b.fromBits(
        bits == 8 ? arith::TruncIOp::create(
                        b, part, arith::ShRUIOp::create(b, whole, shift))
                  : whole,
        element);
  };

  // The first guess is zero, which is also what a thread that is guarded off
  // gets.
  auto loop = scf::WhileOp::create(b, word, number(0));
  Value guess =
      b.createBlock(&loop.getBefore(), {}, word, b.getLoc())->getArgument(0);
  Value old = extract(guess);
  Value change = arith::XOrIOp::create(
      b, b.toBits(old),
      b.toBits(getUpdated(b, op.getKind(), old, value, compare)));
  if (bits == 8)
    change = arith::ShLIOp::create(b, arith::ExtUIOp::create(b, word, change),
                                   shift);
  Value found = emitGuardedAtomic(
      b, getScopeName(op.getScope()), "cas.b" + std::to_string(wordBits),
      address, at.guard, {guess, arith::XOrIOp::create(b, guess, change)},
      /*returnsOld=*/true);
  scf::ConditionOp::create(
      b, arith::CmpIOp::create(b, arith::CmpIPredicate::ne, found, guess),
      found);
  scf::YieldOp::create(
      b, b.createBlock(&loop.getAfter(), {}, word, b.getLoc())->getArguments());
  b.setInsertionPointAfter(loop);
  return extract(loop.getResult(0));
}

static Value emitAtomic(Emitter &b, tile::AtomicOp op, Addresses::Element at,
                        Value value, Value compare) {
  std::optional<std::string> suffix =
      getAtomicSuffix(op.getKind(), value.getType());
  if (!suffix)
    return emitSwapLoop(b, op, at, value, compare);
  SmallVector<Value> operands;
  if (compare)
    operands.push_back(b.toBits(compare));
  operands.push_back(b.toBits(value));
  // A fence acquires only through an instruction that reads.
  bool returnsOld = op.getResult() || op.acquires() || compare ||
                    op.getKind() == tile::AtomicKind::Exchange;
  Value old =
      emitGuardedAtomic(b, getScopeName(op.getScope()), *suffix,
                        b.toBits(at.address), at.guard, operands, returnsOld);
  return old ? b.fromBits(old, value.getType()) : Value();
}

namespace {

/// The elements' atomics are relaxed. Fences give them their order, and
/// barriers extend that to the accesses of the role's other threads.
struct LowerAtomic : KernelPattern<tile::AtomicOp> {
  using KernelPattern::KernelPattern;

  LogicalResult
  matchAndRewrite(tile::AtomicOp op, OneToNOpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter b(op.getLoc(), rewriter);
    const Role &role = kernel.getRole(op);
    Addresses addresses(b, role, op, adaptor.getOperands());
    if (op.releases()) {
      b.syncRole(role);
      emitFence(b, getScopeName(op.getScope()));
    }
    SmallVector<Value> olds;
    for (auto [reg, value] : llvm::enumerate(adaptor.getValue()))
      olds.push_back(
          emitAtomic(b, op, addresses.locate(reg, /*once=*/true), value,
                     op.getCompare() ? adaptor.getCompare()[reg] : Value()));
    if (op.acquires()) {
      emitFence(b, getScopeName(op.getScope()));
      b.syncRole(role);
    }

    if (!op.getResult()) {
      rewriter.eraseOp(op);
      return success();
    }
    if (pipe::getAtomicScratchBytes(op) > 0)
      shareWithReplicas(b, role, addresses, olds);
    rewriter.replaceOpWithMultiple(op, {olds});
    return success();
  }

  void shareWithReplicas(Emitter &b, const Role &role, Addresses &addresses,
                         MutableArrayRef<Value> tile) const {
    Type element = tile.front().getType();
    unsigned bits = tile::getStorageBits(element);
    auto getCell = [&](int64_t reg) {
      Value position = arith::SelectOp::create(
          b, addresses.isLive(reg), addresses.getPosition(reg), b.i32(0));
      return b.advance(kernel.scratch, b.mul(position, bits / 8));
    };
    b.syncRole(role);
    for (auto [reg, value] : llvm::enumerate(tile))
      b.when(addresses.isOwner(reg),
             [&] { LLVM::StoreOp::create(b, b.toBits(value), getCell(reg)); });
    b.syncRole(role);
    for (auto [reg, value] : llvm::enumerate(tile))
      value = b.fromBits(
          LLVM::LoadOp::create(b, b.getIntegerType(bits), getCell(reg)),
          element);
  }
};

} // namespace

void lowering::populateAtomicPatterns(const TypeConverter &converter,
                                      RewritePatternSet &patterns,
                                      const Kernel &kernel) {
  patterns.add<LowerAtomic>(converter, patterns.getContext(), kernel);
}
