//===- ParserGuards.cpp - Keeps MLIR's parser from crashing ---------------===//
//
// MLIR's pass driver and language server call its parser themselves, and offer
// no hook. So the linker sends every call of two functions here, by `--wrap`.
// The build defines their mangled names.
//
//===----------------------------------------------------------------------===//

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Region.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

/// Several times what the deepest valid program takes, in any spelling.
static constexpr size_t maxTextDepth = 512;
static constexpr uint64_t maxResults = 1 << 16;

/// Drops a string literal, whose opening quote is gone already.
static void skipString(StringRef &text) {
  while (!text.empty() && !text.consume_front("\""))
    text = text.substr(text.front() == '\\' ? 2 : 1);
}

static bool isInName(char c) {
  return llvm::isAlnum(c) || StringRef("$._-").contains(c);
}

namespace {
struct Excess {
  const char *place;
  StringRef message;
};
} // namespace

/// MLIR's parser and printer recurse and allocate without a limit. This is the
/// first place at which `text` asks too much of them, if there is one.
static std::optional<Excess> findExcess(StringRef text) {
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
      // For `%x#n` the parser makes room for n results.
      if (uint64_t number = 0; *place == '#' &&
                               !name.drop_front().getAsInteger(10, number) &&
                               number > maxResults)
        return Excess{place, "no op has so many results"};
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
      return Excess{place, "the text is nested too deeply"};
    if (defined)
      *defined = std::max(*defined, depth + aliased);
  }
  return std::nullopt;
}

namespace gpuc {
decltype(parseAsmSourceFile) parseUnguarded asm("__real_" GPUC_PARSE);
decltype(parseAsmSourceFile) parseGuarded asm("__wrap_" GPUC_PARSE);
void destroyUnguarded(Region &region) asm("__real_" GPUC_DESTROY_REGION);
void destroyGuarded(Region &region) asm("__wrap_" GPUC_DESTROY_REGION);
} // namespace gpuc

LogicalResult gpuc::parseGuarded(const llvm::SourceMgr &sources, Block *block,
                                 const ParserConfig &config,
                                 AsmParserState *state,
                                 AsmParserCodeCompleteContext *completion) {
  // Of a split file, the last buffer is the part to parse.
  std::optional<Excess> excess =
      findExcess(sources.getMemoryBuffer(sources.getNumBuffers())->getBuffer());
  if (!excess)
    return parseUnguarded(sources, block, config, state, completion);
  SMLoc place = SMLoc::getFromPointer(excess->place);
  auto [line, column] = sources.getLineAndColumn(place);
  StringRef name =
      sources.getMemoryBuffer(sources.FindBufferContainingLoc(place))
          ->getBufferIdentifier();
  return emitError(FileLineColLoc::get(config.getContext(), name, line, column),
                   excess->message);
}

/// When it stops early, the parser frees regions that have no op yet. An
/// earlier op may use a value of theirs, and would write to it as it goes too.
void gpuc::destroyGuarded(Region &region) {
  if (!region.getParentOp())
    for (Block &block : region)
      block.dropAllDefinedValueUses();
  destroyUnguarded(region);
}
