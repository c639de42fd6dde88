//===- Source.cpp - From source text to a module --------------------------===//

#include "gpuc/Compiler/Source.h"

#include "gpuc/Conversion/Passes.h"
#include "gpuc/Dialect/Tile/Tile.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/AsmParser/AsmParserState.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using namespace gpuc;

/// Several times what the deepest valid program takes, in any spelling.
static constexpr size_t maxTextDepth = 512;

/// Drops a string literal, whose opening quote is gone already.
static void skipString(StringRef &text) {
  while (!text.empty() && !text.consume_front("\""))
    text = text.substr(text.front() == '\\' ? 2 : 1);
}

static bool isInName(char c) {
  return llvm::isAlnum(c) || StringRef("$._-").contains(c);
}

std::optional<SMLoc> gpuc::findDeepNesting(StringRef text) {
  // Besides brackets, an affine expression nests by its operators, and an
  // attribute or a type by the aliases that it names.
  SmallVector<size_t> outerDepths;
  size_t depth = 0;
  llvm::StringMap<size_t> aliasDepths;
  // The alias whose definition this is, which lasts until the next one or an
  // op.
  size_t *defined = nullptr;
  while (!text.empty()) {
    const char *place = text.data();
    size_t aliased = 0;
    if (text.consume_front("//")) {
      text = text.drop_until([](char c) { return c == '\n' || c == '\r'; });
    } else if (text.consume_front("\"")) {
      skipString(text);
      if (outerDepths.empty() && text.starts_with("("))
        defined = nullptr;
    } else if (text.consume_front("->") || text.consume_front(">=") ||
               text.consume_front("<=")) {
      continue;
    } else if (StringRef("%@^#!").contains(*place)) {
      StringRef name(place, 1 + text.drop_front().take_while(isInName).size());
      text = text.drop_front(name.size());
      if (outerDepths.empty() && text.ltrim().starts_with("="))
        defined = &aliasDepths[name];
      aliased = aliasDepths.lookup(name);
    } else if (text.starts_with("func") || text.starts_with("module")) {
      defined = outerDepths.empty() ? nullptr : defined;
      text = text.drop_front();
    } else {
      text = text.drop_front();
      if (StringRef("([{<").contains(*place))
        outerDepths.push_back(depth++);
      else if (StringRef(")]}>").contains(*place) && !outerDepths.empty())
        depth = outerDepths.pop_back_val();
      else if (StringRef("+-*").contains(*place))
        ++depth;
      else if (StringRef(",:=").contains(*place))
        depth = outerDepths.empty() ? 0 : outerDepths.back() + 1;
    }
    if (depth + aliased > maxTextDepth)
      return SMLoc::getFromPointer(place);
    if (defined)
      *defined = std::max(*defined, depth + aliased);
  }
  return std::nullopt;
}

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

OwningOpRef<ModuleOp> gpuc::parseSource(llvm::SourceMgr &sources,
                                        MLIRContext &context) {
  const llvm::MemoryBuffer &text =
      *sources.getMemoryBuffer(sources.getMainFileID());
  StringRef name = text.getBufferIdentifier();
  if (std::optional<SMLoc> place = findDeepNesting(text.getBuffer())) {
    auto [line, column] = sources.getLineAndColumn(*place);
    emitError(FileLineColLoc::get(&context, name, line, column),
              kDeepNestingMessage);
    return nullptr;
  }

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
