//===- BalanceExponentials.cpp - Spare the special functions --------------===//
//
// The unit for special functions is so narrow that it can take longer for the
// exponentials of a loop than the tensor cores take for its MMAs. The FMA units
// then have time to spare, and compute a share of them as polynomials.
//
//===----------------------------------------------------------------------===//

#include "Costs.h"
#include "gpuc/Conversion/Passes.h"
#include "gpuc/Dialect/Tile/Rewrites.h"
#include "gpuc/Target/Machine.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

namespace gpuc {
#define GEN_PASS_DEF_BALANCEEXPONENTIALS
#include "gpuc/Conversion/Passes.h.inc"
} // namespace gpuc

using namespace mlir;
using namespace gpuc;
using tile::Polynomial;

/// Whether `op` is an approximate exponential, of which each thread has enough
/// to give away any share.
static bool isCandidate(Operation *op) {
  if (!tile::isApproximatePower(op))
    return false;
  Type type = op->getResult(0).getType();
  return tile::isInRegisters(type) &&
         Polynomial::rankColumns(*tile::getLayout(type)).size() >=
             2 * Polynomial::period;
}

/// The error of a cubic is a fifth of what rounding to f16 adds.
static unsigned chooseDegree(Operation *power) {
  return llvm::all_of(power->getUsers(),
                      [](Operation *user) {
                        return isa<arith::TruncFOp, tile::CastOp>(user) &&
                               isa<FloatType>(
                                   getElementTypeOrSelf(user->getResult(0))) &&
                               tile::getStorageBits(
                                   user->getResult(0).getType()) <= 16;
                      })
             ? 3
             : 4;
}

/// A polynomial that takes longer to issue than the special function takes to
/// run would slow down the other warps by more than it gives them.
static bool isCheapEnough(Polynomial polynomial, const Machine &machine) {
  return countPolynomialIssues(polynomial, machine) *
             machine.sfuPerCycle.value <
         2 * machine.fmaPerCycle.value;
}

static void balance(scf::ForOp loop, const Machine &machine) {
  SmallVector<Operation *> powers, onRegisters;
  for (Operation &op : *loop.getBody())
    if (isCandidate(&op) && isCheapEnough({0, chooseDegree(&op)}, machine))
      powers.push_back(&op);
  if (powers.empty())
    return;
  int64_t tensorCycles = 0;
  for (Operation &op : *loop.getBody()) {
    if (int64_t cycles = estimateCost(&op, machine).tensor)
      tensorCycles += cycles;
    else if (llvm::any_of(
                 llvm::concat<Value>(op.getOperands(), op.getResults()),
                 [](Value value) {
                   return tile::isInRegisters(value.getType());
                 }))
      onRegisters.push_back(&op);
  }

  auto tryShare = [&](unsigned share) {
    for (Operation *power : powers)
      Polynomial{share, chooseDegree(power)}.attachTo(power);
    return estimateCost(onRegisters, machine).issue;
  };
  // Without MMAs, memory is more likely to bound the loop than any unit.
  int64_t least = tryShare(0);
  if (tensorCycles == 0 || least <= tensorCycles)
    return;
  unsigned best = 0;
  for (unsigned share : llvm::seq_inclusive(1U, Polynomial::period))
    if (int64_t cycles = tryShare(share); cycles < least) {
      least = cycles;
      best = share;
    }
  tryShare(best);
  for (Operation *power : best ? powers : ArrayRef<Operation *>())
    tile::recordRewrite(power,
                        (Twine(best) + " of " + Twine(Polynomial::period) +
                         " exponentials are polynomials of degree " +
                         Twine(chooseDegree(power)))
                            .str());
}

namespace {
struct BalanceExponentials
    : gpuc::impl::BalanceExponentialsBase<BalanceExponentials> {
  void runOnOperation() override {
    for (auto launch : getOperation().getOps<tile::LaunchOp>()) {
      if (!launch.getOps<pipe::RoleOp>().empty())
        continue;
      const Machine *machine = tile::getMachine(launch);
      if (!machine)
        return signalPassFailure();
      launch.walk([&](scf::ForOp loop) { balance(loop, *machine); });
    }
  }
};
} // namespace
