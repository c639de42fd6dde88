//===- Decoder.cpp - From an instruction's text to its action -------------===//

#include "Decoder.h"

#include "InstructionSet.h"
#include "Linker.h"

#include "llvm/ADT/StringExtras.h"

namespace gpuc::emulator {

using Kind = syntax::Operand::Kind;
using Role = RegisterUse::Role;

Decoder::Decoder(Linker &linker, const syntax::Statement &statement,
                 Instruction &instruction)
    : linker(linker), statement(statement), instruction(instruction) {}

void Decoder::decode() {
  if (statement.guard)
    instruction.guard =
        resolve(*statement.guard, Type::Pred, Fit::Exact, false);
  instruction.operands.clear();

  constexpr size_t kLongestName = 6;
  llvm::ArrayRef<llvm::StringRef> words = statement.words;
  for (size_t length = std::min(words.size(), kLongestName); length != 0;
       --length) {
    std::string candidate = llvm::join(words.take_front(length), ".");
    name = candidate;
    qualifiers.assign(words.drop_front(length));
    for (const auto &rule : InstructionSet::get().lookup(name)) {
      if (rule.filter && !rule.filter(*this))
        continue;
      instruction.action = rule.decode(*this);
      if (!qualifiers.empty())
        unsupported("unknown qualifier ." + qualifiers.front());
      if (getNumOperands() != 0 || paired)
        malformed("too many operands");
      if (!instruction.meetsByForm)
        instruction.operands = {};
      return;
    }
  }
  unsupported("unknown instruction");
}

//===----------------------------------------------------------------------===//
// Qualifiers
//===----------------------------------------------------------------------===//

bool Decoder::has(llvm::StringRef qualifier) const {
  return llvm::is_contained(qualifiers, qualifier);
}

bool Decoder::take(llvm::StringRef qualifier) {
  auto *found = llvm::find(qualifiers, qualifier);
  if (found == qualifiers.end())
    return false;
  qualifiers.erase(found);
  return true;
}

bool Decoder::takeAny(llvm::ArrayRef<llvm::StringRef> choices) {
  return llvm::any_of(choices,
                      [&](llvm::StringRef choice) { return take(choice); });
}

void Decoder::require(llvm::StringRef qualifier) {
  if (!take(qualifier))
    unsupported("expected the qualifier ." + qualifier);
}

std::optional<Type> Decoder::peekType(unsigned skip) const {
  for (llvm::StringRef qualifier : qualifiers)
    if (std::optional<Type> type = parseType(qualifier); type && skip-- == 0)
      return type;
  return std::nullopt;
}

Type Decoder::takeType(llvm::ArrayRef<Type> allowed) {
  std::optional<Type> type = peekType();
  if (type && llvm::is_contained(allowed, *type)) {
    take(getSpelling(*type));
    return *type;
  }
  if (type)
    unsupported("the type ." + getSpelling(*type) + " does not apply");
  else
    unsupported("expected a type such as ." + getSpelling(allowed.front()));
  return allowed.front();
}

void Decoder::requireSyncAligned() {
  require("sync");
  require("aligned");
  setConvergence(Convergence::Warp);
}

//===----------------------------------------------------------------------===//
// Operands
//===----------------------------------------------------------------------===//

unsigned Decoder::getNumOperands() const {
  return statement.operands.size() - position;
}

/// The register that `text` names as a whole, if it does.
static const syntax::Symbol *findRegister(const Linker &linker, unsigned scope,
                                          const syntax::Operand &text) {
  if (text.kind != Kind::Name)
    return nullptr;
  const syntax::Symbol *symbol =
      linker.getModule().lookup(scope, text.name).first;
  return symbol && symbol->kind == syntax::Symbol::Kind::Register ? symbol
                                                                  : nullptr;
}

unsigned Decoder::peekVectorSize(unsigned skip) const {
  if (skip >= getNumOperands())
    return 0;
  const syntax::Operand &text = statement.operands[position + skip];
  if (text.kind == Kind::Vector)
    return text.elements.size();
  const syntax::Symbol *symbol = findRegister(linker, statement.scope, text);
  return symbol && symbol->vectorSize > 1 && text.component.empty()
             ? symbol->vectorSize
             : 0;
}

unsigned Decoder::peekRegisterBits() const {
  if (getNumOperands() == 0)
    return 0;
  const syntax::Symbol *symbol =
      findRegister(linker, statement.scope, statement.operands[position]);
  return symbol ? getBits(symbol->type) : 0;
}

bool Decoder::peekAddress() const {
  return getNumOperands() != 0 &&
         statement.operands[position].kind == Kind::Address;
}

const syntax::Operand *Decoder::next() {
  if (getNumOperands() == 0)
    malformed("too few operands");
  if (paired)
    malformed("unexpected '|'");
  return failed() ? nullptr : &statement.operands[position++];
}

Operand Decoder::resolve(const syntax::Operand &text, Type type, Fit fit,
                         bool isDestination) {
  auto reject = [&](const llvm::Twine &message) {
    linker.fail(ErrorKind::Parse, text.position, message);
    return Operand();
  };
  if (text.kind == Kind::Vector && text.elements.size() == 1)
    return resolve(text.elements.front(), type, fit, isDestination);

  Operand operand;
  if (text.kind == Kind::Name && text.name == "_") {
    if (!isDestination)
      return reject("'_' cannot be read");
  } else if (text.kind == Kind::Name) {
    operand = linker.resolveName(statement.scope, text);
  } else if (text.kind == Kind::Integer || text.kind == Kind::Float32 ||
             text.kind == Kind::Float64) {
    std::optional<uint64_t> bits = convertConstant(text, type);
    if (!bits)
      return reject("constant is not a ." + getSpelling(type));
    operand = {.kind = Operand::Kind::Immediate, .value = *bits};
  } else {
    return reject("expected a register or a constant");
  }

  if (operand.negated && (isDestination || type != Type::Pred))
    return reject("only a predicate that is read can be negated");
  if (operand.kind == Operand::Kind::Register) {
    unsigned bits = getBits(type);
    bool mayBeWider =
        fit == Fit::AtLeast && type != Type::Pred && operand.bits <= 64;
    if (operand.bits != bits && !(mayBeWider && operand.bits > bits))
      return reject("register '" + text.name + "' cannot hold a ." +
                    getSpelling(type));
    if (operand.value != 0)
      return reject("only an address can have an offset");
    instruction.uses.push_back(
        {operand.index, operand.bits,
         isDestination ? Role::Destination : Role::Source});
  } else if (operand && isDestination) {
    return reject("expected a register");
  }
  instruction.operands.push_back(operand);
  return operand;
}

Operand Decoder::destination(Type type, Fit fit) {
  const syntax::Operand *text = next();
  if (!text)
    return {};
  if (text->kind == Kind::Pair) {
    paired = &text->elements.back();
    text = &text->elements.front();
  }
  return resolve(*text, type, fit, true);
}

Operand Decoder::pairedPredicate() {
  if (!paired)
    return instruction.operands.emplace_back();
  return resolve(*std::exchange(paired, nullptr), Type::Pred, Fit::Exact, true);
}

Operand Decoder::source(Type type, Fit fit) {
  const syntax::Operand *text = next();
  return text ? resolve(*text, type, fit, false) : Operand();
}

Operands Decoder::resolveVector(Type type, unsigned count, Fit fit,
                                bool isDestination) {
  unsigned size = peekVectorSize();
  const syntax::Operand *text = next();
  if (text && std::max(size, 1U) != count)
    linker.fail(ErrorKind::Parse, text->position,
                "expected a vector of " + llvm::Twine(count));
  Operands operands(count);
  if (!text || failed())
    return operands;

  for (unsigned i = 0; i < count; ++i) {
    syntax::Operand element =
        text->kind == Kind::Vector ? text->elements[i] : *text;
    if (text->kind == Kind::Name && size != 0)
      element.component = llvm::StringRef("xyzw").substr(i, 1);
    operands[i] = resolve(element, type, fit, isDestination);
  }
  return operands;
}

Operands Decoder::destinations(Type type, unsigned count, Fit fit) {
  return resolveVector(type, count, fit, true);
}

Operands Decoder::sources(Type type, unsigned count, Fit fit) {
  return resolveVector(type, count, fit, false);
}

VideoOperand Decoder::videoOperand(bool isDestination, bool negatable) {
  const syntax::Operand *text = next();
  if (!text)
    return {};
  bool negative = negatable && text->kind == Kind::Negative;
  syntax::Operand whole = negative ? text->elements.front() : *text;
  const syntax::Symbol *symbol = findRegister(linker, statement.scope, whole);
  llvm::StringRef selector;
  if (symbol && symbol->vectorSize == 1)
    std::swap(selector, whole.component);
  return {resolve(whole, Type::B32, Fit::Exact, isDestination), selector,
          negative};
}

int64_t Decoder::immediate() {
  const syntax::Operand *text = next();
  if (text && text->kind == Kind::Integer) {
    instruction.constant = text->value;
    return static_cast<int64_t>(text->value);
  }
  if (text)
    linker.fail(ErrorKind::Parse, text->position, "expected an integer");
  return 0;
}

Operand Decoder::resolveAddress(const syntax::Operand &text, bool isGeneric) {
  if (text.kind == Kind::Integer)
    return {.kind = Operand::Kind::Immediate, .value = text.value};
  Operand operand;
  if (text.kind == Kind::Name)
    operand = linker.resolveName(statement.scope, text);
  if (!operand || operand.negated ||
      (operand.kind == Operand::Kind::Register && operand.bits != 32 &&
       operand.bits != 64))
    linker.fail(ErrorKind::Parse, text.position, "invalid address");
  if (operand.kind == Operand::Kind::Register)
    instruction.uses.push_back({operand.index, operand.bits, Role::Address});
  // A variable stands for its generic address where one is expected.
  if (const syntax::Symbol *symbol =
          linker.getModule().lookup(statement.scope, text.name).first;
      symbol && isGeneric)
    operand.value +=
        getWindow(operand.kind == Operand::Kind::FrameOffset ? Space::Local
                                                             : symbol->space);
  return operand;
}

static bool isStateSpace(llvm::StringRef qualifier) {
  return llvm::is_contained({"global", "shared", "local", "param", "const"},
                            qualifier.split("::").first);
}

Operand Decoder::address() {
  const syntax::Operand *text = next();
  if (text && text->kind == Kind::Address && text->elements.size() == 1)
    return resolveAddress(text->elements.front(),
                          llvm::none_of(statement.words, isStateSpace));
  if (text)
    linker.fail(ErrorKind::Parse, text->position, "expected [address]");
  return {};
}

TensorAddress Decoder::tensorAddress(unsigned coordinates) {
  TensorAddress result{{}, Operands(coordinates)};
  const syntax::Operand *text = next();
  if (!text)
    return result;
  llvm::ArrayRef<syntax::Operand> given;
  if (text->kind == Kind::Address)
    given = llvm::ArrayRef(text->elements).drop_front();
  if (given.size() == 1 && given.front().kind == Kind::Vector)
    given = given.front().elements;
  if (given.size() != coordinates) {
    linker.fail(ErrorKind::Parse, text->position,
                "expected a tensor map and " + llvm::Twine(coordinates) +
                    " coordinates");
    return result;
  }
  result.map = resolveAddress(text->elements.front(), /*isGeneric=*/true);
  for (unsigned i = 0; i < coordinates; ++i)
    result.coordinates[i] = resolve(given[i], Type::S32, Fit::Exact, false);
  return result;
}

Operand Decoder::members() {
  setConvergence(Convergence::Members);
  instruction.members = source(Type::B32);
  return instruction.members;
}

unsigned Decoder::branchTarget() {
  const syntax::Operand *text = next();
  return text ? linker.addBranchTarget(statement.scope, *text) : 0;
}

CallSite Decoder::callSite() {
  auto lookup = [&](const syntax::Operand &text) {
    return linker.getModule().lookup(statement.scope, text.name).first;
  };
  auto takeSlots = [&](bool areResults) {
    std::vector<Slot> slots;
    if (getNumOperands() == 0 ||
        statement.operands[position].kind != Kind::List)
      return slots;
    for (const syntax::Operand &text :
         statement.operands[position++].elements) {
      Slot slot{{.kind = Operand::Kind::Immediate, .value = text.value}, 8};
      if (text.kind == Kind::Name)
        slot.operand = linker.resolveName(statement.scope, text);
      if (const syntax::Symbol *symbol = lookup(text))
        slot.bytes = symbol->bytes;
      bool isStorage = slot.operand.kind == Operand::Kind::Register ||
                       slot.operand.kind == Operand::Kind::FrameOffset;
      if (text.kind == Kind::Name ? !isStorage || text.value != 0 : areResults)
        malformed("expected a register or a .param variable");
      slots.push_back(slot);
    }
    return slots;
  };

  CallSite site;
  site.results = takeSlots(true);
  const syntax::Symbol *callee =
      getNumOperands() != 0 ? lookup(statement.operands[position]) : nullptr;
  if (callee && callee->function && !callee->function->hasBody)
    site.external = callee->name;
  site.callee = source(Type::U64);
  site.arguments = takeSlots(false);
  // An indirect call ends with a prototype or a list of possible callees.
  if (site.callee.kind == Operand::Kind::Register)
    next();
  return site;
}

//===----------------------------------------------------------------------===//
// Properties and errors
//===----------------------------------------------------------------------===//

unsigned Decoder::getArchitecture() const {
  llvm::StringRef digits = linker.getModule().target.drop_front(3);
  unsigned number = 0;
  return digits.consumeInteger(10, number) ? 0 : number;
}

bool Decoder::hasChipFeatures() const {
  return llvm::isAlpha(linker.getModule().target.back());
}

void Decoder::requireArchitecture(unsigned architecture,
                                  const llvm::Twine &what) {
  if (getArchitecture() < architecture)
    unsupported(what + " needs the target sm_" + llvm::Twine(architecture) +
                " or later");
}

void Decoder::unsupported(const llvm::Twine &message) {
  linker.fail(ErrorKind::Unsupported, statement.position,
              llvm::join(statement.words, ".") + ": " + message);
}

void Decoder::malformed(const llvm::Twine &message) {
  // Operands that do not fit may belong to a form that an unknown qualifier
  // selects; but qualifiers are usually all taken before the first operand.
  if (position != 0 && !qualifiers.empty() && qualifiers.front() != "sync")
    unsupported("unknown qualifier ." + qualifiers.front());
  linker.fail(ErrorKind::Parse, statement.position,
              llvm::join(statement.words, ".") + ": " + message);
}

bool Decoder::failed() const { return linker.failed(); }

} // namespace gpuc::emulator
