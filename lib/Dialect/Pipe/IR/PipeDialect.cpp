//===- PipeDialect.cpp - The dialect and its types ------------------------===//

#include "gpuc/Dialect/Pipe/Pipe.h"
#include "gpuc/Target/SharedLayouts.h"
#include "gpuc/Target/TensorMemory.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::pipe;

#include "gpuc/Dialect/Pipe/PipeOpsDialect.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "gpuc/Dialect/Pipe/PipeOpsTypes.cpp.inc"

void PipeDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "gpuc/Dialect/Pipe/PipeOps.cpp.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "gpuc/Dialect/Pipe/PipeOpsTypes.cpp.inc"
      >();
}

std::optional<unsigned> pipe::getMark(Operation *op, StringRef name) {
  if (auto mark = op->getAttrOfType<IntegerAttr>(name))
    return mark.getValue().getLimitedValue(UINT_MAX);
  return std::nullopt;
}

void pipe::setMark(Operation *op, StringRef name, unsigned value) {
  op->setAttr(name, Builder(op).getI64IntegerAttr(value));
}

void pipe::addToReport(Operation *op, StringRef key, Attribute value) {
  NamedAttrList report(op->getAttrOfType<DictionaryAttr>(kReportAttr));
  report.set(key, value);
  op->setAttr(kReportAttr, report.getDictionary(op->getContext()));
}

LogicalResult RingType::verify(function_ref<InFlightDiagnostic()> emitError,
                               RankedTensorType tile) {
  if (!tile::isInSharedMemory(tile) && !tile::isInTensorMemory(tile))
    return emitError()
           << "a ring holds tiles with a layout in shared or tensor memory";
  if (!tile::isValidTile(tile))
    return emitError() << "a ring cannot hold " << tile;
  return success();
}

const Layout &RingType::getLayout() const {
  return *tile::getLayout(getTile());
}

unsigned RingType::getElementBits() const {
  return tile::getStorageBits(getTile());
}

bool RingType::isInTensorMemory() const { return getLayout().isTensorMemory(); }

bool RingType::isPadded() const {
  return !llvm::equal(getLayout().inputSizes(), getTile().getShape());
}

int64_t RingType::getTileBytes() const {
  return getTile().getNumElements() * getElementBits() / 8;
}

int64_t RingType::getAlignment() const {
  return isInTensorMemory() ? tensorAlignment
                            : sharedAlignment(getLayout(), getElementBits());
}

int64_t RingType::getSlotBytes() const {
  return llvm::alignTo(isInTensorMemory()
                           ? tensorBytes(getLayout(), getElementBits())
                           : sharedBytes(getLayout(), getElementBits()),
                       getAlignment());
}
