//===- Linker.cpp - Gives every name of a kernel its place ----------------===//

#include "Linker.h"

#include "Decoder.h"
#include "SpecialRegisters.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

namespace gpuc::emulator {

using syntax::Symbol;

static constexpr uint32_t kMaxParameterBytes = 32764;

uint64_t getFunctionAddress(const syntax::Function &function) {
  return kFunctionWindow + uint64_t{16} * function.index;
}

std::optional<uint64_t> convertConstant(const syntax::Operand &constant,
                                        Type type) {
  using Kind = syntax::Operand::Kind;
  unsigned bits = getBits(type);
  if (type == Type::Pred && constant.kind == Kind::Integer)
    return constant.value != 0;
  if ((constant.kind == Kind::Float32 && bits == 32) ||
      (constant.kind == Kind::Float64 && bits == 64))
    return constant.value;
  if (type != Type::F32 && type != Type::F64) {
    if (constant.kind != Kind::Integer)
      return std::nullopt;
    return constant.value &
           llvm::maskTrailingOnes<uint64_t>(std::min(bits, 64U));
  }

  auto value = std::bit_cast<double>(constant.value);
  if (constant.kind == Kind::Integer)
    value = static_cast<double>(static_cast<int64_t>(constant.value));
  else if (constant.kind == Kind::Float32)
    value = std::bit_cast<float>(static_cast<uint32_t>(constant.value));
  if (type == Type::F64)
    return std::bit_cast<uint64_t>(value);
  return std::bit_cast<uint32_t>(static_cast<float>(value));
}

void Linker::fail(ErrorKind kind, const char *position,
                  const llvm::Twine &message) {
  if (!failed())
    kernel.error.set(kind, program.source.annotate(position, message));
}

//===----------------------------------------------------------------------===//
// Layout
//===----------------------------------------------------------------------===//

void Linker::collect(unsigned scope, const syntax::Operand &operand) {
  for (const syntax::Operand &element : operand.elements)
    collect(scope, element);
  if (operand.kind != syntax::Operand::Kind::Name)
    return;
  const Symbol *symbol = module.lookup(scope, operand.name).first;
  if (symbol && symbol->kind != Symbol::Kind::Register)
    reachable.insert(symbol);
}

/// Initialisers count too: a table of function pointers reaches its functions.
void Linker::collectReachable(const syntax::Function &function) {
  auto collectBody = [&](const syntax::Function &body) {
    for (const syntax::Statement &statement : body.statements)
      for (const syntax::Operand &operand : statement.operands)
        collect(statement.scope, operand);
  };
  collectBody(function);
  // The set grows while it is walked.
  for (size_t done = 0; done != reachable.size();) {
    const Symbol &symbol = *reachable[done++];
    if (symbol.function && !symbol.function->isEntry)
      collectBody(*symbol.function);
    for (const syntax::Initializer &initializer : symbol.initializers)
      collect(syntax::Module::kModuleScope, initializer.value);
  }
}

void Linker::layOutParameters(const syntax::Function &function) {
  for (const Symbol *symbol : function.parameters) {
    uint64_t offset = llvm::alignTo(entry.parameterBytes, symbol->alignment);
    if (symbol->kind == Symbol::Kind::Register) {
      fail(ErrorKind::Parse, symbol->position,
           "a kernel's parameters must be in .param");
      return;
    }
    if (offset + symbol->bytes > kMaxParameterBytes) {
      fail(ErrorKind::Parse, symbol->position,
           "parameters take more than " + llvm::Twine(kMaxParameterBytes) +
               " bytes");
      return;
    }
    addresses[symbol] = kParamBase + offset;
    entry.parameters.push_back({symbol->name.str(),
                                static_cast<uint32_t>(offset),
                                static_cast<uint32_t>(symbol->bytes),
                                static_cast<uint32_t>(symbol->alignment)});
    entry.parameterBytes = offset + symbol->bytes;
  }
}

void Linker::layOutShared() {
  llvm::SmallVector<const Symbol *> shared;
  for (const Symbol *symbol : reachable)
    if (symbol->space == Space::Shared)
      shared.push_back(symbol);
  llvm::sort(shared, [](const Symbol *a, const Symbol *b) {
    return a->position < b->position;
  });

  uint64_t end = 0;
  uint64_t dynamicAlignment = 1;
  for (const Symbol *symbol : shared) {
    kernel.sharedAlignment =
        std::max<uint64_t>(kernel.sharedAlignment, symbol->alignment);
    if (symbol->external) {
      dynamicAlignment = std::max(dynamicAlignment, symbol->alignment);
      continue;
    }
    addresses[symbol] = llvm::alignTo(end, symbol->alignment);
    end = addresses[symbol] + symbol->bytes;
    if (end > kMaxSharedBytes) {
      fail(ErrorKind::Parse, symbol->position, "too much shared memory");
      return;
    }
  }
  kernel.dynamicSharedOffset = llvm::alignTo(end, dynamicAlignment);
  for (const Symbol *symbol : shared)
    if (symbol->external)
      addresses[symbol] = kernel.dynamicSharedOffset;
}

//===----------------------------------------------------------------------===//
// Names
//===----------------------------------------------------------------------===//

/// Registers get their rows on first use, as most declared ones have none.
Operand Linker::getRegister(const Symbol &symbol, uint64_t number) {
  unsigned bits = getBits(symbol.type);
  std::vector<bool> &all = kernel.predicateRows;
  auto [row, isNew] = rows.try_emplace({&symbol, number}, all.size());
  if (isNew)
    all.insert(all.end(), llvm::divideCeil(bits, 32), bits == 1);
  return {.kind = Operand::Kind::Register,
          .bits = static_cast<uint8_t>(bits),
          .index = row->second};
}

Operand Linker::getVariable(const Symbol &symbol, const char *position) {
  auto found = addresses.find(&symbol);
  bool inFrame = symbol.space == Space::Local || symbol.space == Space::Param;
  if (found == addresses.end() && !inFrame) {
    fail(ErrorKind::Unsupported, position,
         "'" + symbol.name + "' is defined in another module");
    return {};
  }
  if (found == addresses.end()) {
    Function &function = kernel.functions.back();
    uint64_t offset = llvm::alignTo(function.frameBytes, symbol.alignment);
    function.frameAlignment =
        std::max<uint64_t>(function.frameAlignment, symbol.alignment);
    if (offset + symbol.bytes + function.frameAlignment > kMaxLocalBytes) {
      fail(ErrorKind::Parse, symbol.position, "too much local memory");
      return {};
    }
    function.frameBytes = offset + symbol.bytes;
    found = addresses.try_emplace(&symbol, offset).first;
  }

  Operand operand{.kind = Operand::Kind::Immediate, .value = found->second};
  if (symbol.space == Space::Shared)
    operand.kind = Operand::Kind::SharedOffset;
  else if (inFrame && operand.value < kParamBase)
    operand.kind = Operand::Kind::FrameOffset;
  return operand;
}

Operand Linker::resolveName(unsigned scope, const syntax::Operand &name) {
  auto [symbol, number] = module.lookup(scope, name.name);
  Operand operand;
  if (!symbol) {
    if (std::optional<uint32_t> index =
            findSpecialRegister(name.name, name.component))
      operand = {.kind = Operand::Kind::Special, .index = *index};
    else
      fail(ErrorKind::Parse, name.position,
           "'" + name.name + "' is not declared");
  } else if (symbol->kind == Symbol::Kind::Register) {
    size_t component = 0;
    if (symbol->vectorSize > 1 && name.component.size() == 1)
      component = std::min(llvm::StringRef("xyzw").find(name.component),
                           llvm::StringRef("rgba").find(name.component));
    if (name.component.size() != (symbol->vectorSize > 1 ? 1 : 0) ||
        component >= symbol->vectorSize)
      fail(ErrorKind::Parse, name.position, "invalid vector component");
    else
      operand = getRegister(*symbol, 4 * number + component);
  } else if (symbol->kind == Symbol::Kind::Variable) {
    operand = getVariable(*symbol, name.position);
  } else if (symbol->function) {
    operand = {.kind = Operand::Kind::Immediate,
               .value = getFunctionAddress(*symbol->function)};
  } else {
    fail(ErrorKind::Parse, name.position, "a label is not a value");
  }
  operand.value += name.value;
  operand.negated = name.negated;
  return operand;
}

unsigned Linker::addBranchTarget(unsigned scope, const syntax::Operand &name) {
  const Symbol *symbol = module.lookup(scope, name.name).first;
  llvm::ArrayRef<syntax::Operand> labels = name;
  if (symbol && symbol->kind == Symbol::Kind::LabelList)
    labels = symbol->labels;
  auto &targets = kernel.branchTargets.emplace_back();
  for (const syntax::Operand &label : labels) {
    symbol = module.lookup(scope, label.name).first;
    if (symbol && symbol->kind == Symbol::Kind::Label)
      targets.push_back(kernel.functions.back().firstPc + symbol->statement);
    else
      fail(ErrorKind::Parse, label.position,
           "'" + label.name + "' is not a label");
  }
  return kernel.branchTargets.size() - 1;
}

Slot Linker::getSlot(const Symbol &symbol) {
  return {symbol.kind == Symbol::Kind::Register
              ? getRegister(symbol, 0)
              : getVariable(symbol, symbol.position),
          static_cast<uint32_t>(symbol.bytes)};
}

//===----------------------------------------------------------------------===//
// Code
//===----------------------------------------------------------------------===//

void Linker::decodeStatement(const syntax::Statement &statement) {
  if (kernel.instructions.size() + 1 >= 1U << kPcBits)
    fail(ErrorKind::Unsupported, statement.position, "too many instructions");
  if (failed())
    return;

  Location location{.position = statement.position};
  auto file = module.files.find(statement.sourceLine.file);
  if (file != module.files.end())
    location = {
        statement.position,
        static_cast<uint32_t>(std::distance(module.files.begin(), file)),
        statement.sourceLine.line, statement.sourceLine.column};
  kernel.locations.push_back(location);

  auto [form, isNew] = formIndices.try_emplace(llvm::join(statement.words, "."),
                                               kernel.forms.size());
  if (isNew)
    kernel.forms.push_back(form->first().str());
  Instruction &instruction = kernel.instructions.emplace_back();
  instruction.form = form->second;
  Decoder(*this, statement, instruction).decode();
}

void Linker::decodeFunction(const syntax::Function &function) {
  Function &decoded = kernel.functions.emplace_back();
  decoded.address = getFunctionAddress(function);
  decoded.firstPc = kernel.instructions.size();
  decoded.firstRow = kernel.predicateRows.size();
  if (!function.isEntry) {
    for (const Symbol *symbol : function.results)
      decoded.results.push_back(getSlot(*symbol));
    for (const Symbol *symbol : function.parameters)
      decoded.parameters.push_back(getSlot(*symbol));
  }
  for (const syntax::Statement &statement : function.statements)
    decodeStatement(statement);
  decodeStatement({.position = function.end, .words = {"ret"}});
  decoded.endRow = kernel.predicateRows.size();
}

void Linker::link(const syntax::Function &function) {
  entry.name = function.name;
  entry.requiredBlock = function.requiredBlock;
  entry.requiredCluster = function.requiredCluster;
  kernel.maxBlock = function.maxBlock;
  kernel.maxRegisters = function.maxRegisters;
  kernel.minCtasPerSm = function.minCtasPerSm;
  kernel.maxClusterRank = function.maxClusterRank;

  collectReachable(function);
  layOutParameters(function);
  layOutShared();
  decodeFunction(function);
  llvm::SetVector<const syntax::Function *> callees;
  for (const Symbol *symbol : reachable)
    if (symbol->function && symbol->function->hasBody &&
        !symbol->function->isEntry && callees.insert(symbol->function))
      decodeFunction(*symbol->function);
}

} // namespace gpuc::emulator
