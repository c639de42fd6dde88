//===- Debugging.cpp - Printing and assertions ----------------------------===//

#include "Functions.h"
#include "Scalars.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

/// CUDA's `printf` takes no more arguments.
static constexpr size_t maxPrintedValues = 32;

static Value toGeneric(Emitter &b, Value pointer) {
  return LLVM::AddrSpaceCastOp::create(b, b.getType<LLVM::LLVMPointerType>(),
                                       pointer);
}

static Value defineText(Emitter &b, StringRef text) {
  std::string bytes = text.str();
  std::ranges::replace(bytes, '\0', ' ');
  bytes.push_back('\0');
  return toGeneric(
      b,
      defineConstant(b, LLVM::LLVMArrayType::get(b.getI8Type(), bytes.size()),
                     b.getStringAttr(bytes), /*alignment=*/1));
}

static Value isFirstThread(Emitter &b, const Role &role) {
  if (role.threads == 1)
    return b.boolean(true);
  Value isFirstLane = b.equals(role.lane, 0);
  return b.both(isFirstLane, b.equals(role.warp, 0));
}

/// The C format for a line of `op` that starts with `rank` coordinates.
static std::string getFormat(tile::PrintOp op, size_t rank) {
  std::string format;
  if (rank != 0)
    format =
        "[" + llvm::join(SmallVector<StringRef>(rank, "%lld"), ", ") + "] ";
  unsigned next = 0;
  for (StringRef rest = op.getFormat(); !rest.empty();) {
    if (rest.consume_front("{}")) {
      format += isa<FloatType>(getElementTypeOrSelf(op.getArgs()[next++]))
                    ? "%g"
                    : "%lld";
      continue;
    }
    format.append(rest.front() == '%' ? 2 : 1, rest.front());
    rest = rest.drop_front();
  }
  return format + "\n";
}

/// The 64 bits that `getFormat` expects for `value`.
static Value promote(Emitter &b, Value value) {
  Type type = value.getType();
  if (isa<IntegerType>(type))
    return resizeInteger(b, value, 64, /*isSigned=*/!type.isInteger(1));
  return b.toBits(type.isIndex() ? value
                                 : convertFloat(b, value, b.getF64Type()));
}

static void emitAssertFailure(Emitter &b, Operation *op, StringRef message) {
  auto place = op->getLoc()->findInstanceOf<FileLineColLoc>();
  Value text = defineText(b, message);
  Value file = defineText(b, place ? place.getFilename().getValue() : "");
  Value function =
      defineText(b, op->getParentOfType<LLVM::LLVMFuncOp>().getName());
  callExternal(b, "__assertfail", b.getType<LLVM::LLVMVoidType>(),
               {text, file, b.i32(place ? place.getLine() : 0), function,
                /*charSize=*/b.i64(1)});
}

namespace {

struct LowerPrint : KernelPattern<tile::PrintOp> {
  using KernelPattern::KernelPattern;

  LogicalResult
  matchAndRewrite(tile::PrintOp op, OneToNOpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    const Layout *layout = nullptr;
    size_t rank = 0;
    for (Type type : op.getArgs().getTypes()) {
      if (!tile::isTile(type))
        continue;
      if (layout && layout != tile::getLayout(type))
        return rewriter.notifyMatchFailure(op, "needs tiles of one layout");
      layout = tile::getLayout(type);
      rank = tile::getShape(type).size();
    }
    size_t count = rank + op.getArgs().size();
    if (count > maxPrintedValues)
      return op.emitOpError() << "can print at most " << maxPrintedValues
                              << " coordinates and values in a line";

    Emitter b(op.getLoc(), rewriter);
    Value buffer;
    {
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPointToStart(
          &op->getParentOfType<LLVM::LLVMFuncOp>().front());
      buffer = LLVM::AllocaOp::create(
          b, b.getType<LLVM::LLVMPointerType>(), b.getI64Type(),
          b.i32(std::max<size_t>(count, 1)), /*alignment=*/8);
    }
    Value format = defineText(b, getFormat(op, rank));
    auto printLine = [&](Scalars values, int64_t reg) {
      for (auto [type, scalars] :
           llvm::zip(op.getArgs().getTypes(), adaptor.getArgs()))
        values.push_back(scalars[tile::isTile(type) ? reg : 0]);
      for (auto [index, value] : llvm::enumerate(values))
        LLVM::StoreOp::create(b, promote(b, value),
                              b.advance(buffer, 8 * index));
      callExternal(b, "vprintf", b.getI32Type(), {format, buffer});
    };

    const Role &role = kernel.getRole(op);
    if (!layout) {
      b.when(isFirstThread(b, role), [&] { printLine({}, 0); });
    } else {
      ThreadSlots slots(b, role, *layout);
      for (int64_t reg : llvm::seq(slots.size())) {
        Scalars coordinates;
        for (unsigned axis : llvm::seq(rank))
          coordinates.push_back(slots.getCoordinate(reg, axis));
        b.when(slots.isOwner(reg), [&] { printLine(coordinates, reg); });
      }
    }
    rewriter.eraseOp(op);
    return success();
  }
};

/// A thread reports once, however many of its elements are false.
template <typename Op>
struct LowerAssert : KernelPattern<Op> {
  using KernelPattern<Op>::KernelPattern;

  static StringRef getMessage(tile::AssertOp op) { return op.getMessage(); }
  static StringRef getMessage(cf::AssertOp op) { return op.getMsg(); }

  LogicalResult
  matchAndRewrite(Op op, typename KernelPattern<Op>::OneToNOpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter b(op.getLoc(), rewriter);
    const Role &role = this->kernel.getRole(op);
    std::optional<ThreadSlots> slots;
    if (const Layout *layout = tile::getLayout(op->getOperand(0).getType()))
      slots.emplace(b, role, *layout);
    Value yes = b.boolean(true), holds = yes;
    // Unlike an `or`, a select keeps out the poison of a dead slot.
    for (auto [reg, condition] : llvm::enumerate(adaptor.getOperands().front()))
      holds = b.both(
          holds, arith::SelectOp::create(
                     b, slots ? slots->isOwner(reg) : isFirstThread(b, role),
                     condition, yes));
    b.when(arith::XOrIOp::create(b, holds, yes),
           [&] { emitAssertFailure(b, op, getMessage(op)); });
    rewriter.eraseOp(op);
    return success();
  }
};

} // namespace

void lowering::populateDebuggingPatterns(const TypeConverter &converter,
                                         RewritePatternSet &patterns,
                                         const Kernel &kernel) {
  patterns
      .add<LowerPrint, LowerAssert<tile::AssertOp>, LowerAssert<cf::AssertOp>>(
          converter, patterns.getContext(), kernel);
}
