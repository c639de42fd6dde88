//===- Lexer.h - The tokens of PTX ------------------------------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_LEXER_H
#define GPUC_LIB_EMULATOR_LEXER_H

#include "Source.h"

namespace gpuc::emulator {

struct Token {
  enum class Kind : uint8_t {
    End,
    Identifier,
    /// A word with a leading dot: a directive, type or qualifier.
    Dotted,
    Integer,
    /// `0f` and eight hexadecimal digits.
    Float32,
    /// `0d` and sixteen hexadecimal digits, or a decimal fraction.
    Float64,
    String,
    Punctuation,
  };

  Kind kind = Kind::End;
  llvm::StringRef text;
  /// The bits of a number.
  uint64_t value = 0;
};

/// A cursor over tokens. After the first error it stays at Kind::End, so any
/// loop that stops there terminates.
class Lexer {
public:
  Lexer(const Source &source, FirstError &error);

  const Token &peek() const { return current; }
  const char *getPosition() const { return current.text.begin(); }
  bool is(Token::Kind kind) const { return current.kind == kind; }
  bool is(llvm::StringRef text) const { return current.text == text; }
  bool atEnd() const { return is(Token::Kind::End); }

  Token take();
  bool consume(llvm::StringRef text);
  void expect(llvm::StringRef text);
  Token expect(Token::Kind kind, const char *what);

  void failAt(const char *position, const llvm::Twine &message,
              ErrorKind kind = ErrorKind::Parse);
  /// "expected <what>, found <the next token>"
  void failExpected(const llvm::Twine &what);

private:
  void advance();
  void skipSpace();
  void lexNumber();
  void emit(Token::Kind kind, size_t length, uint64_t value = 0);

  const Source &source;
  FirstError &error;
  llvm::StringRef rest;
  Token current;
};

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_LEXER_H
