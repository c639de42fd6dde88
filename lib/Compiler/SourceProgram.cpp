//===- SourceProgram.cpp - Interpret source text --------------------------===//

#include "gpuc/Compiler/SourceProgram.h"

#include "HostCode.h"
#include "Session.h"
#include "gpuc/Conversion/Passes.h"
#include "gpuc/Dialect/Tile/Tile.h"

#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace gpuc;

char InterpreterError::ID;

struct SourceProgram::State : Session {
  OwningOpRef<ModuleOp> module;
  std::vector<runtime::Function> functions;
};

/// The values that may be views of the memref in `use`, because of that use.
static SmallVector<Value> getViews(OpOperand &use, ModuleOp module) {
  Operation *user = use.getOwner();
  unsigned number = use.getOperandNumber();
  SmallVector<Value> views;
  if (auto call = dyn_cast<func::CallOp>(user)) {
    auto callee = module.lookupSymbol<func::FuncOp>(call.getCalleeAttr());
    if (!callee.isExternal())
      views.push_back(callee.getArgument(number));
  } else if (auto exit = dyn_cast<func::ReturnOp>(user)) {
    module.walk([&](func::CallOp call) {
      if (call.getCallee() == exit.getParentOp().getName())
        views.push_back(call.getResult(number));
    });
  } else {
    Operation *op =
        user->hasTrait<OpTrait::IsTerminator>() ? user->getParentOp() : user;
    llvm::append_range(views, op->getResults());
    for (Region &region : op->getRegions())
      llvm::append_range(views, region.getArguments());
  }
  llvm::erase_if(views,
                 [](Value view) { return !isa<MemRefType>(view.getType()); });
  return views;
}

/// Finds out whether a function may read and may write through `argument`.
static void findAccesses(Value argument, ModuleOp module,
                         runtime::MemRefSpec &spec) {
  llvm::SetVector<Value> views;
  views.insert(argument);
  for (size_t next = 0; next < views.size(); ++next) {
    for (OpOperand &use : views[next].getUses()) {
      spec.read |= hasEffect<MemoryEffects::Read>(use.getOwner(), use.get());
      spec.written |=
          hasEffect<MemoryEffects::Write>(use.getOwner(), use.get());
      views.insert_range(getViews(use, module));
    }
  }
}

static FailureOr<runtime::Function> getSignature(func::FuncOp function,
                                                 ModuleOp module) {
  if (function.getNumResults() != 0)
    return function.emitError("a public function cannot have results; store "
                              "them to an argument");
  runtime::Function signature{.name = function.getName().str()};
  for (BlockArgument argument : function.getArguments()) {
    auto type = dyn_cast<MemRefType>(argument.getType());
    if (type && !type.isStrided())
      return emitError(argument.getLoc(), "a memref must have strides");
    FailureOr<runtime::ArgumentSpec> spec =
        translateArgument(function, argument);
    if (failed(spec))
      return failure();
    if (auto *memref = std::get_if<runtime::MemRefSpec>(&spec->type))
      findAccesses(argument, module, *memref);
    signature.arguments.push_back(std::move(*spec));
  }
  return signature;
}

llvm::Expected<SourceProgram> SourceProgram::parse(StringRef source,
                                                   StringRef name) {
  auto state = std::make_unique<State>();
  state->module = state->parse(source, name);
  // A function on tensors means what its launches do.
  PassManager pm(&state->context);
  pm.addPass(createNormalizeLinalg());
  pm.addNestedPass<func::FuncOp>(createConvertLinalgToTile());
  if (!state->module || failed(pm.run(*state->module)))
    return llvm::createStringError(state->takeDiagnostics());
  for (auto function : state->module->getOps<func::FuncOp>()) {
    if (!function.isPublic())
      continue;
    FailureOr<runtime::Function> signature =
        getSignature(function, *state->module);
    if (failed(signature))
      return llvm::createStringError(state->takeDiagnostics());
    state->functions.push_back(std::move(*signature));
  }
  return SourceProgram(std::move(state));
}

SourceProgram::SourceProgram(std::unique_ptr<State> state)
    : state(std::move(state)) {}
SourceProgram::SourceProgram(SourceProgram &&other) noexcept = default;
SourceProgram::~SourceProgram() = default;

ArrayRef<runtime::Function> SourceProgram::getFunctions() const {
  return state->functions;
}

llvm::Error SourceProgram::interpret(const runtime::Function &function,
                                     ArrayRef<runtime::Argument> arguments,
                                     const interpreter::Options &options) {
  llvm::Expected<runtime::BoundCall> call =
      runtime::bindArguments(function, arguments, runtime::Memory::Host);
  if (!call)
    return call.takeError();
  SmallVector<interpreter::Argument> bound;
  for (const runtime::BoundArgument &argument : call->arguments)
    bound.push_back({argument.bits, argument.shape, argument.strides});
  std::optional<interpreter::Fault> fault = interpreter::interpret(
      state->module->lookupSymbol<func::FuncOp>(function.name), bound, options);
  if (fault)
    return llvm::make_error<InterpreterError>(*fault, state->takeDiagnostics());
  return llvm::Error::success();
}
