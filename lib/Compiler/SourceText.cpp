//===- SourceText.cpp - From a file's bytes to text that is safe to parse -===//

#include "gpuc/Compiler/Source.h"

#include "Bytecode.h"
#include "gpuc/Runtime/Encoding.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using namespace gpuc;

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

  auto buffer = llvm::MemoryBuffer::getMemBufferCopy(*text, name);
  std::optional<Excess> excess = findExcess(buffer->getBuffer());
  if (!excess)
    return buffer;
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(std::move(buffer), SMLoc());
  auto [line, column] =
      sources.getLineAndColumn(SMLoc::getFromPointer(excess->place));
  return llvm::createStringError(name + ":" + Twine(line) + ":" +
                                 Twine(column) + ": error: " + excess->message);
}
