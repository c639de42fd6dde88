//===- HelperLoops.cpp - Loops of roles without tiles ---------------------===//

#include "HelperLoops.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace gpuc;

void lowering::keepLean(Operation *loop, bool mayHoist) {
  MLIRContext *context = loop->getContext();
  auto disable = BoolAttr::get(context, true);
  auto unroll =
      LLVM::LoopUnrollAttr::get(context, disable, {}, {}, {}, {}, {}, {});
  auto licm =
      mayHoist ? nullptr : LLVM::LoopLICMAttr::get(context, disable, {});
  loop->setAttr("loop_annotation", LLVM::LoopAnnotationAttr::get(
                                       context, {}, {}, {}, unroll, {}, licm,
                                       {}, {}, {}, {}, {}, {}, {}, {}, {}));
}

template <typename Test>
static bool holdsAny(Operation *root, Test test) {
  return root
      ->walk([&](Operation *op) {
        return op != root && test(op) ? WalkResult::interrupt()
                                      : WalkResult::advance();
      })
      .wasInterrupted();
}

void lowering::keepHelperLoopsLean(tile::LaunchOp launch) {
  for (auto role : launch.getOps<pipe::RoleOp>()) {
    if (holdsAny(role, [](Operation *op) {
          return llvm::any_of(op->getResultTypes(), tile::isTile);
        }))
      continue;
    // A fetch or a flush becomes a loop.
    role.walk([](LoopLikeOpInterface loop) {
      keepLean(loop,
               !holdsAny(loop, llvm::IsaPred<LoopLikeOpInterface, pipe::FetchOp,
                                             pipe::FlushOp>));
    });
  }
}
