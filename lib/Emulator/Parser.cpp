//===- Parser.cpp - Modules, functions and statements ---------------------===//

#include "DeclarationParser.h"
#include "OperandParser.h"

#include "llvm/ADT/StringExtras.h"

#include <map>

namespace gpuc::emulator::syntax {
namespace {

class Parser {
public:
  Parser(const Source &source, Module &module, FirstError &error)
      : lexer(source, error), module(module) {}

  void parseModule();

private:
  void parseHeader();
  void parseTopLevel();
  bool parseAnnotation();
  Dim3 parseExtents();

  void parseDeclaration(bool external);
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

Dim3 Parser::parseExtents() {
  Dim3 extents = {1, 1, 1};
  for (uint32_t &extent : extents) {
    extent = parseCount(lexer, "an extent");
    if (&extent == &extents.back() || !lexer.consume(","))
      break;
  }
  return extents;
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
  if (parseCount(lexer, "an address size") != 64)
    lexer.failAt(position, "only 64-bit addresses are supported",
                 ErrorKind::Unsupported);
}

/// PTX is ASCII, so compilers write the other bytes of a path in octal.
static std::string decodePath(llvm::StringRef literal) {
  std::string path;
  for (llvm::StringRef rest = literal.trim('"'); !rest.empty();) {
    uint8_t byte = 0;
    if (rest.consume_front("\\\\")) {
      path += '\\';
    } else if (rest.starts_with("\\") &&
               !rest.substr(1, 3).getAsInteger(8, byte) && byte >= 0x80) {
      path += static_cast<char>(byte);
      rest = rest.drop_front(4);
    } else {
      path += rest.front();
      rest = rest.drop_front();
    }
  }
  return path;
}

/// Parses a directive that may stand anywhere and changes no result.
bool Parser::parseAnnotation() {
  if (lexer.consume(".file")) {
    uint32_t index = parseCount(lexer, "a file number");
    module.files[index] =
        decodePath(lexer.expect(Token::Kind::String, "a file name").text);
    if (lexer.is(Token::Kind::String))
      module.files[index] += "/" + decodePath(lexer.take().text);
    while (lexer.consume(","))
      lexer.expect(Token::Kind::Integer, "a number");
  } else if (lexer.consume(".loc")) {
    auto parsePosition = [&] {
      return std::array<uint32_t, 3>{parseCount(lexer, "a file number"),
                                     parseCount(lexer, "a line"),
                                     parseCount(lexer, "a column")};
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
    skipParenthesised(lexer, "{", "}");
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

void Parser::parseDeclaration(bool external) {
  Symbol symbol = parseSymbolType(lexer);
  symbol.external = external;
  do
    declare(parseDeclarator(lexer, symbol));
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
    parameters.push_back(
        declare(parseDeclarator(lexer, parseSymbolType(lexer))));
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
      function.maxRegisters = parseCount(lexer, "a register count");
    else if (word.text == ".minnctapersm" || word.text == ".maxnctapersm")
      function.minCtasPerSm = parseCount(lexer, "a CTA count");
    else if (word.text == ".maxclusterrank")
      function.maxClusterRank = parseCount(lexer, "a CTA count");
    else if (word.text.starts_with(".abi_preserve"))
      parseCount(lexer, "a register count");
    else if (word.text != ".noreturn" && word.text != ".explicitcluster")
      lexer.failAt(word.text.begin(), "unknown directive '" + word.text + "'",
                   ErrorKind::Unsupported);
  }
}

void Parser::parseFunction() {
  Function function;
  function.isEntry = lexer.take().text == ".entry";
  if (lexer.consume(".attribute"))
    skipParenthesised(lexer, "(", ")");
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
