//===- Program.cpp - A decoded module -------------------------------------===//

#include "Program.h"

#include "Linker.h"

#include "llvm/Support/MathExtras.h"

#include "llvm/ADT/STLExtras.h"

namespace gpuc::emulator {

using syntax::Symbol;

static bool isModuleVariable(const Symbol &symbol) {
  return !symbol.external &&
         (symbol.space == Space::Global || symbol.space == Space::Const);
}

/// A gap follows each variable, so that running off its end is noticed.
static VariableAddresses layOutVariables(const syntax::Module &module) {
  constexpr uint64_t kGap = 256;
  VariableAddresses addresses;
  uint64_t nextGlobal = kVariableWindow;
  uint64_t nextConst = kConstBase;
  for (const Symbol &symbol : module.symbols) {
    if (!isModuleVariable(symbol))
      continue;
    uint64_t &next = symbol.space == Space::Global ? nextGlobal : nextConst;
    next = llvm::alignTo(next, std::max(symbol.alignment, kGap));
    addresses[&symbol] = next;
    next += symbol.bytes + kGap;
  }
  return addresses;
}

static std::optional<uint64_t> evaluate(const syntax::Module &module,
                                        const VariableAddresses &addresses,
                                        const syntax::Initializer &initializer,
                                        Type type) {
  const syntax::Operand &value = initializer.value;
  std::optional<uint64_t> bits;
  if (value.kind != syntax::Operand::Kind::Name) {
    bits = convertConstant(value, initializer.mask != 0 ? Type::B64 : type);
  } else if (const Symbol *symbol =
                 module.lookup(syntax::Module::kModuleScope, value.name)
                     .first) {
    if (symbol->function)
      bits = getFunctionAddress(*symbol->function);
    else if (addresses.contains(symbol))
      bits = addresses.at(symbol) + value.value +
             (initializer.generic ? getWindow(symbol->space) : 0);
  }
  if (bits && initializer.mask != 0)
    bits = (*bits & initializer.mask) >> std::countr_zero(initializer.mask);
  return bits;
}

bool Kernel::dividesRegisters() const {
  return llvm::any_of(forms, [](llvm::StringRef form) {
    return form.starts_with("setmaxnreg");
  });
}

llvm::Error buildProgram(Program &program) {
  syntax::Module module;
  if (llvm::Error error = syntax::parse(program.source, module))
    return error;
  program.target = module.target;
  for (const auto &[number, name] : module.files)
    program.files.push_back(name);

  VariableAddresses addresses = layOutVariables(module);
  for (const Symbol &symbol : module.symbols) {
    if (!isModuleVariable(symbol))
      continue;
    // Every launch allocates them all.
    if (addresses.at(&symbol) % kWindowSize + symbol.bytes > kWindowSize / 2)
      return llvm::make_error<EmulatorError>(
          ErrorKind::Unsupported,
          program.source.annotate(
              symbol.position, "the module's variables take more than 2 GiB"));
    Variable &variable = program.variables.emplace_back(
        Variable{.space = symbol.space,
                 .address = addresses.at(&symbol),
                 .bytes = symbol.bytes,
                 .scalarBytes = std::min(getBits(symbol.type) / 8, 8U)});
    for (const syntax::Initializer &initializer : symbol.initializers) {
      std::optional<uint64_t> bits =
          evaluate(module, addresses, initializer, symbol.type);
      if (!bits)
        return llvm::make_error<EmulatorError>(
            ErrorKind::Parse,
            program.source.annotate(initializer.value.position,
                                    "invalid initial value"));
      variable.initialValues.push_back({initializer.offset, *bits});
    }
  }

  for (const syntax::Function &function : module.functions) {
    if (!function.isEntry || !function.hasBody)
      continue;
    Kernel &kernel = program.kernels.emplace_back();
    Linker(program, module, addresses, program.entries.emplace_back(), kernel)
        .link(function);
    // What is merely unsupported does not keep the other entries from running.
    if (kernel.error.is(ErrorKind::Parse))
      return kernel.error.toError();
  }
  return llvm::Error::success();
}

} // namespace gpuc::emulator
