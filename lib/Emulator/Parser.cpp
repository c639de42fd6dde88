//===- Parser.cpp - Directives, declarations and statements ---------------===//

#include "OperandParser.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/MathExtras.h"

#include <map>

namespace gpuc::emulator::syntax {
namespace {

constexpr uint64_t kMaxVariableBytes = uint64_t{1} << 30;
constexpr uint64_t kMaxAlignment = 1 << 16;

/// Space::Generic stands for `.reg`.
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

class Parser {
public:
  Parser(const Source &source, Module &module, FirstError &error)
      : lexer(source, error), module(module) {}

  void parseModule();

private:
  void parseHeader();
  void parseTopLevel();
  bool parseAnnotation();
  void skipParenthesised(llvm::StringRef open, llvm::StringRef close);
  uint32_t parseCount(const char *what);
  Dim3 parseExtents();

  Symbol parseSymbolType();
  const Symbol *parseDeclarator(Symbol symbol);
  void parseDeclaration(bool external);
  void parseInitializer(Symbol &symbol, llvm::ArrayRef<uint64_t> strides,
                        uint64_t &offset);
  Symbol *declare(Symbol symbol);

  void parseFunction();
  std::vector<const Symbol *> parseParameters();
  void parseTuning(Function &function);
  void parseBlock(Function &function, unsigned depth);
  void parseLabel(Function &function, const Token &name);
  void parseStatement(Function &function);
  void enterScope();

  Lexer lexer;
  Module &module;
  unsigned scope = Module::kModuleScope;
  SourceLine sourceLine;
  /// For each position that a `.loc` has named, the outermost call that it was
  /// last inlined at, or else itself. That is the line that the user wrote.
  std::map<std::array<uint32_t, 3>, SourceLine> callers;
};

uint32_t Parser::parseCount(const char *what) {
  Token token = lexer.expect(Token::Kind::Integer, what);
  if (!llvm::isUInt<32>(token.value))
    lexer.failAt(token.text.begin(), "number is too large");
  return token.value;
}

Dim3 Parser::parseExtents() {
  Dim3 extents = {1, 1, 1};
  for (uint32_t &extent : extents) {
    extent = parseCount("an extent");
    if (&extent == &extents.back() || !lexer.consume(","))
      break;
  }
  return extents;
}

void Parser::skipParenthesised(llvm::StringRef open, llvm::StringRef close) {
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

void Parser::enterScope() {
  module.parents.push_back(scope);
  scope = module.parents.size() - 1;
}

//===----------------------------------------------------------------------===//
// Modules
//===----------------------------------------------------------------------===//

void Parser::parseModule() {
  parseHeader();
  while (!lexer.atEnd())
    parseTopLevel();
}

void Parser::parseHeader() {
  lexer.expect(".version");
  lexer.expect(Token::Kind::Float64, "a version such as 8.0");
  lexer.expect(".target");
  if (!lexer.peek().text.starts_with("sm_"))
    lexer.failExpected("a target such as sm_90a");
  module.target = lexer.take().text;
  while (lexer.consume(","))
    lexer.expect(Token::Kind::Identifier, "a target option");
  lexer.expect(".address_size");
  const char *position = lexer.getPosition();
  if (parseCount("an address size") != 64)
    lexer.failAt(position, "only 64-bit addresses are supported",
                 ErrorKind::Unsupported);
}

/// Parses a directive that may stand anywhere and changes no result.
bool Parser::parseAnnotation() {
  if (lexer.consume(".file")) {
    uint32_t index = parseCount("a file number");
    module.files[index] =
        lexer.expect(Token::Kind::String, "a file name").text.trim('"');
    if (lexer.is(Token::Kind::String))
      module.files[index] += ("/" + lexer.take().text.trim('"')).str();
    while (lexer.consume(","))
      lexer.expect(Token::Kind::Integer, "a number");
  } else if (lexer.consume(".loc")) {
    auto parsePosition = [&] {
      return std::array<uint32_t, 3>{parseCount("a file number"),
                                     parseCount("a line"),
                                     parseCount("a column")};
    };
    std::array<uint32_t, 3> own = parsePosition();
    sourceLine = {own[0], own[1], own[2]};
    if (lexer.consume(",")) {
      lexer.expect("function_name");
      parseScalar(lexer);
      lexer.expect(",");
      lexer.expect("inlined_at");
      std::array<uint32_t, 3> call = parsePosition();
      sourceLine =
          callers.try_emplace(call, SourceLine{call[0], call[1], call[2]})
              .first->second;
    }
    callers[own] = sourceLine;
  } else if (lexer.consume(".pragma")) {
    do
      lexer.expect(Token::Kind::String, "a string");
    while (lexer.consume(","));
    lexer.expect(";");
  } else {
    return false;
  }
  return true;
}

void Parser::parseTopLevel() {
  if (parseAnnotation())
    return;
  if (lexer.consume(".section")) {
    lexer.expect(Token::Kind::Dotted, "a section name");
    skipParenthesised("{", "}");
    return;
  }
  if (lexer.consume(".alias")) {
    Token name = lexer.expect(Token::Kind::Identifier, "a function");
    lexer.expect(",");
    Token other = lexer.expect(Token::Kind::Identifier, "a function");
    lexer.expect(";");
    Symbol *alias = module.names.lookup({scope, name.text});
    const Symbol *aliasee = module.names.lookup({scope, other.text});
    if (alias && alias->function && aliasee && aliasee->function)
      alias->function = aliasee->function;
    else
      lexer.failAt(name.text.begin(), ".alias needs two declared functions");
    return;
  }

  bool external = lexer.consume(".extern");
  if (lexer.is(".visible") || lexer.is(".weak") || lexer.is(".common"))
    lexer.take();
  if (lexer.is(".entry") || lexer.is(".func"))
    parseFunction();
  else if (lexer.is(".global") || lexer.is(".const") || lexer.is(".shared"))
    parseDeclaration(external);
  else
    lexer.failExpected("a function or a variable");
}

//===----------------------------------------------------------------------===//
// Declarations
//===----------------------------------------------------------------------===//

Symbol *Parser::declare(Symbol symbol) {
  auto &table = symbol.count != 0 ? module.ranges : module.names;
  Symbol *&slot = table[{scope, symbol.name}];
  if (slot && symbol.external)
    return slot;
  if (slot && !slot->external && symbol.name != "_")
    lexer.failAt(symbol.position, "'" + symbol.name + "' is declared twice");
  slot = &module.symbols.emplace_back(std::move(symbol));
  return slot;
}

/// Parses everything before the first name.
Symbol Parser::parseSymbolType() {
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
      uint32_t alignment = parseCount("an alignment");
      if (!llvm::isPowerOf2_32(alignment) || alignment > kMaxAlignment)
        lexer.failAt(word.text.begin(), "invalid alignment");
      else if (!pointee)
        symbol.alignment = alignment;
    } else if (word.text == ".ptr") {
      pointee = true;
    } else if (word.text == ".attribute") {
      skipParenthesised("(", ")");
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
void Parser::parseInitializer(Symbol &symbol, llvm::ArrayRef<uint64_t> strides,
                              uint64_t &offset) {
  if (!strides.empty() && lexer.consume("{")) {
    do {
      uint64_t start = offset;
      bool nested = lexer.is("{");
      parseInitializer(symbol, strides.drop_front(), offset);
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

const Symbol *Parser::parseDeclarator(Symbol symbol) {
  symbol.position = lexer.getPosition();
  symbol.name = lexer.expect(Token::Kind::Identifier, "a name").text;
  if (symbol.kind == Symbol::Kind::Register) {
    if (lexer.consume("<")) {
      symbol.count = parseCount("a count");
      lexer.expect(">");
    }
    return declare(std::move(symbol));
  }

  llvm::SmallVector<uint64_t> extents;
  while (extents.size() < kMaxNesting && lexer.consume("[")) {
    extents.push_back(
        extents.empty() && lexer.is("]") ? 0 : parseCount("an extent"));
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
    parseInitializer(symbol, strides, end);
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
  return declare(std::move(symbol));
}

void Parser::parseDeclaration(bool external) {
  Symbol symbol = parseSymbolType();
  symbol.external = external;
  do
    parseDeclarator(symbol);
  while (lexer.consume(","));
  lexer.expect(";");
}

//===----------------------------------------------------------------------===//
// Functions
//===----------------------------------------------------------------------===//

std::vector<const Symbol *> Parser::parseParameters() {
  std::vector<const Symbol *> parameters;
  if (!lexer.consume("(") || lexer.consume(")"))
    return parameters;
  do {
    if (!lexer.is(".param") && !lexer.is(".reg"))
      lexer.failExpected("'.param'");
    parameters.push_back(parseDeclarator(parseSymbolType()));
  } while (lexer.consume(","));
  lexer.expect(")");
  return parameters;
}

void Parser::parseTuning(Function &function) {
  while (lexer.is(Token::Kind::Dotted)) {
    if (parseAnnotation())
      continue;
    Token word = lexer.take();
    if (word.text == ".reqntid")
      function.requiredBlock = parseExtents();
    else if (word.text == ".maxntid")
      function.maxBlock = parseExtents();
    else if (word.text == ".reqnctapercluster")
      function.requiredCluster = parseExtents();
    else if (word.text == ".maxnreg")
      function.maxRegisters = parseCount("a register count");
    else if (word.text == ".minnctapersm" || word.text == ".maxnctapersm")
      function.minCtasPerSm = parseCount("a CTA count");
    else if (word.text == ".maxclusterrank")
      function.maxClusterRank = parseCount("a CTA count");
    else if (word.text.starts_with(".abi_preserve"))
      parseCount("a register count");
    else if (word.text != ".noreturn" && word.text != ".explicitcluster")
      lexer.failAt(word.text.begin(), "unknown directive '" + word.text + "'",
                   ErrorKind::Unsupported);
  }
}

void Parser::parseFunction() {
  Function function;
  function.isEntry = lexer.take().text == ".entry";
  if (lexer.consume(".attribute"))
    skipParenthesised("(", ")");
  enterScope();
  sourceLine = {};
  if (!function.isEntry)
    function.results = parseParameters();
  function.position = lexer.getPosition();
  function.name = lexer.expect(Token::Kind::Identifier, "a name").text;
  function.parameters = parseParameters();
  parseTuning(function);
  function.hasBody = !lexer.consume(";");
  if (function.hasBody)
    parseBlock(function, 0);
  scope = Module::kModuleScope;

  function.index = module.functions.size();
  const Function &added = module.functions.emplace_back(std::move(function));
  declare({.kind = Symbol::Kind::Function,
           .name = added.name,
           .position = added.position,
           .external = !added.hasBody,
           .function = &added});
}

void Parser::parseBlock(Function &function, unsigned depth) {
  if (depth > kMaxNesting)
    lexer.failAt(lexer.getPosition(), "blocks are nested too deeply");
  lexer.expect("{");
  enterScope();
  while (!lexer.atEnd() && !lexer.is("}")) {
    if (lexer.is("{"))
      parseBlock(function, depth + 1);
    else if (lexer.consume(".extern"))
      parseDeclaration(/*external=*/true);
    else if (getDeclaredSpace(lexer.peek().text))
      parseDeclaration(/*external=*/false);
    else if (!lexer.consume(";") && !parseAnnotation())
      parseStatement(function);
  }
  scope = module.parents[scope];
  function.end = lexer.getPosition();
  lexer.expect("}");
}

void Parser::parseLabel(Function &function, const Token &name) {
  Symbol label{.kind = Symbol::Kind::Label,
               .name = name.text,
               .position = name.text.begin(),
               .statement = static_cast<unsigned>(function.statements.size())};
  if (lexer.consume(".branchtargets")) {
    label.kind = Symbol::Kind::LabelList;
    do
      label.labels.push_back(parseScalar(lexer));
    while (lexer.consume(","));
    lexer.expect(";");
  } else if (lexer.is(".callprototype") || lexer.is(".calltargets")) {
    // A call is checked against the function that it reaches.
    label.kind = Symbol::Kind::Prototype;
    while (!lexer.atEnd() && !lexer.is(";"))
      lexer.take();
    lexer.expect(";");
  }
  declare(std::move(label));
}

void Parser::parseStatement(Function &function) {
  Statement statement{.position = lexer.getPosition(),
                      .sourceLine = sourceLine,
                      .scope = scope};
  if (lexer.consume("@"))
    statement.guard = parseScalar(lexer);
  Token opcode = lexer.expect(Token::Kind::Identifier, "an instruction");
  if (!statement.guard && lexer.consume(":")) {
    parseLabel(function, opcode);
    return;
  }

  statement.words.push_back(opcode.text);
  while (lexer.is(Token::Kind::Dotted))
    statement.words.push_back(lexer.take().text.drop_front());
  if (!lexer.is(";")) {
    do {
      bool isList = opcode.text == "call" && lexer.is("(");
      statement.operands.push_back(isList ? parseList(lexer)
                                          : parseOperand(lexer));
    } while (lexer.consume(","));
  }
  lexer.expect(";");
  function.statements.push_back(std::move(statement));
}

} // namespace

std::pair<const Symbol *, uint64_t> Module::lookup(unsigned scope,
                                                   llvm::StringRef name) const {
  size_t firstDigit = name.rtrim("0123456789").size();
  for (;; scope = parents[scope]) {
    if (const Symbol *symbol = names.lookup({scope, name}))
      return {symbol, 0};
    // The declared prefix may itself end in digits.
    for (size_t split = firstDigit; split < name.size(); ++split) {
      const Symbol *range = ranges.lookup({scope, name.take_front(split)});
      uint64_t number = 0;
      if (range && !name.drop_front(split).getAsInteger(10, number) &&
          number < range->count)
        return {range, number};
    }
    if (scope == kModuleScope)
      return {nullptr, 0};
  }
}

llvm::Error parse(const Source &source, Module &module) {
  FirstError error;
  Parser(source, module, error).parseModule();
  return error.toError();
}

} // namespace gpuc::emulator::syntax
