//===- TileDialect.cpp - The dialect and its attributes -------------------===//

#include "gpuc/Dialect/Tile/Assumptions.h"
#include "gpuc/Dialect/Tile/Pins.h"
#include "gpuc/Dialect/Tile/Rewrites.h"
#include "gpuc/Dialect/Tile/Tile.h"
#include "gpuc/Target/Machine.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Transforms/InliningUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

#include "gpuc/Dialect/Tile/TileOpsDialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "gpuc/Dialect/Tile/TileAttributes.cpp.inc"

namespace {
struct LayoutAliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Attribute attr, raw_ostream &os) const override {
    auto layout = dyn_cast<LayoutAttr>(attr);
    if (!layout)
      return AliasResult::NoAlias;
    os << (layout.getLayout().isShared() ? "shared" : "registers");
    return AliasResult::FinalAlias;
  }
};

/// Any tile op may move into a caller, and any callee into a tile op's region.
struct Inlining : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(Region * /*dest*/, Region * /*source*/,
                       bool /*wouldBeCloned*/,
                       IRMapping & /*mapping*/) const override {
    return true;
  }
  bool isLegalToInline(Operation * /*op*/, Region * /*dest*/,
                       bool /*wouldBeCloned*/,
                       IRMapping & /*mapping*/) const override {
    return true;
  }
};
} // namespace

void TileDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "gpuc/Dialect/Tile/TileOps.cpp.inc"
      >();
  addAttributes<LayoutAttr>();
  addInterfaces<Inlining, LayoutAliases>();
}

Operation *TileDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                            Type type, Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

//===----------------------------------------------------------------------===//
// Marks on other dialects' ops
//===----------------------------------------------------------------------===//

LogicalResult TileDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attr) {
  if (attr.getName() == kIndependentAttr || attr.getName() == kAssumptionAttr ||
      attr.getName() == kMostlyIdentityAttr)
    return success();
  if (std::optional<LogicalResult> result = verifyPin(op, attr))
    return *result;
  if (attr.getName() == kZeroedAttr) {
    if (isa<memref::AllocOp>(op) && isa<UnitAttr>(attr.getValue()))
      return success();
    return op->emitError() << attr.getName()
                           << " is for a 'memref.alloc', and takes no value";
  }
  if (attr.getName() != kTargetAttr)
    return op->emitError() << "unknown attribute " << attr.getName();
  if (!isa<ModuleOp>(op))
    return op->emitError() << attr.getName() << " is for the module";
  auto name = dyn_cast<StringAttr>(attr.getValue());
  if (!name || !Machine::lookup(name))
    return op->emitError() << "unknown target " << attr.getValue();
  return success();
}

LogicalResult TileDialect::verifyRegionArgAttribute(Operation *op,
                                                    unsigned regionIndex,
                                                    unsigned argIndex,
                                                    NamedAttribute attr) {
  StringRef name = attr.getName();
  auto fail = [&] {
    return op->emitError() << "'" << name << "' on argument " << argIndex
                           << " ";
  };
  if (name == kNameAttr)
    return isa<StringAttr>(attr.getValue()) ? success()
                                            : fail() << "must be a string";
  if (!llvm::is_contained({kAlignAttr, kMayAliasAttr, kReadAttr, kWrittenAttr},
                          name))
    return fail() << "is not a known attribute";

  auto function = dyn_cast<FunctionOpInterface>(op);
  if (!function || !isa<MemRefType>(function.getArgumentTypes()[argIndex]))
    return fail() << "needs a memref";
  if (name != kAlignAttr)
    return isa<UnitAttr>(attr.getValue()) ? success()
                                          : fail() << "takes no value";
  auto bytes = dyn_cast<IntegerAttr>(attr.getValue());
  if (!bytes || !bytes.getValue().isPowerOf2() || bytes.getValue().ugt(4096))
    return fail() << "must be a power of two, up to 4096";
  return success();
}

/// Internal, on the module: a dictionary of changes to the target's
/// description.
static constexpr StringLiteral changesAttr = "gpuc.machine";

static const Machine *applyChanges(Operation *module, const Machine *machine) {
  auto dictionary = module->getAttrOfType<DictionaryAttr>(changesAttr);
  if (!dictionary || !machine)
    return machine;
  SmallVector<std::pair<StringRef, int64_t>> changes;
  for (NamedAttribute change : dictionary) {
    auto number = dyn_cast<IntegerAttr>(change.getValue());
    changes.emplace_back(change.getName(),
                         number ? number.getValue().trySExtValue().value_or(0)
                                : 0);
  }
  machine = machine->with(changes);
  if (!machine)
    emitError(module->getLoc())
        << "'" << changesAttr
        << "' has an unknown name or a value out of range";
  return machine;
}

const Machine *tile::getMachine(Operation *op) {
  for (Operation *scope = op; scope; scope = scope->getParentOp())
    if (auto name = scope->getAttrOfType<StringAttr>(kTargetAttr))
      return applyChanges(scope, Machine::lookup(name));
  op->emitError("the module names no target; run --tile-set-target first");
  return nullptr;
}

std::string tile::getArgumentName(BlockArgument argument) {
  unsigned index = argument.getArgNumber();
  auto function = cast<FunctionOpInterface>(argument.getOwner()->getParentOp());
  if (auto name = function.getArgAttrOfType<StringAttr>(index, kNameAttr))
    return name.str();
  return "arg" + std::to_string(index);
}

//===----------------------------------------------------------------------===//
// LayoutAttr
//===----------------------------------------------------------------------===//

/// Parses `(a, b, c)`.
template <typename A, typename B, typename C>
static ParseResult parseTriple(AsmParser &parser, A &a, B &b, C &c) {
  return failure(parser.parseLParen() || parser.parseInteger(a) ||
                 parser.parseComma() || parser.parseInteger(b) ||
                 parser.parseComma() || parser.parseInteger(c) ||
                 parser.parseRParen());
}

/// Parses `name = [(extent, stride, axis), ...]`.
static ParseResult parseInput(AsmParser &parser,
                              SmallVectorImpl<Layout::InputModes> &inputs) {
  SMLoc loc = parser.getCurrentLocation();
  StringRef name;
  if (parser.parseKeyword(&name) || parser.parseEqual())
    return failure();
  std::optional<Input> input = Input::parse(name);
  if (!input)
    return parser.emitError(loc) << "unknown layout input '" << name << "'";
  Modes &modes = inputs.emplace_back(*input, Modes()).second;
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
    Mode &mode = modes.emplace_back();
    return parseTriple(parser, mode.extent, mode.stride, mode.axis);
  });
}

Attribute LayoutAttr::parse(AsmParser &parser, Type) {
  SMLoc loc = parser.getCurrentLocation();
  if (parser.parseLess())
    return {};
  SmallVector<Layout::InputModes> inputs;
  if (failed(parser.parseOptionalArrow()) &&
      (parser.parseCommaSeparatedList(
           [&] { return parseInput(parser, inputs); }) ||
       parser.parseArrow()))
    return {};
  SmallVector<int64_t> shape;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
        return parser.parseInteger(shape.emplace_back());
      }))
    return {};
  std::optional<Swizzle> swizzle;
  if (succeeded(parser.parseOptionalKeyword("swizzle"))) {
    swizzle = Swizzle();
    if (parseTriple(parser, swizzle->bits, swizzle->base, swizzle->shift))
      return {};
  }
  if (parser.parseGreater())
    return {};

  llvm::Expected<Layout> layout = Layout::create(inputs, shape, swizzle);
  if (!layout) {
    parser.emitError(loc, llvm::toString(layout.takeError()));
    return {};
  }
  return get(parser.getContext(), *layout);
}

void LayoutAttr::print(AsmPrinter &printer) const {
  printer.getStream() << '<' << getLayout() << '>';
}
