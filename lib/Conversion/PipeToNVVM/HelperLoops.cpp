//===- HelperLoops.cpp - Loops of roles without tiles ---------------------===//

#include "HelperLoops.h"
#include "InlinePtx.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Target/Registers.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace gpuc;

void lowering::keepLean(Operation *loop, bool mayHoist) {
  MLIRContext *context = loop->getContext();
  auto disable = BoolAttr::get(context, true);
  auto unroll =
      LLVM::LoopUnrollAttr::get(context, disable, {}, {}, {}, {}, {}, {});
  auto licm =
      mayHoist ? nullptr : LLVM::LoopLICMAttr::get(context, disable, {});
  loop->setAttr("loop_annotation", LLVM::LoopAnnotationAttr::get(
                                       context, {}, {}, {}, unroll, {}, licm,
                                       {}, {}, {}, {}, {}, {}, {}, {}, {}));
}

/// Of the tiles that `loop` carries, and the largest product that it adds to
/// them.
static unsigned countHeldRegisters(scf::ForOp loop) {
  unsigned carried = 0, fresh = 0;
  for (Type type : loop.getResultTypes())
    carried += tile::countRegisters(type);
  for (Operation &op : *loop.getBody())
    if (auto mma = dyn_cast<pipe::MmaOp>(op);
        mma ? tile::isSplat(mma.getAcc().getDefiningOp())
            : isa<pipe::ReadOp>(op))
      fresh =
          std::max(fresh, tile::countRegisters(op.getResultTypes().front()));
  return carried + fresh;
}

/// What is hoisted out of a loop around several loops of MMAs would be live in
/// all of them, though only one may need it. Nor is there room for it beside an
/// inner loop that holds most of the registers. A loop that reads an
/// accumulator into most of them has no room even for its own invariants, and
/// one over points gains nothing by keeping the addresses of a large access.
static void keepLoopsApart(pipe::RoleOp role) {
  auto isFull = [&](scf::ForOp loop) {
    return 4 * countHeldRegisters(loop) > 3 * role.getRegisters();
  };
  auto fillsRegisters = [&](Operation *op) {
    auto read = dyn_cast<pipe::ReadOp>(op);
    return read && read.getRing().getType().isInTensorMemory() &&
           3 * tile::countRegisters(read.getType()) > 2 * role.getRegisters();
  };
  auto accessesMuch = [](LoopLikeOpInterface loop) {
    return loop->hasAttr(tile::kIndependentAttr) &&
           tile::enclosesOp<pipe::MmaOp>(loop) &&
           tile::containsOp<tile::AccessOpInterface>(
               loop, [](tile::AccessOpInterface access) {
                 return tile::countBytes(access.getAccessType()) >=
                        tile::kMinStreamedBytes;
               });
  };
  DenseMap<Operation *, unsigned> innerLoops;
  role.walk([&](LoopLikeOpInterface loop) {
    unsigned count = innerLoops.lookup(loop);
    if (count > 1 || accessesMuch(loop) ||
        tile::containsOp(loop, fillsRegisters) ||
        tile::containsOp<scf::ForOp>(loop, [&](scf::ForOp inner) {
          return inner != loop && isFull(inner);
        }))
      lowering::keepLean(loop, /*mayHoist=*/false);
    if (count == 0 && tile::enclosesOp<pipe::MmaOp>(loop))
      count = 1;

    innerLoops[loop->getParentOfType<LoopLikeOpInterface>()] += count;
  });
}

/// Constants and parameters take no register.
static bool takesRegister(Value value) {
  if (auto cast = value.getDefiningOp<arith::IndexCastOp>())
    value = cast.getIn();
  return !value.getDefiningOp<arith::ConstantOp>() &&
         !isa<tile::LaunchOp>(value.getParentBlock()->getParentOp());
}

/// Moves each scalar op down to its first user, past loops that do not need it.
/// One with a single operand in a register also moves into an outer loop that
/// alone needs it: the operand is then live in its place, and may be anyway.
static void computeLate(Block *block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*block))) {
    if (!isa_and_present<arith::ArithDialect>(op.getDialect()) ||
        op.use_empty())
      continue;
    auto users = llvm::map_to_vector(op.getUsers(), [&](Operation *user) {
      return block->findAncestorOpInBlock(*user);
    });
    Operation *next =
        *llvm::min_element(users, std::mem_fn(&Operation::isBeforeInBlock));
    if (auto loop = dyn_cast<scf::ForOp>(next);
        loop && llvm::all_equal(users) &&
        !llvm::is_contained(op.getUsers(), next) &&
        !loop.getOps<scf::ForOp>().empty() &&
        llvm::count_if(op.getOperands(), takesRegister) <= 1)
      next = &loop.getBody()->front();
    op.moveBefore(next);
  }
}

/// ptxas would hoist the 64-bit products of narrower invariants out of `loop`,
/// and spill them. So the invariants are made to seem to depend on `counter`.
static void tieInvariants(ImplicitLocOpBuilder &b, scf::ForOp loop,
                          Value counter) {
  SetVector<Value> invariants;
  if (llvm::any_of(loop.getOps<arith::MulIOp>(),
                   [](Value product) { return product.getType().isIndex(); }))
    getUsedValuesDefinedAbove(loop.getRegion(), invariants);
  invariants.remove_if([](Value value) {
    return !value.getType().isIntOrIndex() || !takesRegister(value);
  });
  if (invariants.empty())
    return;
  Value runs =
      arith::CmpIOp::create(b,
                            loop.getUnsignedCmp() ? arith::CmpIPredicate::ult
                                                  : arith::CmpIPredicate::slt,
                            counter, loop.getUpperBound());
  for (Value value : invariants) {
    auto tied = arith::SelectOp::create(
        b, runs, value,
        arith::ConstantOp::create(b, b.getZeroAttr(value.getType())));
    value.replaceUsesWithIf(tied, [&](OpOperand &use) {
      Operation *user = use.getOwner();
      return loop->isProperAncestor(user) && user != tied &&
             user != runs.getDefiningOp();
    });
  }
}

/// LLVM would give each multiple of the counter a counter of its own.
static void hideCounter(scf::ForOp loop) {
  Value counter = loop.getInductionVar();
  if (!counter.getType().isInteger(32))
    return;
  auto b = ImplicitLocOpBuilder::atBlockBegin(loop.getLoc(), loop.getBody());
  Value copy =
      lowering::emitPureText(b, "mov.b32 $0, $1;", counter.getType(), counter)
          .front();
  counter.replaceAllUsesExcept(copy, copy.getDefiningOp());
  if (!tile::enclosesOp<LoopLikeOpInterface>(loop))
    tieInvariants(b, loop, copy);
}

/// The schedule puts the scalar code of a trip before its copies. Whether the
/// coordinates would then take the registers that loops and slots need.
static bool hasManyCoordinates(pipe::RoleOp role) {
  return role
      .walk([&](Block *block) {
        llvm::SmallDenseSet<Value, 16> coordinates;
        for (auto copy : block->getOps<pipe::CopyInOp>())
          coordinates.insert_range(
              llvm::make_filter_range(copy.getCoordinates(), takesRegister));
        return 4 * coordinates.size() > role.getRegisters()
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

void lowering::keepHelperLoopsLean(tile::LaunchOp launch) {
  for (auto role : launch.getOps<pipe::RoleOp>()) {
    // A role that copies rows has their indices as tiles.
    if (!tile::containsOp<pipe::FetchOp, pipe::FlushOp>(role) &&
        tile::containsOp(role, [](Operation *op) {
          return llvm::any_of(op->getResultTypes(), tile::isTile);
        })) {
      keepLoopsApart(role);
      continue;
    }
    bool isTight =
        role.getRegisters() < tmaRegisters || hasManyCoordinates(role);
    if (isTight) {
      role.walk<WalkOrder::PreOrder>(computeLate);
      role.walk(hideCounter);
    }
    // A fetch or a flush becomes a loop.
    role.walk([&](LoopLikeOpInterface loop) {
      keepLean(loop,
               !isTight && !tile::enclosesOp<LoopLikeOpInterface, pipe::FetchOp,
                                             pipe::FlushOp>(loop));
    });
  }
}

void lowering::shareBaseInWarp(pipe::RoleOp role, const Kernel &kernel) {
  if (role.getThreads() > 1 || role.getRegisters() >= tmaRegisters)
    return;
  // The role is in the branch that elects its thread.
  Emitter b(role.getLoc(), role->getParentOp());
  Value base = LLVM::IntToPtrOp::create(b, kernel.shared.getType(),
                                        b.makeUniform(LLVM::PtrToIntOp::create(
                                            b, b.getI32Type(), kernel.shared)));
  std::function<Value(Value)> rebase = [&](Value address) -> Value {
    if (address == kernel.shared)
      return base;
    auto step = address.getDefiningOp<LLVM::GEPOp>();
    Value from = step ? rebase(step.getBase()) : nullptr;
    if (!from)
      return nullptr;
    step = cast<LLVM::GEPOp>(b.clone(*step));
    step.getBaseMutable().assign(from);
    return step;
  };
  SetVector<Value> used;
  getUsedValuesDefinedAbove(role.getRegion(), used);
  for (Value value : used)
    if (Value address = rebase(value))
      replaceAllUsesInRegionWith(value, address, role.getRegion());
}
