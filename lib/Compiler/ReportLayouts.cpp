//===- ReportLayouts.cpp - List the layouts of a kernel's tiles -----------===//

#include "Report.h"
#include "gpuc/Conversion/Scratch.h"
#include "gpuc/Dialect/Pipe/Pipe.h"

#include "mlir/Pass/Pass.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace gpuc;

static StringAttr describe(Builder &b, const Layout &layout) {
  return b.getStringAttr(llvm::formatv("{0}", layout).str());
}

/// The entry for a tile of `type` that `op` makes.
static NamedAttrList describeTile(Builder &b, Operation *op, StringRef name,
                                  RankedTensorType type) {
  std::string text;
  llvm::raw_string_ostream os(text);
  for (int64_t extent : type.getShape())
    os << extent << 'x';
  os << type.getElementType();
  NamedAttrList entry;
  entry.set("location", LocationAttr(op->getLoc()));
  entry.set("op", b.getStringAttr(name));
  entry.set("type", b.getStringAttr(text));
  entry.set("layout", describe(b, *tile::getLayout(type)));
  entry.set("element_bits", b.getI64IntegerAttr(tile::getStorageBits(type)));
  return entry;
}

/// What `op` does with a ring that it takes; "" if it accesses no element.
static StringRef describeUse(Operation *op) {
  return TypeSwitch<Operation *, StringRef>(op)
      .Case([](pipe::CopyInOp) { return "written by TMA"; })
      .Case([](pipe::CopyOutOp) { return "read by TMA"; })
      .Case([](pipe::FetchOp) {
        return "written by threads, from global memory";
      })
      .Case([](pipe::FlushOp) { return "read by threads, for global memory"; })
      .Case([](pipe::ReadOp) { return "read into registers"; })
      .Case([](pipe::WriteOp) { return "written from registers"; })
      .Case([](pipe::MmaOp) { return "read by the tensor cores"; })
      .Case([](pipe::AccumulateOp) { return "used by the tensor cores"; })
      .Case([](pipe::RescaleOp) { return "rescaled in place"; })
      .Case<pipe::ChannelOp, pipe::ViewOp>([](auto) { return ""; })
      .Default(
          [](Operation *other) { return other->getName().getStringRef(); });
}

static Attribute describeRing(Builder &b, TypedValue<pipe::RingType> ring) {
  // Uses are listed newest first.
  auto users = llvm::to_vector(ring.getUsers());
  llvm::SetVector<Attribute> accesses;
  for (Operation *user : llvm::reverse(users)) {
    if (describeUse(user).empty())
      continue;
    NamedAttrList access;
    access.set("location", LocationAttr(user->getLoc()));
    access.set("by", b.getStringAttr(describeUse(user)));
    if (auto read = dyn_cast<pipe::ReadOp>(user))
      access.set("registers", describe(b, *tile::getLayout(read.getType())));
    if (auto write = dyn_cast<pipe::WriteOp>(user))
      access.set("registers",
                 describe(b, *tile::getLayout(write.getValue().getType())));
    accesses.insert(access.getDictionary(b.getContext()));
  }
  Operation *op = ring.getDefiningOp();
  NamedAttrList entry = describeTile(
      b, op, isa<pipe::ViewOp>(op) ? "view of a ring of" : "ring of",
      ring.getType().getTile());
  entry.set("accesses", b.getArrayAttr(accesses.getArrayRef()));
  return entry.getDictionary(b.getContext());
}

/// An unrolled loop repeats its ops, so each entry is kept once.
static ArrayAttr listLayouts(tile::LaunchOp launch) {
  Builder b(launch);
  llvm::SetVector<Attribute> entries;
  launch.walk([&](Operation *op) {
    // An await only hands on its MMA's result.
    if (isa<pipe::AwaitOp>(op))
      return;
    for (Value result : op->getResults()) {
      if (auto ring = dyn_cast<TypedValue<pipe::RingType>>(result))
        entries.insert(describeRing(b, ring));
      if (!tile::isInRegisters(result.getType()))
        continue;
      NamedAttrList entry =
          describeTile(b, op, op->getName().stripDialect(),
                       cast<RankedTensorType>(result.getType()));
      entry.set("scratch_bytes", b.getI64IntegerAttr(getScratchBytes(op)));
      entries.insert(entry.getDictionary(b.getContext()));
    }
  });
  return b.getArrayAttr(entries.getArrayRef());
}

namespace {
struct ReportLayouts : PassWrapper<ReportLayouts, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ReportLayouts)

  void runOnOperation() override {
    getOperation()->walk([](tile::LaunchOp launch) {
      pipe::addToReport(launch, "layouts", listLayouts(launch));
    });
  }
};
} // namespace

std::unique_ptr<Pass> gpuc::createReportLayouts() {
  return std::make_unique<ReportLayouts>();
}
