//===- TensorMemory.cpp - Rings in tensor memory --------------------------===//

#include "TensorMemory.h"

#include "Arrays.h"
#include "Cooperation.h"
#include "InlinePtx.h"
#include "Moves.h"
#include "gpuc/Dialect/Pipe/Issuers.h"
#include "gpuc/Target/Registers.h"
#include "gpuc/Target/Tcgen05.h"
#include "gpuc/Target/TensorMemory.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

static constexpr unsigned maxTensorColumns = 512;

static Value toPointer(Emitter &b, Value address) {
  return LLVM::IntToPtrOp::create(
      b,
      b.getType<LLVM::LLVMPointerType>(
          static_cast<unsigned>(NVVM::NVVMMemorySpace::Tensor)),
      address);
}

void lowering::fenceBeforeSync(Emitter &b) {
  NVVM::Tcgen05FenceOp::create(b, NVVM::Tcgen05FenceKind::BEFORE_THREAD_SYNC);
}

void lowering::fenceAfterSync(Emitter &b) {
  NVVM::Tcgen05FenceOp::create(b, NVVM::Tcgen05FenceKind::AFTER_THREAD_SYNC);
}

Value lowering::isAnyNotOne(Emitter &b, ValueRange factors) {
  Value one = arith::ConstantOp::create(b, b.getF32FloatAttr(1)),
        differs = b.boolean(false);
  // A dead slot may hold poison.
  for (Value factor : factors)
    differs = arith::OrIOp::create(
        b, differs,
        arith::CmpFOp::create(b, arith::CmpFPredicate::UNE,
                              LLVM::FreezeOp::create(b, factor), one));
  return NVVM::VoteSyncOp::create(b, b.getI1Type(), b.i32(-1), differs,
                                  NVVM::VoteSyncKind::any);
}

static bool isTensorRing(Type type) {
  auto ring = dyn_cast<pipe::RingType>(type);
  return ring && ring.isInTensorMemory();
}

LogicalResult lowering::checkTensorMemoryUse(Operation *op) {
  if (llvm::none_of(op->getOperandTypes(), isTensorRing))
    return success();
  if (!pipe::getMark(op->getParentOfType<tile::LaunchOp>(),
                     pipe::kTensorColumnsAttr))
    return op->emitOpError("has no columns; run --pipe-allocate first");
  auto role = op->getParentOfType<pipe::RoleOp>();
  if (isa<pipe::AccumulateOp>(op)) {
    if (role.getThreads() != 1)
      return op->emitOpError("must be in a role of one thread");
    return success();
  }
  if (!isa<pipe::ReadOp, pipe::WriteOp, pipe::RescaleOp>(op))
    return op->emitOpError("cannot reach tensor memory");
  if (role.getThreads() % threadsPerGroup != 0 ||
      *role.getFirstWarp() % warpsPerGroup != 0)
    return op->emitOpError("must be in a role of whole warpgroups");
  if (auto rescale = dyn_cast<pipe::RescaleOp>(op);
      rescale &&
      tile::getLayout(rescale.getRows())->size(Input::Warp) != role.getWarps())
    return op->emitOpError(
        "has a tile that does not span the threads of its role");
  return success();
}

//===----------------------------------------------------------------------===//
// TensorAllocation
//===----------------------------------------------------------------------===//

TensorAllocation::TensorAllocation(tile::LaunchOp launch)
    : columns(pipe::getMark(launch, pipe::kTensorColumnsAttr).value_or(0)),
      offset(pipe::getMark(launch, pipe::kTensorBaseOffsetAttr).value_or(0)) {
  for (auto role : launch.getOps<pipe::RoleOp>())
    if (pipe::touchesTensorMemory(role))
      users.push_back(role);
  // Warp 0 has the barriers to see to.
  llvm::sort(users, [](pipe::RoleOp a, pipe::RoleOp b) {
    return a.getFirstWarp() < b.getFirstWarp();
  });
}

void TensorAllocation::allocate(Emitter &b, Value warp,
                                const Kernel &kernel) const {
  if (users.empty())
    return;
  b.when(b.equals(warp, *pipe::RoleOp(users.back()).getFirstWarp()), [&] {
    NVVM::Tcgen05AllocOp::create(b, b.advance(kernel.shared, offset),
                                 b.i32(columns), getCtaGroup(kernel.isPaired));
    NVVM::Tcgen05RelinquishAllocPermitOp::create(b,
                                                 getCtaGroup(kernel.isPaired));
  });
  fenceBeforeSync(b);
}

Value TensorAllocation::getAddress(Emitter &b, const Kernel &kernel) const {
  if (!users.empty())
    fenceAfterSync(b);
  // All the columns can be in only one place.
  if (users.empty() || columns == maxTensorColumns)
    return b.i32(0);
  return b.makeUniform(LLVM::LoadOp::create(b, b.getI32Type(),
                                            b.advance(kernel.shared, offset)));
}

void TensorAllocation::leave(Emitter &b, pipe::RoleOp role,
                             const Kernel &kernel) const {
  bool isUser = llvm::is_contained(users, role);
  if (isUser)
    fenceBeforeSync(b);
  if (kernel.isPaired) {
    // Any role may have arrived in the other CTA, which must outlive that.
    syncCluster(b);
  } else if (isUser) {
    unsigned warps = 0;
    for (pipe::RoleOp user : users)
      warps += user.getAllWarps();
    if (role.getThreads() == 1)
      NVVM::SyncWarpOp::create(b, b.i32(-1));
    b.syncRole({.threads = warps * threadsPerWarp, .barrier = b.i32(0)});
  }
  if (!isUser || role != users.back())
    return;
  const Role &own = kernel.roles.at(role);
  auto free = [&] {
    fenceAfterSync(b);
    NVVM::Tcgen05DeallocOp::create(b, toPointer(b, kernel.tensor),
                                   b.i32(columns),
                                   getCtaGroup(kernel.isPaired));
  };
  if (role.getAllWarps() == 1)
    free();
  else
    b.when(b.equals(b.add(own.warp, own.warpgroup), 0), free);
}

//===----------------------------------------------------------------------===//
// Between registers and tensor memory
//===----------------------------------------------------------------------===//

namespace {

/// The instructions that move one tile between registers and a slot.
class CellAccess {
public:
  using Instruction = TensorAccess::Instruction;

  /// Reports an error if no instructions join `registers` and the ring of `op`.
  template <typename Op, typename Adaptor>
  static FailureOr<CellAccess> create(Emitter &b, const Kernel &kernel, Op op,
                                      Adaptor adaptor,
                                      const Layout &registers) {
    pipe::RingType ring = op.getRing().getType();
    std::optional<TensorAccess> plan =
        planTensorAccess(registers, ring.getLayout(), ring.getElementBits());
    if (!plan)
      return op.emitOpError("has layouts that no tensor-memory access joins");
    return CellAccess(b, kernel.getRole(op), std::move(*plan), registers,
                      ring.getTile().getElementType(),
                      b.getSlotAddress(op.getRing(), adaptor.getRing().front(),
                                       adaptor.getSlot().front()));
  }

  ArrayRef<Instruction> getInstructions() const { return plan.instructions; }
  /// Whether this warp is the first of those that hold its elements.
  Value isFirstReplica() const { return isFirst; }

  void load(const Instruction &instruction, MutableArrayRef<Value> tile);
  void store(const Instruction &instruction, ArrayRef<Value> tile);
  void awaitLoads() {
    NVVM::Tcgen05WaitOp::create(b, NVVM::Tcgen05WaitKind::LOAD);
  }
  void awaitStores() {
    NVVM::Tcgen05WaitOp::create(b, NVVM::Tcgen05WaitKind::STORE);
  }

private:
  CellAccess(Emitter &b, const Role &role, TensorAccess access,
             const Layout &registers, Type element, Value slot);

  NVVM::Tcgen05LdStShape getShape() const {
    return plan.halfOffset ? NVVM::Tcgen05LdStShape::SHAPE_16X32BX2
                           : NVVM::Tcgen05LdStShape::SHAPE_32X32B;
  }
  Value getHalfOffset() {
    return plan.halfOffset ? b.i64(*plan.halfOffset) : Value();
  }
  Value getAddress(const Instruction &instruction) {
    return toPointer(b, b.add(start, instruction.lane * tensorLaneStride +
                                         instruction.column));
  }

  Emitter &b;
  TensorAccess plan;
  Type element;
  Value start, isFirst;
};

CellAccess::CellAccess(Emitter &b, const Role &role, TensorAccess access,
                       const Layout &registers, Type element, Value slot)
    : b(b), plan(std::move(access)), element(element),
      isFirst(b.boolean(true)) {
  auto forEachDigit = [&](ArrayRef<Mode> modes,
                          function_ref<void(Mode, Value)> visit) {
    Value rest = role.warp;
    for (Mode mode : modes) {
      visit(mode, arith::RemUIOp::create(b, rest, b.i32(mode.extent)));
      rest = arith::DivUIOp::create(b, rest, b.i32(mode.extent));
    }
  };
  Value quarter = arith::RemUIOp::create(b, role.warp, b.i32(warpsPerGroup));
  Value own = b.mul(quarter, threadsPerWarp * tensorLaneStride);
  forEachDigit(plan.warpColumns, [&](Mode mode, Value digit) {
    own = b.add(own, b.mul(digit, mode.stride));
  });
  start = b.add(slot, own);
  forEachDigit(registers.modes(Input::Warp), [&](Mode mode, Value digit) {
    if (mode.stride == 0)
      isFirst = b.both(isFirst, b.equals(digit, 0));
  });
}

void CellAccess::load(const Instruction &instruction,
                      MutableArrayRef<Value> tile) {
  int64_t perCell = 32 / tile::getStorageBits(element);
  int64_t count = std::ssize(instruction.registers) / perCell;
  Type word = b.getI32Type();
  Value cells = NVVM::Tcgen05LdOp::create(
      b, count == 1 ? word : VectorType::get(count, word), /*pack=*/false,
      getShape(), getAddress(instruction), getHalfOffset());
  const unsigned *next = instruction.registers.begin();
  for (Value cell : b.unpack(cells)) {
    if (perCell > 1)
      cell = LLVM::BitcastOp::create(b, b.getStoredVectorType(element, perCell),
                                     cell);
    for (Value value : b.unpackStored(cell, element))
      tile[*next++] = value;
  }
}

void CellAccess::store(const Instruction &instruction, ArrayRef<Value> tile) {
  SmallVector<Value> cells = b.packWords(llvm::map_to_vector(
      instruction.registers, [&](unsigned index) { return tile[index]; }));
  // LLVM would join neighbouring pairs by 64-bit shifts, and cut them again.
  if (tile::getStorageBits(element) < 32)
    for (Value &cell : cells)
      cell = emitPureText(b, "mov.b32 $0, $1;", cell.getType(), cell).front();
  NVVM::Tcgen05StOp::create(
      b, /*unpack=*/false, getShape(), getAddress(instruction),
      cells.size() == 1 ? cells.front() : b.pack(cells), getHalfOffset());
}

/// These go before the patterns for shared memory.
template <typename Op>
struct TensorPattern : OpConversionPattern<Op> {
  TensorPattern(const TypeConverter &converter, MLIRContext *context,
                const Kernel &kernel)
      : OpConversionPattern<Op>(converter, context, /*benefit=*/2),
        kernel(kernel) {}

  const Kernel &kernel;
};

struct LowerRing : TensorPattern<pipe::RingOp> {
  using TensorPattern::TensorPattern;

  LogicalResult
  matchAndRewrite(pipe::RingOp op, OpAdaptor,
                  ConversionPatternRewriter &rewriter) const override {
    if (!op.getType().isInTensorMemory())
      return failure();
    Emitter b(op.getLoc(), rewriter);
    rewriter.replaceOp(
        op, b.add(kernel.tensor, *op.getOffset() / tensorColumnBytes));
    return success();
  }
};

struct LowerRead : TensorPattern<pipe::ReadOp> {
  using TensorPattern::TensorPattern;

  LogicalResult
  matchAndRewrite(pipe::ReadOp op, OneToNOpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    if (!op.getRing().getType().isInTensorMemory())
      return failure();
    Emitter b(op.getLoc(), rewriter);
    const Layout &registers = *tile::getLayout(op.getType());
    FailureOr<CellAccess> access =
        CellAccess::create(b, kernel, op, adaptor, registers);
    if (failed(access))
      return failure();
    SmallVector<Value> tile(registers.size(Input::Register),
                            getPadding(b, {}, op.getType().getElementType()));
    // LLVM would not drop the loads of a part that nothing uses.
    auto pick =
        op->hasOneUse() ? dyn_cast<pipe::PickOp>(*op->user_begin()) : nullptr;
    auto isWanted = [&](int32_t reg) {
      return !pick || llvm::is_contained(pick.getRegisters(), reg);
    };
    for (const CellAccess::Instruction &instruction : access->getInstructions())
      if (llvm::any_of(instruction.registers, isWanted))
        access->load(instruction, tile);
    access->awaitLoads();
    rewriter.replaceOpWithMultiple(op, {tile});
    return success();
  }
};

struct LowerWrite : TensorPattern<pipe::WriteOp> {
  using TensorPattern::TensorPattern;

  LogicalResult
  matchAndRewrite(pipe::WriteOp op, OneToNOpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    pipe::RingType ring = op.getRing().getType();
    if (!ring.isInTensorMemory())
      return failure();
    Emitter b(op.getLoc(), rewriter);
    const Layout &registers = *tile::getLayout(op.getValue().getType());
    FailureOr<CellAccess> access =
        CellAccess::create(b, kernel, op, adaptor, registers);
    if (failed(access))
      return failure();
    if (registers.span(1) < ring.getLayout().size(Input::dim(1)))
      return op.emitOpError("has no registers for the padding of its rows");

    // An MMA sums over dead columns too, but keeps dead rows to themselves.
    SmallVector<Value> tile = adaptor.getValue();
    ThreadSlots slots(b, kernel.getRole(op), registers);
    for (auto [reg, value] : llvm::enumerate(tile))
      if (slots.isStaticallyLive(reg, 1) != true)
        value = choose(b, slots.isLive(reg), value,
                       getPadding(b, {}, value.getType()));
    b.when(access->isFirstReplica(), [&] {
      for (const CellAccess::Instruction &instruction :
           access->getInstructions())
        access->store(instruction, tile);
      access->awaitStores();
    });
    rewriter.eraseOp(op);
    return success();
  }
};

struct LowerRescale : TensorPattern<pipe::RescaleOp> {
  using TensorPattern::TensorPattern;

  /// Whether any thread of the warp has a factor other than 1.
  Value changesAnyRow(Emitter &b, pipe::RescaleOp op,
                      ValueRange factors) const {
    ThreadSlots slots(b, kernel.getRole(op),
                      *tile::getLayout(op.getFactors().getType()));
    Value one = arith::ConstantOp::create(b, b.getF32FloatAttr(1));
    SmallVector<Value> live;
    for (auto [reg, factor] : llvm::enumerate(factors))
      live.push_back(choose(b, slots.isLive(reg), factor, one));
    return isAnyNotOne(b, live);
  }

  LogicalResult
  matchAndRewrite(pipe::RescaleOp op, OneToNOpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter b(op.getLoc(), rewriter);
    const Layout &registers = *tile::getLayout(op.getRows());
    FailureOr<CellAccess> access =
        CellAccess::create(b, kernel, op, adaptor, registers);
    if (failed(access))
      return failure();
    auto getRow = [](const Layout &layout, int64_t reg) {
      return layout.contribution(Input::Register, reg).front();
    };
    DenseMap<int64_t, Value> factors;
    for (auto [reg, factor] : llvm::enumerate(adaptor.getFactors()))
      factors[getRow(*tile::getLayout(op.getFactors().getType()), reg)] =
          factor;

    Value runs = access->isFirstReplica();
    if (op.getMostlyOne())
      runs = b.both(runs, changesAnyRow(b, op, adaptor.getFactors()));
    b.when(runs, [&] {
      SmallVector<Value> tile(registers.size(Input::Register));
      for (const CellAccess::Instruction &instruction :
           access->getInstructions()) {
        access->load(instruction, tile);
        access->awaitLoads();
        for (ArrayRef rest = instruction.registers; !rest.empty();) {
          ArrayRef pair = rest.take_front(2);
          rest = rest.drop_front(pair.size());
          SmallVector<Value> old, by;
          for (unsigned reg : pair) {
            old.push_back(tile[reg]);
            by.push_back(factors.at(getRow(registers, reg)));
          }
          Value product = arith::MulFOp::create(b, b.pack(old), b.pack(by));
          for (auto [reg, value] : llvm::zip(pair, b.unpack(product)))
            tile[reg] = value;
        }
        access->store(instruction, tile);
      }
      access->awaitStores();
    });
    rewriter.eraseOp(op);
    return success();
  }
};

} // namespace

void lowering::populateTensorMemoryPatterns(const TypeConverter &converter,
                                            RewritePatternSet &patterns,
                                            const Kernel &kernel) {
  patterns.add<LowerRing, LowerRead, LowerWrite, LowerRescale>(
      converter, patterns.getContext(), kernel);
}
