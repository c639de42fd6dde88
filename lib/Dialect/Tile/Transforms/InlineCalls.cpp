//===- InlineCalls.cpp - Functions without calls, within limits -----------===//
//
// Upstream's inliner canonicalises, which would dissolve launches, and finds
// out only afterwards how large the result is. Chains of calls may be long, so
// nothing here recurses on them.
//
//===----------------------------------------------------------------------===//

#include "gpuc/Dialect/Tile/Inlining.h"
#include "gpuc/Dialect/Tile/Passes.h"
#include "gpuc/Dialect/Tile/Tile.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

namespace gpuc::tile {
#define GEN_PASS_DEF_INLINECALLS
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc::tile;

static constexpr uint64_t maxTileElements = 1 << 17;
static constexpr unsigned maxLevels = 64;
static constexpr uint64_t maxOps = 1 << 15;

static LogicalResult checkTile(Value value) {
  auto tile = dyn_cast<RankedTensorType>(value.getType());
  if (!tile || !tile.hasStaticShape())
    return success();
  uint64_t elements = 1;
  for (uint64_t extent : tile.getShape())
    elements = llvm::SaturatingMultiply(elements, extent);
  if (elements <= maxTileElements)
    return success();
  return emitError(value.getLoc())
         << tile << " is too large for a tile, which has at most "
         << maxTileElements << " elements";
}

/// The loops, branches and other regions around `op`, but for its launch.
static unsigned countLevels(Operation *op) {
  unsigned levels = 0;
  while (!isa<func::FuncOp>(op = op->getParentOp()))
    levels += isa<scf::ForallOp, LaunchOp>(op) ? 0 : 1;
  return levels;
}

static SmallVector<func::CallOp> findCalls(Operation *op) {
  SmallVector<func::CallOp> calls;
  op->walk([&](func::CallOp call) { calls.push_back(call); });
  return calls;
}

namespace {

/// Of a function with all its calls inlined. The calls count too, which bounds
/// the work of inlining functions that do nothing else.
struct Size {
  uint64_t ops = 0;
  unsigned levels = 0;
};

class Inliner {
public:
  Inliner(ModuleOp module, bool hasTiles)
      : symbols(module), hasTiles(hasTiles) {}

  /// Fails if inlining into `root` would not end, or would break a limit.
  LogicalResult check(func::FuncOp root);
  void inlineInto(func::FuncOp root);

private:
  func::FuncOp getCallee(func::CallOp call) const {
    return symbols.lookup<func::FuncOp>(call.getCallee());
  }
  /// All of the function's callees have been measured.
  FailureOr<Size> measure(func::FuncOp function);

  SymbolTable symbols;
  bool hasTiles;
  /// A function that is being measured has an entry without a size.
  DenseMap<Operation *, std::optional<Size>> sizes;
};

struct InlineCalls : gpuc::tile::impl::InlineCallsBase<InlineCalls> {
  void runOnOperation() override {

    auto roots = llvm::filter_to_vector(
        getOperation().getOps<func::FuncOp>(),
        [](func::FuncOp function) { return function.isPublic(); });
    if (failed(inlineCalls(getOperation(), roots, /*hasTiles=*/true)))
      signalPassFailure();
  }
};

} // namespace

FailureOr<Size> Inliner::measure(func::FuncOp function) {
  Size size;
  auto visit = [&](Operation *op) -> WalkResult {
    Size own;
    if (auto call = dyn_cast<func::CallOp>(op))
      own = *sizes.at(getCallee(call));
    size.ops += own.ops + 1;
    if (size.ops > maxOps)
      return emitError(op->getLoc()) << "the function is too large: with its "
                                        "calls inlined, it has more than "
                                     << maxOps << " ops";
    size.levels = std::max(size.levels, countLevels(op) + own.levels);
    if (size.levels > maxLevels)
      return emitError(op->getLoc())
             << "loops and branches are nested more than " << maxLevels
             << " levels deep";
    return success(!hasTiles ||
                   llvm::all_of(op->getResults(), [](Value result) {
                     return succeeded(checkTile(result));
                   }));
  };
  if (function.getBody().walk<WalkOrder::PreOrder>(visit).wasInterrupted())
    return failure();
  return size;
}

LogicalResult Inliner::check(func::FuncOp root) {
  struct Frame {
    func::FuncOp function;
    SmallVector<func::CallOp> unvisited;
  };
  SmallVector<Frame> stack;
  auto enter = [&](func::FuncOp function) {
    if (sizes.try_emplace(function).second)
      stack.push_back({function, findCalls(function)});
  };

  enter(root);
  while (!stack.empty()) {
    if (stack.back().unvisited.empty()) {
      func::FuncOp function = stack.pop_back_val().function;
      sizes[function] = measure(function);
      if (!sizes[function])
        return failure();
      continue;
    }
    func::CallOp call = stack.back().unvisited.pop_back_val();
    func::FuncOp callee = getCallee(call);
    auto refuse = [&] {
      return emitError(call.getLoc())
             << "cannot call '" << call.getCallee() << "': ";
    };
    if (!callee || callee.isExternal())
      return refuse() << "it is not defined in this module";
    if (!callee.getBody().hasOneBlock() ||
        !isa<func::ReturnOp>(callee.front().back()))
      return refuse() << "its body must be one block that ends in 'return'";
    if (sizes.contains(callee) && !sizes[callee])
      return refuse() << "calls are inlined, so they cannot be recursive";
    enter(callee);
  }
  return success();
}

void Inliner::inlineInto(func::FuncOp root) {
  SmallVector<func::CallOp> calls = findCalls(root);
  while (!calls.empty()) {
    func::CallOp call = calls.pop_back_val();
    Block &body = getCallee(call).front();
    IRMapping mapping;
    mapping.map(body.getArguments(), call.getOperands());
    OpBuilder builder(call);
    for (Operation &op : body.without_terminator())
      calls.append(findCalls(builder.clone(op, mapping)));
    for (auto [result, returned] :
         llvm::zip(call.getResults(), body.back().getOperands()))
      result.replaceAllUsesWith(mapping.lookup(returned));
    call.erase();
  }
}

LogicalResult gpuc::tile::inlineCalls(ModuleOp module,
                                      ArrayRef<func::FuncOp> roots,
                                      bool hasTiles) {
  Inliner inliner(module, hasTiles);
  for (func::FuncOp root : roots)
    if (failed(inliner.check(root)))
      return failure();
  for (func::FuncOp root : roots)
    inliner.inlineInto(root);
  return success();
}
