//===- DeclarationParser.cpp - Registers and variables --------------------===//

#include "DeclarationParser.h"

#include "OperandParser.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/MathExtras.h"

namespace gpuc::emulator::syntax {

static constexpr uint64_t kMaxVariableBytes = uint64_t{1} << 30;
static constexpr uint64_t kMaxAlignment = 1 << 16;

std::optional<Space> getDeclaredSpace(llvm::StringRef directive) {
  return llvm::StringSwitch<std::optional<Space>>(directive)
      .Case(".reg", Space::Generic)
      .Case(".global", Space::Global)
      .Cases({".shared", ".shared::cta"}, Space::Shared)
      .Case(".local", Space::Local)
      .Case(".param", Space::Param)
      .Case(".const", Space::Const)
      .Default(std::nullopt);
}

uint32_t parseCount(Lexer &lexer, const char *what) {
  Token token = lexer.expect(Token::Kind::Integer, what);
  if (!llvm::isUInt<32>(token.value))
    lexer.failAt(token.text.begin(), "number is too large");
  return token.value;
}

void skipParenthesised(Lexer &lexer, llvm::StringRef open,
                       llvm::StringRef close) {
  lexer.expect(open);
  for (size_t depth = 1; depth != 0; lexer.take()) {
    if (lexer.atEnd()) {
      lexer.expect(close);
      return;
    }
    depth += lexer.is(open);
    depth -= lexer.is(close);
  }
}

Symbol parseSymbolType(Lexer &lexer) {
  Symbol symbol;
  std::optional<Space> space = getDeclaredSpace(lexer.peek().text);
  if (!space)
    lexer.failExpected("a state space");
  lexer.take();
  symbol.space = space.value_or(Space::Generic);
  if (symbol.space == Space::Generic)
    symbol.kind = Symbol::Kind::Register;

  std::optional<Type> type;
  // After `.ptr`, a state space and an alignment describe the pointee.
  bool pointee = false;
  while (lexer.is(Token::Kind::Dotted)) {
    Token word = lexer.take();
    if (word.text == ".align") {
      uint32_t alignment = parseCount(lexer, "an alignment");
      if (!llvm::isPowerOf2_32(alignment) || alignment > kMaxAlignment)
        lexer.failAt(word.text.begin(), "invalid alignment");
      else if (!pointee)
        symbol.alignment = alignment;
    } else if (word.text == ".ptr") {
      pointee = true;
    } else if (word.text == ".attribute") {
      skipParenthesised(lexer, "(", ")");
    } else if (word.text == ".v2" || word.text == ".v4") {
      symbol.vectorSize = word.text.back() - '0';
    } else if (!type && parseType(word.text.drop_front())) {
      type = parseType(word.text.drop_front());
    } else if (!pointee || !getDeclaredSpace(word.text)) {
      lexer.failAt(word.text.begin(), "unknown type '" + word.text + "'");
    }
  }
  if (!type)
    lexer.failExpected("a type");
  symbol.type = type.value_or(Type::B8);
  bool isPredicateRegister =
      symbol.type == Type::Pred && symbol.kind == Symbol::Kind::Register;
  if (getBits(symbol.type) < 8 && !isPredicateRegister) {
    lexer.failAt(lexer.getPosition(), "a variable cannot have this type");
    symbol.type = Type::B8;
  }
  symbol.bytes = uint64_t{symbol.vectorSize} * getBits(symbol.type) / 8;
  symbol.alignment = std::max(symbol.alignment, symbol.bytes);
  return symbol;
}

/// `strides` are the byte sizes of an element of each remaining dimension.
static void parseInitializer(Lexer &lexer, Symbol &symbol,
                             llvm::ArrayRef<uint64_t> strides,
                             uint64_t &offset) {
  if (!strides.empty() && lexer.consume("{")) {
    do {
      uint64_t start = offset;
      bool nested = lexer.is("{");
      parseInitializer(lexer, symbol, strides.drop_front(), offset);
      if (nested)
        offset = start + strides.front();
    } while (lexer.consume(","));
    lexer.expect("}");
    return;
  }

  Initializer scalar{.offset = offset, .value = parseScalar(lexer)};
  bool masked =
      scalar.value.kind == Operand::Kind::Integer && lexer.consume("(");
  if (masked) {
    scalar.mask = scalar.value.value;
    scalar.value = parseScalar(lexer);
  }
  if (scalar.value.name == "generic" && lexer.consume("(")) {
    scalar.generic = true;
    scalar.value = parseScalar(lexer);
    lexer.expect(")");
    if (lexer.is("+"))
      scalar.value.value += parseScalar(lexer).value;
  }
  if (masked)
    lexer.expect(")");
  symbol.initializers.push_back(std::move(scalar));
  offset += getBits(symbol.type) / 8;
}

Symbol parseDeclarator(Lexer &lexer, Symbol symbol) {
  symbol.position = lexer.getPosition();
  symbol.name = lexer.expect(Token::Kind::Identifier, "a name").text;
  if (symbol.kind == Symbol::Kind::Register) {
    if (lexer.consume("<")) {
      symbol.count = parseCount(lexer, "a count");
      lexer.expect(">");
    }
    return symbol;
  }

  llvm::SmallVector<uint64_t> extents;
  while (extents.size() < kMaxNesting && lexer.consume("[")) {
    extents.push_back(
        extents.empty() && lexer.is("]") ? 0 : parseCount(lexer, "an extent"));
    lexer.expect("]");
  }
  llvm::SmallVector<uint64_t> strides;
  if (symbol.vectorSize > 1)
    strides.push_back(getBits(symbol.type) / 8);
  for (uint64_t extent : llvm::reverse(extents)) {
    strides.insert(strides.begin(), symbol.bytes);
    symbol.bytes = std::min(symbol.bytes * extent, kMaxVariableBytes + 1);
  }

  if (lexer.consume("=")) {
    if (symbol.space != Space::Global && symbol.space != Space::Const)
      lexer.failAt(symbol.position, "only .global and .const are initialised");
    uint64_t end = 0;
    parseInitializer(lexer, symbol, strides, end);
    for (const Initializer &scalar : symbol.initializers)
      end = std::max(end, scalar.offset + getBits(symbol.type) / 8);
    if (symbol.bytes == 0)
      symbol.bytes = end;
    if (end > symbol.bytes)
      lexer.failAt(symbol.position, "too many initial values");
  }
  if (symbol.bytes > kMaxVariableBytes)
    lexer.failAt(symbol.position, "variable is larger than 1 GiB",
                 ErrorKind::Unsupported);
  return symbol;
}

} // namespace gpuc::emulator::syntax
