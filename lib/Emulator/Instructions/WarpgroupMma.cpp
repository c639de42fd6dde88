//===- WarpgroupMma.cpp - wgmma -------------------------------------------===//
//
// The four warps meet at each wgmma, and the last to arrive computes it. The
// results are in the registers at once, but the registers and the shared
// operands count as in use until a wait covers the wgmma.
//
//===----------------------------------------------------------------------===//

#include "InstructionSet.h"
#include "Instructions/Qualifiers.h"
#include "Machine.h"
#include "Numerics.h"
#include "Report.h"
#include "SharedMatrix.h"
#include "Vectorize.h"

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

constexpr unsigned kWarpRows = 16;
constexpr unsigned kMaxColumns = 256;
constexpr unsigned kMaxDepth = kMmaRowBytes;

/// Lane 4g + q holds rows g and g + 8, and columns 2q and 2q + 1 of each eight.
/// So for one k, A varies with g alone and B with q alone, and the product is
/// computed in the registers' own layout.
struct Factors {
  unsigned depth = 0;
  /// [k][row / 8][lane]
  alignas(32) std::array<std::array<Lanes<float>, 2>, kMaxDepth> a;
  /// [column / 8][column % 2][k][q]
  std::array<std::array<std::array<std::array<float, 4>, kMaxDepth>, 2>,
             kMaxColumns / 8>
      b;
};

/// The four accumulator elements of each lane in eight columns:
/// [2 * (row / 8) + column % 2][lane]
using Tile = std::array<Lanes<float>, 4>;

GPUC_VECTORIZE void multiply(const Factors &factors, unsigned tile,
                             Tile &sums) {
  using Floats = float __attribute__((vector_size(32)));
  constexpr unsigned kVectors = sizeof(Lanes<float>) / sizeof(Floats);
  for (unsigned column = 0; column < 2; ++column) {
    Floats partial[2][kVectors] = {};
    for (unsigned k = 0; k < factors.depth; ++k) {
      const std::array<float, 4> &q = factors.b[tile][column][k];
      Floats b = {q[0], q[1], q[2], q[3], q[0], q[1], q[2], q[3]};
#pragma GCC unroll 8
      for (unsigned i = 0; i < 2 * kVectors; ++i) {
        Floats a;
        std::memcpy(&a, &factors.a[k][i / kVectors][i % kVectors * 8],
                    sizeof a);
        partial[i / kVectors][i % kVectors] += a * b;
      }
    }
    for (unsigned half = 0; half < 2; ++half)
      std::memcpy(sums[2 * half + column].data(), partial[half],
                  sizeof partial[half]);
  }
}

GPUC_VECTORIZE void addF32(Lanes<uint32_t> &__restrict row,
                           const Lanes<float> &__restrict sums,
                           LaneMask keeps) {
  for (unsigned lane = 0; lane < kWarpSize; ++lane)
    row[lane] = encodeF32(
        decodeF32(hasLane(keeps, lane) ? row[lane] : 0x80000000) + sums[lane]);
}

/// One warp's operands, each row with K contiguous.
struct Rows {
  std::array<OperandRow, kWarpRows> a;
  std::array<OperandRow, kMaxColumns> b;
};

void countCommonBits(const Rows &rows, unsigned tile, Tile &sums) {
  for (unsigned element = 0; element < sums.size(); ++element) {
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      const OperandRow &a = rows.a[lane / 4 + 8 * (element / 2)];
      const OperandRow &b = rows.b[8 * tile + lane % 4 * 2 + element % 2];
      unsigned count = 0;
      for (auto [x, y] : llvm::zip_equal(a.bytes, b.bytes))
        count += std::popcount(static_cast<uint8_t>(x & y));
      sums[element][lane] = count;
    }
  }
}

struct Mma {
  void operator()(Context &c) const;
  void perform(Context &last, const PendingMma &pending) const;
  SharedMatrix getMatrix(Context &c, uint64_t descriptor, bool isMnMajor) const;
  void readRegisterA(Context &c, Rows &rows) const;
  void claimRegisters(Context &c) const;
  void expandA(const Rows &rows, Factors &factors) const;
  void expandB(const Rows &rows, Factors &factors) const;
  void accumulate(Context &c, const Rows &rows, const Factors &factors) const;
  void addTile(Context &c, unsigned tile, const Tile &sums,
               LaneMask keeps) const;
  void trackGarbage(Context &c, const Rows &rows, LaneMask keeps) const;

  unsigned columns = 8;
  Type typeD = Type::F32;
  Type typeA = Type::F16;
  Type typeB = Type::F16;
  bool saturates = false;
  bool negates = false;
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
                                      std::max(getBits(typeA) / 8, 1U));
}

void Mma::readRegisterA(Context &c, Rows &rows) const {
  for (OperandRow &row : rows.a)
    row.hasGarbage = false;
  for (auto [r, operand] : llvm::enumerate(registersA)) {
    // Not a use: only the wgmma itself must follow a fence.
    RegisterState &state = c.registers.states[operand.index];
    uint32_t usedAtFence = state.usedAtFence;
    Lanes<uint32_t> values = c.read<uint32_t>(operand);
    state.usedAtFence = usedAtFence;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      OperandRow &row = rows.a[lane / 4 + 8 * (r % 2)];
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
    changesUse |=
        state.readingMma > registers.retiredMma ||
        (state.writingMma > registers.retiredMma &&
         state.mmaColumns != columns && state.mmaFence == registers.fences);
    state.writingMma = mmas.time;
    state.mmaColumns = columns;
    state.mmaFence = registers.fences;
  }
  if (needsFence && options.checkRaces)
    c.fail(ErrorKind::Race, "wgmma.fence is missing between an access to a "
                            "register and the wgmma that uses it");
  if (changesUse && options.checkRaces)
    c.fail(ErrorKind::Race, "an accumulator is in use by a different kind of "
                            "wgmma that may be in flight");
}

void Mma::expandA(const Rows &rows, Factors &factors) const {
  for (auto [row, operand] : llvm::enumerate(rows.a)) {
    std::array<float, kMaxDepth> values;
    factors.depth = decodeRow(operand, typeA, values.data());
    for (unsigned k = 0; k < factors.depth; ++k)
      std::fill_n(&factors.a[k][row / 8][row % 8 * 4], 4,
                  negates ? -values[k] : values[k]);
  }
}

void Mma::expandB(const Rows &rows, Factors &factors) const {
  for (unsigned column = 0; column < columns; ++column) {
    std::array<float, kMaxDepth> values;
    unsigned depth = decodeRow(rows.b[column], typeB, values.data());
    for (unsigned k = 0; k < depth; ++k)
      factors.b[column / 8][column % 2][k][column % 8 / 2] = values[k];
  }
}

void Mma::addTile(Context &c, unsigned tile, const Tile &sums,
                  LaneMask keeps) const {
  for (auto [element, sum] : llvm::enumerate(sums)) {
    unsigned index = 4 * tile + element;
    Lanes<uint32_t> &row =
        c.registers.rows[d[typeD == Type::F16 ? index / 2 : index].index];
    if (typeD == Type::F32) {
      addF32(row, sum, keeps);
      continue;
    }
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      uint32_t old = hasLane(keeps, lane) ? row[lane] : 0;
      if (typeD == Type::F16) {
        unsigned shift = 16 * (element % 2);
        uint32_t half = encodeF16(decodeF16(old >> shift) + sum[lane]);
        row[lane] = (row[lane] & ~(0xffffU << shift)) | half << shift;
      } else {
        // The sum of one instruction's integer products is below 2^24.
        int64_t total =
            static_cast<int32_t>(old) + static_cast<int64_t>(sum[lane]);
        row[lane] = saturates ? std::clamp<int64_t>(total, INT32_MIN, INT32_MAX)
                              : total;
      }
    }
  }
}

void Mma::trackGarbage(Context &c, const Rows &rows, LaneMask keeps) const {
  constexpr LaneMask kOneRow = 0xf;
  constexpr LaneMask kOneColumn = 0x11111111;
  std::array<LaneMask, 2> fromA = {};
  for (auto [row, operand] : llvm::enumerate(rows.a))
    fromA[row / 8] |= operand.hasGarbage ? kOneRow << row % 8 * 4 : 0;
  auto fromB = [&](unsigned index) {
    LaneMask lanes = 0;
    for (unsigned q = 0; q < 4; ++q)
      if (rows.b[index / 4 * 8 + 2 * q + index % 2].hasGarbage)
        lanes |= kOneColumn << q;
    return lanes;
  };
  for (auto [r, operand] : llvm::enumerate(d)) {
    LaneMask lanes = typeD == Type::F16
                         ? fromA[r % 2] | (fromB(2 * r) & fromB(2 * r + 1))
                         : fromA[r / 2 % 2] | fromB(r);
    RegisterState &state = c.registers.states[operand.index];
    state.undefined = (state.undefined & keeps) | lanes;
    if (lanes != 0)
      state.origin = c.pc;
  }
}

void Mma::accumulate(Context &c, const Rows &rows,
                     const Factors &factors) const {
  c.checkDefined(scaleD, "a predicate");
  LaneMask keeps = c.readPredicate(scaleD);
  for (unsigned tile = 0; tile < columns / 8; ++tile) {
    Tile sums;
    if (typeA == Type::B1)
      countCommonBits(rows, tile, sums);
    else
      multiply(factors, tile, sums);
    addTile(c, tile, sums, keeps);
  }
  trackGarbage(c, rows, keeps);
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
  Rows rows;
  Factors factors;
  if (!b.read(getReader(*warps.front(), common), cta, 0,
              {rows.b.data(), columns}))
    return;
  if (typeB != Type::B1)
    expandB(rows, factors);
  for (auto [index, warp] : llvm::enumerate(warps)) {
    Context c(*warp, warp->registers, last.instruction, last.pc, kAllLanes);
    if (!registersA.empty())
      readRegisterA(c, rows);
    else if (!a.read(getReader(*warp, clocks[index]), cta, index * kWarpRows,
                     rows.a))
      return;
    warp->mmas.time = issue.time;
    warp->mmas.pending.push_back(issue);
    claimRegisters(c);
    if (typeA != Type::B1)
      expandA(rows, factors);
    accumulate(c, rows, factors);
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

static void takeTypes(Decoder &d, Mma &mma) {
  mma.typeD = d.takeType({Type::F32, Type::F16, Type::S32});
  if (mma.typeD == Type::S32)
    mma.typeA = d.takeType({Type::S8, Type::U8, Type::B1});
  else if (mma.typeD == Type::F16)
    mma.typeA = d.takeType({Type::F16, Type::E4M3, Type::E5M2});
  else
    mma.typeA =
        d.takeType({Type::F16, Type::BF16, Type::TF32, Type::E4M3, Type::E5M2});

  if (getBits(mma.typeA) != 8)
    mma.typeB = d.takeType(mma.typeA);
  else if (isFloat(mma.typeA))
    mma.typeB = d.takeType({Type::E4M3, Type::E5M2});
  else
    mma.typeB = d.takeType({Type::S8, Type::U8});

  if (mma.typeA == Type::B1) {
    d.require("and");
    d.require("popc");
  } else if (mma.typeD == Type::S32) {
    mma.saturates = d.take("satfinite");
  }
}

static void takeShape(Decoder &d, Mma &mma) {
  std::string depth =
      "k" + std::to_string(8 * kMmaRowBytes / getBits(mma.typeA));
  for (mma.columns = kMaxColumns; mma.columns != 0; mma.columns -= 8) {
    bool exists =
        mma.typeD != Type::S32 || mma.columns < 32 || mma.columns % 16 == 0;
    if (exists && d.take("m64n" + std::to_string(mma.columns) + depth))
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
  takeTypes(d, mma);
  takeShape(d, mma);
  mma.d =
      d.destinations(Type::B32, mma.columns / (mma.typeD == Type::F16 ? 4 : 2));
  if (d.peekVectorSize() != 0)
    mma.registersA = d.sources(Type::B32, 4);
  else
    mma.descriptorA = d.source(Type::B64);
  mma.descriptorB = d.source(Type::B64);
  mma.scaleD = d.source(Type::Pred);
  if (mma.typeD != Type::S32) {
    mma.negates = takeFlag(d, 1, -1);
    mma.negates ^= takeFlag(d, 1, -1);
  }
  if (getBits(mma.typeA) == 16) {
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
