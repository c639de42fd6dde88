//===- Source.cpp - From source text to a module --------------------------===//

#include "gpuc/Compiler/Source.h"

#include "Bytecode.h"
#include "gpuc/Conversion/Passes.h"
#include "gpuc/Dialect/Tile/Tile.h"
#include "gpuc/Runtime/Encoding.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/AsmParser/AsmParserState.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using namespace gpuc;

/// MLIR forgets the names of values, and messages about arguments need them.
static void recordArgumentNames(ModuleOp module, const AsmParserState &state) {
  for (auto function : module.getOps<func::FuncOp>()) {
    const auto *entry =
        function.empty() ? nullptr : state.getBlockDef(&function.front());
    if (!entry)
      continue;
    for (auto [index, argument] : llvm::enumerate(entry->arguments)) {
      if (!argument.loc.isValid() ||
          function.getArgAttr(index, tile::kNameAttr))
        continue;
      const char *start = argument.loc.Start.getPointer() + 1; // Past the '%'.
      StringRef name(start, argument.loc.End.getPointer() - start);
      function.setArgAttr(index, tile::kNameAttr,
                          StringAttr::get(module.getContext(), name));
    }
  }
}

/// Whether `literal` lies in the range of a type that has no infinity.
static bool isInRange(StringRef literal, const llvm::fltSemantics &type) {
  APFloat value(APFloat::IEEEdouble(), literal);
  if (value.isNegative() && !APFloat::semanticsHasSignedRepr(type))
    return false;
  if (abs(value).convertToDouble() <=
      APFloat::getLargest(type).convertToDouble())
    return true;
  // It may still round to the largest value.
  bool isInexact = false;
  value.convert(type, APFloat::rmNearestTiesToEven, &isInexact);
  return APFloat::semanticsHasNaN(type) && value.isFinite();
}

/// MLIR turns a literal beyond a type that has no infinity into a NaN, or into
/// a value that the type lacks. Only the text tells that from a NaN's bits.
static LogicalResult checkLiterals(const AsmParserState &state) {
  static const llvm::Regex token(
      "//[^\n]*|\"[^\"]*\"|(-?[0-9]+\\.[0-9]*([eE][-+]?[0-9]+)?)");
  for (const auto &definition : state.getOpDefs()) {
    auto constant = dyn_cast<arith::ConstantOp>(definition.op);
    auto type = constant ? dyn_cast<FloatType>(getElementTypeOrSelf(constant))
                         : nullptr;
    if (!type || APFloat::semanticsHasInf(type.getFloatSemantics()))
      continue;
    const char *end = definition.scopeLoc.End.getPointer();
    SmallVector<StringRef> match;
    for (const char *rest = definition.loc.End.getPointer();
         token.match(StringRef(rest, end - rest), &match);
         rest = match[0].end())
      if (!match[1].empty() && !isInRange(match[1], type.getFloatSemantics()))
        return constant.emitError() << match[1] << " is outside the range of "
                                    << type << ", which has no infinity";
  }
  return success();
}

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
gpuc::decodeSource(StringRef bytes, StringRef name) {
  llvm::Expected<std::string> text = isBytecode({bytes, name})
                                         ? printBytecode(bytes)
                                         : runtime::decodeText(bytes);
  if (!text)
    return llvm::createStringError(
        name + ": error: " + llvm::toString(text.takeError()));
  if (StringRef(*text).contains('\0'))
    return llvm::createStringError(
        name + ": error: this is neither MLIR bytecode nor text in UTF-8, or "
               "in UTF-16 with a byte order mark: it holds a zero byte");
  return llvm::MemoryBuffer::getMemBufferCopy(*text, name);
}

OwningOpRef<ModuleOp> gpuc::parseSource(llvm::SourceMgr &sources,
                                        MLIRContext &context) {
  StringRef name =
      sources.getMemoryBuffer(sources.getMainFileID())->getBufferIdentifier();
  Block block;
  AsmParserState state;
  if (failed(
          parseAsmSourceFile(sources, &block, ParserConfig(&context), &state)))
    return nullptr;
  auto module = detail::constructContainerOpForParserIfNecessary<ModuleOp>(
      &block, &context, FileLineColLoc::get(&context, name, 1, 1));
  if (!module || failed(checkLiterals(state)))
    return nullptr;

  for (Operation &op : llvm::make_early_inc_range(*module->getBody())) {
    // torch-mlir declares a seed, whether or not anything is random.
    if (op.getName().getStringRef() == "ml_program.global" &&
        SymbolTable::symbolKnownUseEmpty(&op, *module)) {
      op.erase();
      continue;
    }
    // Callers find a function by its name in the manifest.
    if (auto function = dyn_cast<func::FuncOp>(op);
        function && !llvm::json::isUTF8(function.getName())) {
      emitError(op.getLoc(), "the name of a function must be UTF-8");
      return nullptr;
    }
    auto nested = dyn_cast<ModuleOp>(op);
    if (!isa<func::FuncOp>(op) &&
        !(nested && nested.getName() == kKernelModuleName)) {
      emitError(op.getLoc()) << "expected 'func.func' at the top level, not '"
                             << op.getName() << "'";
      return nullptr;
    }
  }
  if (llvm::none_of(module->getOps<func::FuncOp>(),
                    [](func::FuncOp f) { return f.isPublic(); })) {
    emitError(module->getLoc(), "the source has no public function");
    return nullptr;
  }
  recordArgumentNames(*module, state);
  return module;
}
