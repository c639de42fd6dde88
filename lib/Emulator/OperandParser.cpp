//===- OperandParser.cpp - Operands and constant expressions --------------===//

#include "OperandParser.h"

#include "llvm/ADT/StringSwitch.h"

namespace gpuc::emulator::syntax {

using Kind = Operand::Kind;

/// C's precedences; 0 if the token is not a binary operator.
static unsigned getPrecedence(llvm::StringRef op) {
  return llvm::StringSwitch<unsigned>(op)
      .Cases({"*", "/", "%"}, 10)
      .Cases({"+", "-"}, 9)
      .Cases({"<<", ">>"}, 8)
      .Cases({"<", ">", "<=", ">="}, 7)
      .Cases({"==", "!="}, 6)
      .Case("&", 5)
      .Case("^", 4)
      .Case("|", 3)
      .Case("&&", 2)
      .Case("||", 1)
      .Default(0);
}

/// The divisor of `/` and `%` must not be zero.
static uint64_t evaluate(llvm::StringRef op, uint64_t a, uint64_t b) {
  auto x = static_cast<int64_t>(a);
  auto y = static_cast<int64_t>(b);
  if (op == "/")
    return y == -1 ? -a : x / y;
  if (op == "%")
    return a % b;
  return llvm::StringSwitch<uint64_t>(op)
      .Case("*", a * b)
      .Case("+", a + b)
      .Case("-", a - b)
      .Case("<<", b < 64 ? a << b : 0)
      .Case(">>", x >> std::min<uint64_t>(b, 63))
      .Case("<", x < y)
      .Case(">", x > y)
      .Case("<=", x <= y)
      .Case(">=", x >= y)
      .Case("==", a == b)
      .Case("!=", a != b)
      .Case("&", a & b)
      .Case("^", a ^ b)
      .Case("|", a | b)
      .Case("&&", a != 0 && b != 0)
      .Default(a != 0 || b != 0);
}

static Operand parseExpression(Lexer &lexer, unsigned depth);

static Operand parseName(Lexer &lexer) {
  Operand result{.kind = Kind::Name, .position = lexer.getPosition()};
  result.name = lexer.take().text;
  if (result.name == "WARP_SZ")
    return {.position = result.position, .value = 32};
  if (lexer.is(Token::Kind::Dotted) && lexer.getPosition() == result.name.end())
    result.component = lexer.take().text.drop_front();
  return result;
}

static void applyUnary(Lexer &lexer, const Token &op, Operand &operand) {
  if (op.text == "+")
    return;
  if (op.text == "-" && operand.kind == Kind::Float32)
    operand.value ^= uint64_t{1} << 31;
  else if (op.text == "-" && operand.kind == Kind::Float64)
    operand.value ^= uint64_t{1} << 63;
  else if (op.text == "!" && operand.kind == Kind::Name)
    operand.negated = !operand.negated;
  else if (operand.kind != Kind::Integer)
    lexer.failAt(op.text.begin(), "'" + op.text + "' needs an integer");
  else if (op.text == "!")
    operand.value = operand.value == 0;
  else
    operand.value = op.text == "-" ? -operand.value : ~operand.value;
}

static Operand parseUnary(Lexer &lexer, unsigned depth) {
  Operand result{.position = lexer.getPosition()};
  if (depth > kMaxNesting) {
    lexer.failAt(result.position, "expression is nested too deeply");
  } else if (lexer.is(Token::Kind::Identifier)) {
    result = parseName(lexer);
  } else if (lexer.is(Token::Kind::Integer)) {
    result.value = lexer.take().value;
  } else if (lexer.is(Token::Kind::Float32) || lexer.is(Token::Kind::Float64)) {
    result.kind =
        lexer.is(Token::Kind::Float32) ? Kind::Float32 : Kind::Float64;
    result.value = lexer.take().value;
  } else if (lexer.consume("(")) {
    result = parseExpression(lexer, depth + 1);
    lexer.expect(")");
  } else if (lexer.is("-") || lexer.is("+") || lexer.is("!") || lexer.is("~")) {
    Token op = lexer.take();
    result = parseUnary(lexer, depth + 1);
    applyUnary(lexer, op, result);
  } else {
    lexer.failExpected("an operand");
  }
  return result;
}

static Operand parseBinary(Lexer &lexer, unsigned depth, unsigned weakest) {
  Operand left = parseUnary(lexer, depth);
  while (true) {
    unsigned precedence = getPrecedence(lexer.peek().text);
    // After a name only an offset can follow; `|` then starts a pair.
    if (precedence < weakest ||
        (left.kind == Kind::Name && !lexer.is("+") && !lexer.is("-")))
      return left;
    Token op = lexer.take();
    Operand right = parseBinary(lexer, depth + 1, precedence + 1);
    if (right.kind != Kind::Integer ||
        (left.kind != Kind::Integer && left.kind != Kind::Name))
      lexer.failAt(op.text.begin(), "'" + op.text + "' needs integers");
    else if ((op.text == "/" || op.text == "%") && right.value == 0)
      lexer.failAt(op.text.begin(), "division by zero");
    else
      left.value = evaluate(op.text, left.value, right.value);
  }
}

static Operand parseExpression(Lexer &lexer, unsigned depth) {
  Operand condition = parseBinary(lexer, depth, 1);
  if (condition.kind != Kind::Integer || !lexer.consume("?"))
    return condition;
  Operand ifTrue = parseExpression(lexer, depth + 1);
  lexer.expect(":");
  Operand ifFalse = parseExpression(lexer, depth + 1);
  return condition.value != 0 ? ifTrue : ifFalse;
}

Operand parseScalar(Lexer &lexer) { return parseExpression(lexer, 0); }

static Operand parseSequence(Lexer &lexer, Kind kind, llvm::StringRef open,
                             llvm::StringRef close) {
  Operand result{.kind = kind, .position = lexer.getPosition()};
  lexer.expect(open);
  if (kind == Kind::List && lexer.consume(close))
    return result;
  do {
    result.elements.push_back(kind == Kind::Address && lexer.is("{")
                                  ? parseSequence(lexer, Kind::Vector, "{", "}")
                                  : parseScalar(lexer));
  } while (lexer.consume(","));
  lexer.expect(close);
  return result;
}

Operand parseList(Lexer &lexer) {
  return parseSequence(lexer, Kind::List, "(", ")");
}

static bool startsNegativeName(const Lexer &lexer) {
  if (!lexer.is("-"))
    return false;
  Lexer ahead = lexer;
  ahead.take();
  return ahead.is(Token::Kind::Identifier) && ahead.peek().text != "WARP_SZ";
}

Operand parseOperand(Lexer &lexer) {
  if (startsNegativeName(lexer)) {
    Operand negative{.kind = Kind::Negative, .position = lexer.getPosition()};
    lexer.take();
    negative.elements.push_back(parseName(lexer));
    return negative;
  }
  if (lexer.is("["))
    return parseSequence(lexer, Kind::Address, "[", "]");
  Operand first = lexer.is("{") ? parseSequence(lexer, Kind::Vector, "{", "}")
                                : parseScalar(lexer);
  if (!lexer.consume("|"))
    return first;
  Operand pair{.kind = Kind::Pair, .position = first.position};
  pair.elements.push_back(std::move(first));
  pair.elements.push_back(parseScalar(lexer));
  return pair;
}

} // namespace gpuc::emulator::syntax
