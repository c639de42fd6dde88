//===- Syntax.h - A PTX module as it is written -----------------*- C++ -*-===//
//
// Names and positions point into the Source that was parsed.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_EMULATOR_SYNTAX_H
#define GPUC_LIB_EMULATOR_SYNTAX_H

#include "Address.h"
#include "Source.h"
#include "Type.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/SmallVector.h"

#include <deque>
#include <map>

namespace gpuc::emulator::syntax {

struct Operand {
  enum class Kind : uint8_t {
    /// `name`, `name.x` or `name + value`.
    Name,
    Integer,
    Float32,
    Float64,
    /// `{a, b}`
    Vector,
    /// `[a]` or `[a, {b, c}]`
    Address,
    /// `(a, b)`, in a call.
    List,
    /// `a|b`
    Pair,
    /// `-a`
    Negative,
  };

  Kind kind = Kind::Integer;
  bool negated = false;
  const char *position = nullptr;
  llvm::StringRef name;
  /// The `x` of `name.x`.
  llvm::StringRef component;
  uint64_t value = 0;
  std::vector<Operand> elements;
};

/// What the last `.loc` said. Line 0 means unknown.
struct SourceLine {
  uint32_t file = 0;
  uint32_t line = 0;
  uint32_t column = 0;
};

struct Statement {
  const char *position = nullptr;
  SourceLine sourceLine;
  unsigned scope = 0;
  std::optional<Operand> guard;
  /// The opcode, then its qualifiers without their dots.
  llvm::SmallVector<llvm::StringRef, 4> words;
  std::vector<Operand> operands;
};

/// One scalar of a variable's initialiser.
struct Initializer {
  uint64_t offset = 0;
  Operand value;
  /// `generic(name)`
  bool generic = false;
  /// `0xff00(name)` keeps the byte of the address that the mask selects.
  uint64_t mask = 0;
};

struct Function;

/// Anything that has a name.
struct Symbol {
  enum class Kind : uint8_t {
    Register,
    Variable,
    Function,
    Label,
    /// `.branchtargets`
    LabelList,
    /// `.callprototype` or `.calltargets`
    Prototype,
  };

  Kind kind = Kind::Variable;
  llvm::StringRef name;
  const char *position = nullptr;

  Space space = Space::Generic;
  Type type = Type::B8;
  unsigned vectorSize = 1;
  /// `name<count>` declares that many registers; 0 for a plain name.
  uint64_t count = 0;
  uint64_t bytes = 0;
  uint64_t alignment = 1;
  bool external = false;
  std::vector<Initializer> initializers;

  const Function *function = nullptr;
  /// The index of the statement that a label precedes.
  unsigned statement = 0;
  std::vector<Operand> labels;
};

struct Function {
  llvm::StringRef name;
  const char *position = nullptr;
  /// Its place in Module::functions.
  unsigned index = 0;
  bool isEntry = false;
  bool hasBody = false;
  std::vector<const Symbol *> results;
  std::vector<const Symbol *> parameters;
  std::vector<Statement> statements;
  /// The position of the closing brace.
  const char *end = nullptr;

  std::optional<Dim3> requiredBlock;
  std::optional<Dim3> maxBlock;
  std::optional<Dim3> requiredCluster;
  /// These three are 0 if absent.
  uint32_t maxRegisters = 0;
  uint32_t minCtasPerSm = 0;
  uint32_t maxClusterRank = 0;
};

struct Module {
  static constexpr unsigned kModuleScope = 0;

  llvm::StringRef target;
  std::map<uint32_t, std::string> files;
  std::deque<Function> functions;
  /// In order of declaration.
  std::deque<Symbol> symbols;
  /// The scope around each scope.
  std::vector<unsigned> parents = {kModuleScope};
  llvm::DenseMap<std::pair<unsigned, llvm::StringRef>, Symbol *> names;
  /// The same for `name<count>`, which does not hide a plain `name`.
  llvm::DenseMap<std::pair<unsigned, llvm::StringRef>, Symbol *> ranges;

  /// Returns null, or the symbol and which of its `count` registers is meant.
  std::pair<const Symbol *, uint64_t> lookup(unsigned scope,
                                             llvm::StringRef name) const;
};

llvm::Error parse(const Source &source, Module &module);

} // namespace gpuc::emulator::syntax

#endif // GPUC_LIB_EMULATOR_SYNTAX_H
