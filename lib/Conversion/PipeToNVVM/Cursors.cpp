//===- Cursors.cpp - Where each role stands in its channels ---------------===//

#include "Cursors.h"

#include "gpuc/Target/Registers.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

std::optional<Cursors::Key> Cursors::getKey(Operation *op) {
  auto skip = dyn_cast<pipe::SkipOp>(op);
  if (!skip && !isa<pipe::AcquireOp, pipe::PeekOp, pipe::WaitOp>(op))
    return std::nullopt;
  bool isProducer = skip ? skip.getProducer() : !isa<pipe::WaitOp>(op);
  return Key(op->getParentOfType<pipe::RoleOp>(), op->getOperand(0),
             isProducer ? Barrier::Empty : Barrier::Full);
}

static std::optional<Cursors::Key> getMoved(Operation *op) {
  return isa<pipe::PeekOp>(op) ? std::nullopt : Cursors::getKey(op);
}

static bool holdsTiles(Operation *role) {
  return cast<pipe::RoleOp>(role).getThreads() >= threadsPerGroup;
}

Cursors::Cursors(tile::LaunchOp launch) {
  launch.walk([&](Operation *op) {
    std::optional<Key> key = getKey(op);
    if (!key)
      return;
    auto [role, channel, barrier] = *key;
    Cursor &cursor = cursors[*key];
    cursor.pairs = channel.getDefiningOp<pipe::ChannelOp>().getBarrierPairs();
    if (!llvm::isPowerOf2_32(cursor.pairs))
      cursor.form = holdsTiles(role) ? Form::Apart : Form::Packed;
    if (getMoved(op))
      ++cursor.moves[op->getBlock()];
  });
}

static Value load(Emitter &b, Value variable) {
  return LLVM::LoadOp::create(b, b.getI32Type(), variable);
}

/// Whether the variables of the two are equal whenever they have moved equally
/// often, and each block moves them equally often.
bool Cursors::keepStep(const Key &a, const Key &b) const {
  const Cursor &x = cursors.find(a)->second, &y = cursors.find(b)->second;
  return !x.moves.empty() && x.moves == y.moves && x.form == y.form &&
         (x.form == Form::Count || x.pairs == y.pairs);
}

/// The stores change no value. They show LLVM that loops need not carry it.
void Cursors::follow(const Key &follower, const Key &leader, Block &block,
                     int64_t ahead) const {
  const Cursor &to = cursors.find(follower)->second,
               &from = cursors.find(leader)->second;
  auto copy = [&](Emitter &b) {
    if (ahead == 0 || to.form == Form::Count)
      LLVM::StoreOp::create(b, b.add(load(b, from.slot), ahead), to.slot);
  };
  for (Operation &op : llvm::make_early_inc_range(block)) {
    std::optional<Key> moved = getMoved(&op);
    ahead += int(moved == follower) - int(moved == leader);
    if (!isa<scf::ForOp, scf::WhileOp, scf::IfOp>(op))
      continue;
    Emitter b(op.getLoc(), op.getContext());
    for (Region &region : op.getRegions()) {
      for (Block &nested : region) {
        follow(follower, leader, nested, ahead);
        b.setInsertionPointToStart(&nested);
        copy(b);
      }
    }
    b.setInsertionPointAfter(&op);
    copy(b);
  }
}

void Cursors::declare(Emitter &b) {
  auto declare = [&](int64_t initial) {
    Value variable = LLVM::AllocaOp::create(
        b, b.getType<LLVM::LLVMPointerType>(), b.getI32Type(), b.i32(1));
    LLVM::StoreOp::create(b, b.i32(initial), variable);
    return variable;
  };
  for (auto &[key, cursor] : cursors) {
    cursor.slot = declare(0);
    // A fresh barrier counts as having completed phase 1, so starting there
    // lets a producer through its first lap.
    if (cursor.form == Form::Apart)
      cursor.phase = declare(std::get<Barrier>(key) == Barrier::Empty);
    // Beside tiles, ptxas would keep what it derives from a shared cursor for
    // longer than it can afford.
    if (holdsTiles(std::get<Operation *>(key)))
      continue;
    auto keys = getKeys();
    auto leader = llvm::find_if(
        keys, [&](const Key &other) { return keepStep(other, key); });
    if (leader != keys.end() && *leader != key)
      follow(key, *leader, std::get<Operation *>(key)->getRegion(0).front(), 0);
  }
}

std::pair<Value, Value> Cursors::emitStep(Emitter &b, const Key &key,
                                          bool moves) const {
  const Cursor &cursor = cursors.find(key)->second;
  bool isProducer = std::get<Barrier>(key) == Barrier::Empty;
  auto update = [&](Value next, Value variable) {
    if (moves)
      LLVM::StoreOp::create(b, next, variable);
  };
  Value slot = load(b, cursor.slot);
  if (cursor.form == Form::Count) {
    update(b.add(slot, 1), cursor.slot);
    Value laps = arith::XOrIOp::create(
        b, arith::DivUIOp::create(b, slot, b.i32(cursor.pairs)),
        b.i32(isProducer));
    return {arith::RemUIOp::create(b, slot, b.i32(cursor.pairs)),
            arith::AndIOp::create(b, laps, b.i32(1))};
  }
  if (cursor.form == Form::Packed) {
    Value lap = arith::AndIOp::create(b, slot, b.i32(1));
    Value other = arith::XOrIOp::create(b, lap, b.i32(1));
    Value index = arith::DivUIOp::create(b, slot, b.i32(2));
    update(arith::SelectOp::create(b, b.equals(index, cursor.pairs - 1), other,
                                   b.add(slot, 2)),
           cursor.slot);
    return {index, isProducer ? other : lap};
  }
  Value phase = load(b, cursor.phase);
  Value next = b.add(slot, 1);
  Value wraps = b.equals(next, cursor.pairs);
  Value flip = arith::ExtUIOp::create(b, b.getI32Type(), wraps);
  update(arith::SelectOp::create(b, wraps, b.i32(0), next), cursor.slot);
  update(arith::XOrIOp::create(b, phase, flip), cursor.phase);
  return {slot, phase};
}
