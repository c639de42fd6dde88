//===- WarpgroupMma.cpp - wgmma -------------------------------------------===//
//
// The four warps meet at each wgmma, and the last to arrive computes it. The
// results are in the registers at once, but the registers and the shared
// operands count as in use until a wait covers the wgmma.
//
//===----------------------------------------------------------------------===//

#include "InstructionSet.h"
#include "Instructions/Qualifiers.h"
#include "Instructions/WarpgroupProduct.h"
#include "Machine.h"
#include "Report.h"

namespace gpuc::emulator {

/// The warps that have reached a wgmma, and the operands they must agree on.
struct PendingMma {
  uint32_t pc = 0;
  uint64_t descriptorA = 0;
  uint64_t descriptorB = 0;
  unsigned arrived = 0;
  bool isDone = false;
};

namespace {

struct Mma {
  void operator()(Context &c) const;
  void perform(Context &last, const PendingMma &pending) const;
  SharedMatrix getMatrix(Context &c, uint64_t descriptor, bool isMnMajor) const;
  void readRegisterA(Context &c, llvm::MutableArrayRef<OperandRow> rows) const;
  void claimRegisters(Context &c) const;

  WarpgroupProduct::Form form;
  bool transposesA = false;
  bool transposesB = false;
  Operands d;
  /// A is one or the other.
  Operands registersA;
  Operand descriptorA;
  Operand descriptorB;
  Operand scaleD;
};

SharedMatrix Mma::getMatrix(Context &c, uint64_t descriptor,
                            bool isMnMajor) const {
  constexpr uint64_t kUsedBits = 0xc00e'3fff'3fff'3fff;
  constexpr std::array kSwizzles = {Swizzle::None, Swizzle::Bytes128,
                                    Swizzle::Bytes64, Swizzle::Bytes32};
  if ((descriptor & ~kUsedBits) != 0 && c.warp.device.options.strict)
    c.fail(ErrorKind::Access, "illegal matrix descriptor " + toHex(descriptor) +
                                  ": reserved bits are set");
  return SharedMatrix::fromDescriptor(descriptor, kSwizzles[descriptor >> 62],
                                      isMnMajor,
                                      std::max(getBits(form.typeA) / 8, 1U));
}

void Mma::readRegisterA(Context &c,
                        llvm::MutableArrayRef<OperandRow> rows) const {
  for (OperandRow &row : rows)
    row.hasGarbage = false;
  for (auto [r, operand] : llvm::enumerate(registersA)) {
    // Not a use: only the wgmma itself must follow a fence.
    RegisterState &state = c.registers.states[operand.index];
    uint32_t usedAtFence = state.usedAtFence;
    Lanes<uint32_t> values = c.read<uint32_t>(operand);
    state.usedAtFence = usedAtFence;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      OperandRow &row = rows[lane / 4 + 8 * (r % 2)];
      std::memcpy(&row.bytes[lane % 4 * 4 + r / 2 * 16], &values[lane], 4);
      row.hasGarbage |= hasLane(state.undefined, lane);
    }
  }
}

void Mma::claimRegisters(Context &c) const {
  RegisterFile &registers = c.registers;
  MmaGroups &mmas = c.warp.mmas;
  const Options &options = c.warp.device.options;
  bool needsFence = registers.fences == 1;
  bool changesUse = false;
  // Compilers move register code below the fence, where ptxas puts it right. So
  // one fence for each group is enough, but for strict mode.
  auto check = [&](const RegisterState &state) {
    needsFence |= (state.usedAtFence == registers.fences && !mmas.isFenced) ||
                  (state.computedAtFence == registers.fences && options.strict);
  };
  for (const Operand &operand : registersA) {
    RegisterState &state = registers.states[operand.index];
    check(state);
    if (uint32_t pc = std::exchange(state.redefinedAt, 0);
        pc != 0 && state.readingMma > registers.retiredMma)
      reportInFlight({&c.warp, pc, kAllLanes}, state.readingMma,
                     "an operand is overwritten");
    state.readingMma = mmas.time;
  }
  for (const Operand &operand : d) {
    RegisterState &state = registers.states[operand.index];
    check(state);
    changesUse |= state.readingMma > registers.retiredMma ||
                  (state.writingMma > registers.retiredMma &&
                   state.mmaColumns != form.columns &&
                   state.mmaFence == registers.fences);
    state.writingMma = mmas.time;
    state.mmaColumns = form.columns;
    state.mmaFence = registers.fences;
  }
  if (needsFence && options.checkRaces)
    c.fail(ErrorKind::Race, "wgmma.fence is missing between an access to a "
                            "register and the wgmma that uses it");
  if (changesUse && options.checkRaces)
    c.fail(ErrorKind::Race, "an accumulator is in use by a different kind of "
                            "wgmma that may be in flight");
}

void Mma::perform(Context &last, const PendingMma &pending) const {
  Cta &cta = last.warp.cta;
  unsigned group = last.warp.index / kWarpsPerWarpgroup;
  auto warps = llvm::ArrayRef(cta.warps).slice(group * kWarpsPerWarpgroup,
                                               kWarpsPerWarpgroup);
  Actors &agent = cta.warpgroups[group].mmaAgent;
  if (!agent)
    agent = cta.cluster.addAgent(getSite(last));
  MmaGroups::Issue issue{.time = last.warp.mmas.time + 1, .pc = last.pc};
  auto getReader = [&](Warp &warp, const Clock &clock) {
    return Accessor::forAgent(warp, last.pc, clock, agent, issue.time,
                              Access::AsyncProxy);
  };

  // Each warp reads its own rows of A, but all of B.
  std::array<Clock, kWarpsPerWarpgroup> clocks;
  for (auto [warp, clock, time] :
       llvm::zip_equal(warps, clocks, issue.warpTimes)) {
    time = warp->order.getTime();
    clock = warp->order.snapshot(kAllLanes);
  }
  Clock common = clocks.front();
  for (const Clock &clock : llvm::drop_begin(clocks))
    common.meet(clock);

  SharedMatrix a = getMatrix(last, pending.descriptorA, transposesA);
  SharedMatrix b = getMatrix(last, pending.descriptorB, transposesB);
  WarpgroupProduct product(form);
  if (!b.read(getReader(*warps.front(), common), cta, 0,
              {product.b.data(), form.columns}))
    return;
  product.expandB();
  for (auto [index, warp] : llvm::enumerate(warps)) {
    Context c(*warp, warp->registers, last.instruction, last.pc, kAllLanes);
    if (!registersA.empty())
      readRegisterA(c, product.a);
    else if (!a.read(getReader(*warp, clocks[index]), cta,
                     index * WarpgroupProduct::kRows, product.a))
      return;
    warp->mmas.time = issue.time;
    warp->mmas.pending.push_back(issue);
    claimRegisters(c);
    c.checkDefined(scaleD, "a predicate");
    product.accumulate(c, d, c.readPredicate(scaleD));
  }

  auto getKey = [](const SharedMatrix &m) {
    return static_cast<unsigned>(m.swizzle) << 2 | (m.isMnMajor ? 2 : 0) |
           (m.baseOffset != 0 ? 1 : 0);
  };
  bool inRegisters = !registersA.empty();
  last.warp.device.noteModes(
      last.instruction, (inRegisters ? 0xff : getKey(a)) << 8 | getKey(b), [&] {
        return "a=" + (inRegisters ? "registers" : a.describeModes()) +
               " b=" + b.describeModes();
      });
}

void Mma::operator()(Context &c) const {
  Warp &warp = c.warp;
  unsigned group = warp.index / kWarpsPerWarpgroup;
  if (c.active != kAllLanes ||
      (group + 1) * kWarpsPerWarpgroup > warp.cta.warps.size())
    return c.fail(ErrorKind::Access,
                  "wgmma needs all 128 threads of a warpgroup");
  PendingMma own{c.pc, c.readUniform(descriptorA, "a matrix descriptor"),
                 c.readUniform(descriptorB, "a matrix descriptor")};
  if (c.failed())
    return;

  std::shared_ptr<PendingMma> &slot = warp.cta.warpgroups[group].mma;
  if (!slot)
    slot = std::make_shared<PendingMma>(own);
  std::shared_ptr<PendingMma> pending = slot;
  if (pending->pc != own.pc)
    return c.fail(
        ErrorKind::Access,
        "the warps of a warpgroup execute different wgmmas; the other "
        "is " +
            describeInstruction(warp.device, pending->pc));
  if (pending->descriptorA != own.descriptorA ||
      pending->descriptorB != own.descriptorB)
    return c.fail(ErrorKind::Access,
                  "illegal matrix descriptor: the warps of a "
                  "warpgroup disagree about it");
  if (++pending->arrived == kWarpsPerWarpgroup) {
    slot = nullptr;
    pending->isDone = true;
    return perform(c, *pending);
  }
  warp.block(c, {[pending](Context &) { return pending->isDone; },
                 [] { return "the rest of its warpgroup"; }});
}

} // namespace

//===----------------------------------------------------------------------===//
// Decoding
//===----------------------------------------------------------------------===//

static void requireHopper(Decoder &d) {
  if (d.getArchitecture() != 90 || !d.hasChipFeatures())
    d.unsupported("needs the target sm_90a");
  d.requireSyncAligned();
}

static void takeTypes(Decoder &d, WarpgroupProduct::Form &form) {
  form.typeD = d.takeType({Type::F32, Type::F16, Type::S32});
  if (form.typeD == Type::S32)
    form.typeA = d.takeType({Type::S8, Type::U8, Type::B1});
  else if (form.typeD == Type::F16)
    form.typeA = d.takeType({Type::F16, Type::E4M3, Type::E5M2});
  else
    form.typeA =
        d.takeType({Type::F16, Type::BF16, Type::TF32, Type::E4M3, Type::E5M2});

  if (getBits(form.typeA) != 8)
    form.typeB = d.takeType(form.typeA);
  else if (isFloat(form.typeA))
    form.typeB = d.takeType({Type::E4M3, Type::E5M2});
  else
    form.typeB = d.takeType({Type::S8, Type::U8});

  if (form.typeA == Type::B1) {
    d.require("and");
    d.require("popc");
  } else if (form.typeD == Type::S32) {
    form.saturates = d.take("satfinite");
  }
}

static void takeShape(Decoder &d, WarpgroupProduct::Form &form) {
  std::string depth =
      "k" + std::to_string(8 * kMmaRowBytes / getBits(form.typeA));
  for (form.columns = WarpgroupProduct::kMaxColumns; form.columns != 0;
       form.columns -= 8) {
    bool exists =
        form.typeD != Type::S32 || form.columns < 32 || form.columns % 16 == 0;
    if (exists && d.take("m64n" + std::to_string(form.columns) + depth))
      return;
  }
  d.unsupported("there is no such shape for these types");
}

/// Returns whether the constant is `ifTrue`.
static bool takeFlag(Decoder &d, int64_t ifFalse, int64_t ifTrue) {
  int64_t value = d.immediate();
  if (value != ifFalse && value != ifTrue)
    d.malformed("expected " + llvm::Twine(ifFalse) + " or " +
                llvm::Twine(ifTrue));
  return value == ifTrue;
}

static Action decodeMma(Decoder &d) {
  requireHopper(d);
  if (d.has("sp"))
    d.unsupported("sparse MMA is not emulated");
  Mma mma;
  takeTypes(d, mma.form);
  takeShape(d, mma.form);
  mma.d = d.destinations(Type::B32, mma.form.columns /
                                        (mma.form.typeD == Type::F16 ? 4 : 2));
  if (d.peekVectorSize() != 0)
    mma.registersA = d.sources(Type::B32, 4);
  else
    mma.descriptorA = d.source(Type::B64);
  mma.descriptorB = d.source(Type::B64);
  mma.scaleD = d.source(Type::Pred);
  if (mma.form.typeD != Type::S32) {
    mma.form.negates = takeFlag(d, 1, -1);
    mma.form.negates ^= takeFlag(d, 1, -1);
  }
  if (getBits(mma.form.typeA) == 16) {
    mma.transposesA = mma.descriptorA && takeFlag(d, 0, 1);
    mma.transposesB = takeFlag(d, 0, 1);
  }

  for (const Operand &operand :
       llvm::concat<const Operand>(mma.d, mma.registersA))
    if (operand.kind != Operand::Kind::Register)
      d.malformed("the fragments must be registers");
  return mma;
}

static Action decodeFence(Decoder &d) {
  requireHopper(d);
  return [](Context &c) {
    ++c.registers.fences;
    c.warp.mmas.isFenced = true;
  };
}

static Action decodeCommit(Decoder &d) {
  requireHopper(d);
  return [](Context &c) {
    c.warp.mmas.commits.commit(c.warp.mmas.time);
    c.warp.mmas.isFenced = false;
  };
}

static Action decodeWait(Decoder &d) {
  requireHopper(d);
  uint64_t pending = d.immediate();
  return [=](Context &c) {
    Warp &warp = c.warp;
    uint32_t until = warp.mmas.commits.getCompleted(pending);
    if (until <= c.registers.retiredMma)
      return;
    auto retired = warp.mmas.pending.begin() + (until - c.registers.retiredMma);
    c.registers.retiredMma = until;

    // A wgmma cannot complete before all four warps have issued it, which lets
    // one thread release a buffer for its whole warpgroup.
    unsigned group = warp.index / kWarpsPerWarpgroup;
    warp.order.learn(c.active, warp.cta.warpgroups[group].mmaAgent, until);
    for (auto [index, time] : llvm::enumerate(std::prev(retired)->warpTimes)) {
      const Warp &member = *warp.cta.warps[group * kWarpsPerWarpgroup + index];
      warp.order.learn(c.active, {member.order.getBlock(), kAllLanes}, time,
                       Conveys::Execution);
    }
    warp.mmas.pending.erase(warp.mmas.pending.begin(), retired);
  };
}

void addWarpgroupMmaInstructions(InstructionSet &set) {
  set.add("wgmma.mma_async", decodeMma);
  set.add("wgmma.fence", decodeFence);
  set.add("wgmma.commit_group", decodeCommit);
  set.add("wgmma.wait_group", decodeWait);
}

} // namespace gpuc::emulator
