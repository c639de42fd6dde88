//===- Source.cpp - PTX text, and errors located in it --------------------===//

#include "Source.h"

#include "llvm/ADT/StringExtras.h"

namespace gpuc::emulator {

unsigned Source::getLine(const char *position) const {
  return llvm::StringRef(text.data(), position - text.data()).count('\n') + 1;
}

std::string Source::describeLine(const char *position) const {
  return name + ":" + std::to_string(getLine(position));
}

std::string Source::quote(const char *position) const {
  constexpr size_t kLongest = 120;
  std::string result;
  for (char c : llvm::StringRef(text).drop_front(position - text.data())) {
    if (c == '\n')
      break;
    if (result.size() == kLongest)
      return result + "...";
    if (!llvm::isSpace(c))
      result += llvm::isPrint(c) ? c : '?';
    else if (!result.empty() && result.back() != ' ')
      result += ' ';
    if (c == ';')
      break;
  }
  return result;
}

std::string Source::annotate(const char *position,
                             const llvm::Twine &message) const {
  llvm::StringRef before(text.data(), position - text.data());
  // npos + 1 is 0, the start of the first line.
  size_t lineStart = before.rfind('\n') + 1;
  size_t statementStart = before.find_last_of(";\n") + 1;
  std::string result = describeLine(position) + ":" +
                       std::to_string(before.size() - lineStart + 1) + ": " +
                       message.str();
  if (std::string line = quote(text.data() + statementStart); !line.empty())
    result += "\n  " + line;
  return result;
}

} // namespace gpuc::emulator
