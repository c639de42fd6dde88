//===- TileOps.cpp - Syntax and checks that ops share ---------------------===//

#include "Verifiers.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

//===----------------------------------------------------------------------===//
// Types that the syntax leaves out
//===----------------------------------------------------------------------===//

using OptionalOperand = std::optional<OpAsmParser::UnresolvedOperand>;

/// A bracketed list, which is empty for a memref of rank 0.
static ParseResult parseIndexTypes(OpAsmParser &parser,
                                   SmallVectorImpl<Type> &types) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
    return parser.parseType(types.emplace_back());
  });
}

static void printIndexTypes(OpAsmPrinter &printer, Operation * /*op*/,
                            TypeRange types) {
  printer << '[' << types << ']';
}

/// The padding has the memref's element type.
static ParseResult parsePaddingType(OpAsmParser & /*parser*/,
                                    const OptionalOperand &padding, Type memref,
                                    Type &type) {
  if (padding)
    type = cast<MemRefType>(memref).getElementType();
  return success();
}

static void printPaddingType(OpAsmPrinter & /*printer*/, Operation * /*op*/,
                             Value /*padding*/, Type /*memref*/,
                             Type /*type*/) {}

/// A type that others imply is spelled, after `keyword`, only if its layout
/// sets it apart.
static ParseResult parseImplied(OpAsmParser &parser, StringRef keyword,
                                Type implied, Type &type) {
  type = implied;
  return failure(succeeded(parser.parseOptionalKeyword(keyword)) &&
                 parser.parseType(type));
}

static void printImplied(OpAsmPrinter &printer, StringRef keyword, Type implied,
                         Type type) {
  if (type && type != implied)
    printer << ' ' << keyword << ' ' << type;
}

static Type getMaskType(MLIRContext *context, TypeRange indices) {
  Type bit = IntegerType::get(context, 1);
  for (Type index : indices)
    if (auto tile = dyn_cast<RankedTensorType>(index))
      return tile.clone(bit);
  return bit;
}

static ParseResult parseMaskType(OpAsmParser &parser,
                                 const OptionalOperand &mask,
                                 ArrayRef<Type> indices, Type &type) {
  return failure(mask &&
                 parseImplied(parser, "mask",
                              getMaskType(parser.getContext(), indices), type));
}

static void printMaskType(OpAsmPrinter &printer, Operation *op, Value /*mask*/,
                          TypeRange indices, Type type) {
  printImplied(printer, "mask", getMaskType(op->getContext(), indices), type);
}

static ParseResult parseCompareType(OpAsmParser &parser,
                                    const OptionalOperand &compare, Type value,
                                    Type &type) {
  return failure(compare && parseImplied(parser, "compare", value, type));
}

static void printCompareType(OpAsmPrinter &printer, Operation * /*op*/,
                             Value /*compare*/, Type value, Type type) {
  printImplied(printer, "compare", value, type);
}

static ParseResult parseResultType(OpAsmParser &parser, Type implied,
                                   Type &type) {
  type = implied;
  return failure(succeeded(parser.parseOptionalArrow()) &&
                 parser.parseType(type));
}

static void printResultType(OpAsmPrinter &printer, Operation * /*op*/,
                            Type implied, Type type) {
  printImplied(printer, "->", implied, type);
}

static ParseResult parseResultTypes(OpAsmParser &parser, ArrayRef<Type> implied,
                                    SmallVectorImpl<Type> &types) {
  if (succeeded(parser.parseOptionalArrow()))
    return parser.parseTypeList(types);
  llvm::append_range(types, implied);
  return success();
}

static void printResultTypes(OpAsmPrinter &printer, Operation * /*op*/,
                             TypeRange implied, TypeRange types) {
  if (!llvm::equal(implied, types))
    printer << " -> " << types;
}

#include "gpuc/Dialect/Tile/TileEnums.cpp.inc"
#include "gpuc/Dialect/Tile/TileInterfaces.cpp.inc"

#define GET_OP_CLASSES
#include "gpuc/Dialect/Tile/TileOps.cpp.inc"

//===----------------------------------------------------------------------===//
// Checks
//===----------------------------------------------------------------------===//

Type tile::getPlainType(Type type) {
  if (auto tile = dyn_cast<RankedTensorType>(type))
    return RankedTensorType::get(tile.getShape(), tile.getElementType());
  return type;
}

LogicalResult tile::verifyType(Operation *op, StringRef role, Type actual,
                               Type expected) {
  if (getPlainType(actual) == getPlainType(expected))
    return success();
  return op->emitOpError() << "needs " << role << " of type "
                           << getPlainType(expected) << ", not "
                           << getPlainType(actual);
}

LogicalResult tile::verifyResult(Value result, ArrayRef<int64_t> shape,
                                 Value source) {
  return verifyType(result.getDefiningOp(), "a result", result.getType(),
                    RankedTensorType::get(shape, getElementTypeOrSelf(source)));
}

LogicalResult tile::verifyDims(Operation *op, ArrayRef<int64_t> dims,
                               int64_t rank) {
  int64_t previous = -1;
  for (int64_t dim : dims) {
    if (dim < 0 || dim >= rank)
      return op->emitOpError()
             << "names dimension " << dim << " of a tile of rank " << rank;
    if (dim <= previous)
      return op->emitOpError(
          "must list its dimensions once each, in increasing order");
    previous = dim;
  }
  return success();
}

SmallVector<int64_t> tile::removeDims(ArrayRef<int64_t> shape,
                                      ArrayRef<int64_t> dims) {
  SmallVector<int64_t> kept;
  for (auto [dim, extent] : llvm::enumerate(shape))
    if (!llvm::is_contained(dims, static_cast<int64_t>(dim)))
      kept.push_back(extent);
  return kept;
}
