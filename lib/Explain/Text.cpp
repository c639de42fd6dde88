//===- Text.cpp - Words, numbers and tables -------------------------------===//

#include "Text.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/Unicode.h"

using namespace llvm;

namespace gpuc::explain {

static StringRef firstCharacter(StringRef text) {
  return text.take_front(getNumBytesForUTF8(text.front()));
}

std::string printable(StringRef text) {
  std::string result;
  while (!text.empty()) {
    StringRef character = firstCharacter(text);
    const UTF8 *next = character.bytes_begin();
    UTF32 code = 0;
    // Formatting characters include those that reverse the direction of text.
    if (convertUTF8Sequence(&next, character.bytes_end(), &code,
                            strictConversion) == conversionOK &&
        sys::unicode::isPrintable(code) && !sys::unicode::isFormatting(code)) {
      result += character;
    } else {
      character = text.take_front();
      result += "\\x" + toHex(character, /*LowerCase=*/true);
    }
    text = text.drop_front(character.size());
  }
  return result;
}

size_t widthOf(StringRef text) {
  int columns = sys::unicode::columnWidthUTF8(text);
  return columns < 0 ? text.size() : columns;
}

std::string shorten(StringRef text, size_t width) {
  if (widthOf(text) <= width)
    return text.str();
  std::string result;
  for (size_t used = 3; !text.empty();) {
    StringRef character = firstCharacter(text);
    used += widthOf(character);
    if (used > width)
      break;
    result += character;
    text = text.drop_front(character.size());
  }
  return result + "...";
}

std::string grouped(int64_t number) { return formatv("{0:N}", number); }

std::string counted(int64_t number, StringRef noun) {
  StringRef plural = noun.ends_with("s") ? "es" : "s";
  return formatv("{0} {1}{2}", number ? grouped(number) : "no", noun,
                 number == 1 ? "" : plural);
}

std::string percent(int64_t part, int64_t whole) {
  int64_t rounded = (100 * part + whole / 2) / whole;
  return formatv("{0}%", rounded == 100 && part < whole ? 99 : rounded);
}

void Table::print(raw_ostream &os, unsigned indent) const {
  std::vector<size_t> widths;
  for (const std::vector<std::string> &row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (auto [width, cell] : zip(widths, row))
      width = std::max(width, widthOf(cell));
  }
  for (const std::vector<std::string> &row : rows) {
    std::string line(indent, ' ');
    for (auto [column, cell] : enumerate(row)) {
      std::string padding(widths[column] - widthOf(cell), ' ');
      bool isRight = alignments[std::min(column, alignments.size() - 1)] == 'r';
      line += isRight ? padding + cell : cell + padding;
      line += "  ";
    }
    os << StringRef(line).rtrim() << '\n';
  }
}

} // namespace gpuc::explain
