//===- Lexer.cpp - The tokens of PTX --------------------------------------===//

#include "Lexer.h"

#include "llvm/ADT/StringExtras.h"

#include <bit>

namespace gpuc::emulator {

static bool isWordCharacter(char c) {
  return llvm::isAlnum(c) || c == '_' || c == '$';
}

/// The end of the word whose tail starts at `from`.
static size_t skipWord(llvm::StringRef text, size_t from) {
  return std::min(text.find_if_not(isWordCharacter, from), text.size());
}

Lexer::Lexer(const Source &source, FirstError &error)
    : source(source), error(error), rest(source.text) {
  advance();
}

Token Lexer::take() {
  Token token = current;
  advance();
  return token;
}

bool Lexer::consume(llvm::StringRef text) {
  if (!is(text))
    return false;
  advance();
  return true;
}

void Lexer::expect(llvm::StringRef text) {
  if (!consume(text))
    failExpected("'" + text + "'");
}

Token Lexer::expect(Token::Kind kind, const char *what) {
  if (!is(kind))
    failExpected(what);
  return take();
}

void Lexer::failAt(const char *position, const llvm::Twine &message,
                   ErrorKind kind) {
  if (!error)
    error.set(kind, source.annotate(position, message));
  rest = rest.drop_front(rest.size());
  emit(Token::Kind::End, 0);
}

void Lexer::failExpected(const llvm::Twine &what) {
  std::string found = "the end of the text";
  if (is(Token::Kind::String))
    found = "a string";
  else if (!atEnd())
    found = "'" + current.text.take_front(40).str() + "'";
  failAt(getPosition(), "expected " + what + ", found " + found);
}

void Lexer::emit(Token::Kind kind, size_t length, uint64_t value) {
  current = {kind, rest.take_front(length), value};
  rest = rest.drop_front(length);
}

void Lexer::skipSpace() {
  while (true) {
    rest = rest.drop_while(llvm::isSpace);
    if (rest.starts_with("//")) {
      rest = rest.drop_until([](char c) { return c == '\n'; });
    } else if (rest.starts_with("/*")) {
      size_t end = rest.find("*/", 2);
      if (end == llvm::StringRef::npos)
        failAt(rest.begin(), "unterminated comment");
      else
        rest = rest.drop_front(end + 2);
    } else {
      return;
    }
  }
}

void Lexer::lexNumber() {
  size_t length = skipWord(rest, 0);
  llvm::StringRef word = rest.take_front(length);
  uint64_t value = 0;
  bool isSingle = word.starts_with_insensitive("0f") && length == 10;
  bool isDouble = word.starts_with_insensitive("0d") && length == 18;
  if ((isSingle || isDouble) && !word.drop_front(2).getAsInteger(16, value)) {
    emit(isSingle ? Token::Kind::Float32 : Token::Kind::Float64, length, value);
    return;
  }

  bool hasPoint = rest.drop_front(length).starts_with(".");
  word.consume_back("U");
  if (!hasPoint && !word.getAsInteger(0, value)) {
    emit(Token::Kind::Integer, length, value);
    return;
  }

  if (hasPoint)
    length = skipWord(rest, length + 1);
  if (llvm::toLower(rest[length - 1]) == 'e' && length < rest.size() &&
      (rest[length] == '+' || rest[length] == '-'))
    length = skipWord(rest, length + 1);
  word = rest.take_front(length);
  double real = 0;
  if (word.find_first_of(".eE") == llvm::StringRef::npos ||
      word.contains_insensitive('x') || word.getAsDouble(real))
    failAt(rest.begin(), "malformed number");
  else
    emit(Token::Kind::Float64, length, std::bit_cast<uint64_t>(real));
}

void Lexer::advance() {
  skipSpace();
  // Drivers take PTX as a C string, so files often keep its terminator.
  if (rest.find_first_not_of('\0') == llvm::StringRef::npos) {
    emit(Token::Kind::End, 0);
    return;
  }

  char first = rest.front();
  bool wordFollows = rest.size() > 1 && isWordCharacter(rest[1]);
  if (llvm::isDigit(first)) {
    lexNumber();
  } else if (isWordCharacter(first) || (first == '%' && wordFollows)) {
    emit(Token::Kind::Identifier, skipWord(rest, 1));
  } else if (first == '.' && wordFollows) {
    size_t length = skipWord(rest, 1);
    while (rest.drop_front(length).starts_with("::"))
      length = skipWord(rest, length + 2);
    emit(Token::Kind::Dotted, length);
  } else if (first == '"') {
    size_t end = rest.find_first_of("\"\n", 1);
    if (end == llvm::StringRef::npos || rest[end] != '"')
      failAt(rest.begin(), "unterminated string");
    else
      emit(Token::Kind::String, end + 1);
  } else if (llvm::is_contained(
                 {"<<", ">>", "<=", ">=", "==", "!=", "&&", "||"},
                 rest.take_front(2))) {
    emit(Token::Kind::Punctuation, 2);
  } else if (llvm::StringRef("{}[]()<>,;:@!|+-*/%&^~=?").contains(first)) {
    emit(Token::Kind::Punctuation, 1);
  } else {
    failAt(rest.begin(), "unexpected character");
  }
}

} // namespace gpuc::emulator
