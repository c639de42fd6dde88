//===- LayoutParser.cpp - Layouts from text -------------------------------===//

#include "Text.h"
#include "gpuc/Explain/Explain.h"
#include "gpuc/Runtime/Failure.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace gpuc::explain {
namespace {

/// After the first mistake, nothing more is taken.
class Parser {
public:
  explicit Parser(StringRef text) : text(text), rest(text) {}
  Expected<Layout> parse();

private:
  void complain(const Twine &wanted) {
    if (mistake.empty())
      mistake = formatv("expected {0} at column {1}", wanted.str(),
                        text.size() - rest.size() + 1);
  }
  bool take(StringRef token) {
    rest = rest.ltrim();
    return mistake.empty() && rest.consume_front(token);
  }
  void expect(StringRef token) {
    if (!take(token))
      complain("'" + token + "'");
  }
  template <typename T>
  void parseNumber(T &number) {
    rest = rest.ltrim();
    if (rest.consumeInteger(10, number))
      complain("a number");
  }
  template <typename A, typename B, typename C>
  void parseTriple(A &a, B &b, C &c) {
    expect("(");
    parseNumber(a);
    expect(",");
    parseNumber(b);
    expect(",");
    parseNumber(c);
    expect(")");
  }
  void parseList(function_ref<void()> parseItem);
  void parseInput();

  StringRef text, rest;
  std::string mistake;
  SmallVector<Layout::InputModes> inputs;
};

} // namespace

void Parser::parseList(function_ref<void()> parseItem) {
  expect("[");
  if (take("]"))
    return;
  parseItem();
  while (take(","))
    parseItem();
  expect("]");
}

void Parser::parseInput() {
  rest = rest.ltrim();
  StringRef name = rest.take_while(isAlnum);
  std::optional<Input> input = Input::parse(name);
  if (!input) {
    complain("register, lane, warp, cta or dimN");
    return;
  }
  expect(name);
  expect("=");
  Modes &modes = inputs.emplace_back(*input, Modes()).second;
  parseList([&] {
    Mode &mode = modes.emplace_back();
    parseTriple(mode.extent, mode.stride, mode.axis);
  });
}

Expected<Layout> Parser::parse() {
  bool isAttribute = take("#tile.layout<");
  if (!take("->")) {
    parseInput();
    while (take(","))
      parseInput();
    expect("->");
  }
  Coordinates shape;
  parseList([&] { parseNumber(shape.emplace_back()); });
  std::optional<Swizzle> swizzle;
  if (take("swizzle")) {
    swizzle = Swizzle();
    parseTriple(swizzle->bits, swizzle->base, swizzle->shift);
  }
  if (isAttribute)
    expect(">");
  rest = rest.ltrim();
  if (!rest.empty())
    complain("the end");
  if (!mistake.empty())
    return createStringError(mistake);
  return Layout::create(inputs, shape, swizzle);
}

Expected<Layout> parseLayout(StringRef text) { return Parser(text).parse(); }

} // namespace gpuc::explain
