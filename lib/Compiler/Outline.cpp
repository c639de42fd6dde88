//===- Outline.cpp - Huge kernels as functions of bounded size ------------===//
//
// Structured control flow is laid out in order, so a run of statements is a run
// of blocks with one way in and one way out: a stretch. Values pass in and out
// as arguments and results, where LLVM's CodeExtractor would use local memory.
//
//===----------------------------------------------------------------------===//

#include "Outline.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/IR/CFG.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IR/Module.h"

using namespace llvm;

// All sizes count machine instructions, roughly.
static constexpr size_t maxWholeKernel = 12000;
/// Calls make ptxas serialise warpgroup MMAs, so these kernels are cut later.
static constexpr size_t maxWholeKernelWithMmas = 40000;
static constexpr size_t usualStretch = 2500;
static constexpr size_t minStretch = 500, maxStretch = 40000;
/// The distance between the places where a stretch may end.
static constexpr size_t blockSize = 64;
/// What a stretch must hold for each value that passes in or out, so that the
/// call costs little.
static constexpr size_t sizePerValue = 16;

static Intrinsic::ID getIntrinsic(const Instruction &op) {
  const auto *call = dyn_cast<IntrinsicInst>(&op);
  return call ? call->getIntrinsicID() : Intrinsic::not_intrinsic;
}

static size_t measure(const BasicBlock &block) {
  return count_if(block, [](const Instruction &op) {
    return !isa<PHINode, BitCastInst, ExtractValueInst, ExtractElementInst,
                InsertElementInst>(op);
  });
}

/// Cuts each block into short ones, apart from its phis and its terminator. An
/// op stays with its results, and a group of MMAs with what precedes its fence:
/// the ops there keep the operands' registers from being written after it.
static void splitBlocks(Function &kernel) {
  for (BasicBlock *block : to_vector(make_pointer_range(kernel))) {
    Instruction *first = &*block->getFirstNonPHIOrDbgOrAlloca();
    SmallVector<Instruction *> cuts;
    // Walking backwards, the instructions to pass before the next cut.
    size_t distance = 0;
    bool isInGroup = false;
    for (Instruction &op :
         reverse(make_range(first->getIterator(), block->end()))) {
      Intrinsic::ID intrinsic = getIntrinsic(op);
      if (intrinsic == Intrinsic::nvvm_wgmma_commit_group_sync_aligned)
        isInGroup = true;
      if (intrinsic == Intrinsic::nvvm_wgmma_wait_group_sync_aligned)
        distance = 0;
      if (intrinsic == Intrinsic::nvvm_wgmma_fence_sync_aligned) {
        isInGroup = false;
        distance = blockSize;
      }
      if (&op == first ||
          (!isInGroup && !isa<ExtractValueInst>(op) && distance-- == 0)) {
        cuts.push_back(&op);
        distance = blockSize;
      }
    }
    // From the end, so that each instruction moves once.
    for (Instruction *cut : cuts)
      block->splitBasicBlock(cut);
  }
}

/// Nothing if the block neither starts MMAs nor waits for all of them.
static std::optional<bool> leavesMmasPending(const BasicBlock &block) {
  for (const Instruction &op : reverse(block)) {
    if (getIntrinsic(op) == Intrinsic::nvvm_wgmma_commit_group_sync_aligned)
      return true;
    if (getIntrinsic(op) == Intrinsic::nvvm_wgmma_wait_group_sync_aligned &&
        cast<ConstantInt>(op.getOperand(0))->isZero())
      return false;
  }
  return std::nullopt;
}

/// The blocks at whose end an MMA may be in flight.
static DenseSet<BasicBlock *> findPendingMmas(Function &kernel) {
  DenseSet<BasicBlock *> pending;
  SmallVector<BasicBlock *> work;
  for (BasicBlock &block : kernel)
    if (leavesMmasPending(block).value_or(false))
      work.push_back(&block);
  while (!work.empty())
    if (BasicBlock *block = work.pop_back_val(); pending.insert(block).second)
      for (BasicBlock *next : successors(block))
        if (!leavesMmasPending(*next).has_value())
          work.push_back(next);
  return pending;
}

static bool mustStayInKernel(const Instruction &op) {
  return isa<ReturnInst, AllocaInst>(op) ||
         is_contained({Intrinsic::nvvm_setmaxnreg_inc_sync_aligned_u32,
                       Intrinsic::nvvm_setmaxnreg_dec_sync_aligned_u32},
                      getIntrinsic(op));
}

namespace {
using Stretch = ArrayRef<BasicBlock *>;

class StretchFinder {
public:
  explicit StretchFinder(Function &kernel)
      : blocks(make_pointer_range(kernel)) {
    for (auto [index, block] : enumerate(blocks))
      indices[block] = index;
  }

  /// They are disjoint, and live as long as the finder.
  SmallVector<Stretch> findAll() const {
    SmallVector<Stretch> stretches;
    for (unsigned begin = 0; begin < blocks.size();) {
      Stretch stretch = isJoint(begin) ? find(begin) : Stretch();
      if (!stretch.empty())
        stretches.push_back(stretch);
      begin += std::max<size_t>(stretch.size(), 1);
    }
    return stretches;
  }

private:
  /// Whether the block and the one before it could be merged.
  bool isJoint(unsigned index) const {
    return index > 0 && index < blocks.size() &&
           blocks[index]->phis().empty() &&
           blocks[index]->getSinglePredecessor() == blocks[index - 1] &&
           blocks[index - 1]->getSingleSuccessor() == blocks[index];
  }
  Stretch find(unsigned begin) const;

  SmallVector<BasicBlock *> blocks;
  DenseMap<const BasicBlock *, unsigned> indices;
};
} // namespace

/// The first stretch of the usual size that is worth a call, or else the
/// longest smaller one.
Stretch StretchFinder::find(unsigned begin) const {
  Stretch found;
  DenseSet<const Value *> inputs;
  // For each value of the stretch that has any, its uses outside.
  DenseMap<const Value *, int> outputs;
  auto addUses = [&](const Value *value, int count) {
    if ((outputs[value] += count) == 0)
      outputs.erase(value);
  };
  // The last block that has an edge to or from those seen so far.
  unsigned reach = begin;
  auto isNotBefore = [&](BasicBlock *other) {
    reach = std::max(reach, indices.at(other));
    return indices.at(other) >= begin;
  };

  // A large loop or branch is cut up from inside.
  for (size_t index = begin, size = 0, statementStart = 0;
       index < blocks.size() && size < maxStretch &&
       size - statementStart < usualStretch;
       ++index) {
    BasicBlock *block = blocks[index];
    if ((index > begin && !all_of(predecessors(block), isNotBefore)) ||
        (!isJoint(index + 1) && !all_of(successors(block), isNotBefore)) ||
        any_of(*block, mustStayInKernel))
      break;
    size += measure(*block);
    for (Instruction &op : *block) {
      addUses(&op, static_cast<int>(op.getNumUses()));
      for (Value *operand : op.operands())
        if (auto *source = dyn_cast<Instruction>(operand);
            source && indices.at(source->getParent()) >= begin)
          addUses(source, -1);
        else if (isa<Instruction, Argument>(operand))
          inputs.insert(operand);
    }
    if (reach > index || !isJoint(index + 1))
      continue;
    statementStart = size;
    if (size <
        std::max(minStretch, sizePerValue * (inputs.size() + outputs.size())))
      continue;
    found = Stretch(blocks).slice(begin, index + 1 - begin);
    if (size >= usualStretch)
      break;
  }
  return found;
}

/// Gives the instructions of `function` a scope that is its own.
static void copyScope(Function &function, const DISubprogram &kernel) {
  DISubprogram *scope = MDNode::replaceWithDistinct(kernel.clone());
  function.setSubprogram(scope);
  DenseMap<const MDNode *, MDNode *> cache;
  for (Instruction &op : instructions(function))
    if (DebugLoc loc = op.getDebugLoc())
      op.setDebugLoc(DebugLoc::replaceInlinedAtSubprogram(
          loc, *scope, function.getContext(), cache));
}

/// Moves the stretch into a function, and calls that from the block before it.
static void outline(Stretch stretch, const Twine &name) {
  BasicBlock *before = stretch.front()->getSinglePredecessor(),
             *after = stretch.back()->getSingleSuccessor();
  Function &kernel = *before->getParent();
  DenseSet<const BasicBlock *> inside(from_range, stretch);
  auto isOutside = [&](const Value *value) {
    const auto *op = dyn_cast<Instruction>(value);
    return op ? !inside.contains(op->getParent()) : isa<Argument>(value);
  };
  MapVector<Value *, unsigned> inputs;
  SmallVector<Value *> outputs;
  for (BasicBlock *block : stretch)
    for (Instruction &op : *block) {
      for (Value *operand : make_filter_range(op.operand_values(), isOutside))
        inputs.try_emplace(operand, inputs.size());
      if (any_of(op.users(), isOutside))
        outputs.push_back(&op);
    }

  IRBuilder<> b(before->getTerminator());
  auto getType = [](Value *value) { return value->getType(); };
  Type *results =
      outputs.empty()
          ? b.getVoidTy()
          : StructType::get(b.getContext(), map_to_vector(outputs, getType));
  Function *function = Function::Create(
      FunctionType::get(results, map_to_vector(inputs.keys(), getType),
                        /*isVarArg=*/false),
      GlobalValue::InternalLinkage, name, kernel.getParent());
  function->addFnAttr(Attribute::NoInline);
  function->setConvergent();
  function->setDoesNotThrow();

  b.SetCurrentDebugLocation(stretch.front()->front().getDebugLoc());
  Value *call = b.CreateCall(function, to_vector(inputs.keys()));
  for (auto [index, output] : enumerate(outputs))
    output->replaceUsesWithIf(b.CreateExtractValue(call, index), [&](Use &use) {
      return isOutside(use.getUser());
    });
  before->getTerminator()->setSuccessor(0, after);

  function->splice(function->end(), &kernel, stretch.front()->getIterator(),
                   std::next(stretch.back()->getIterator()));
  for (Instruction &op : instructions(function))
    for (Use &use : op.operands())
      if (isOutside(use))
        use.set(function->getArg(inputs.lookup(use)));
  stretch.back()->getTerminator()->eraseFromParent();
  b.SetInsertPoint(stretch.back());
  if (outputs.empty())
    b.CreateRetVoid();
  else
    b.CreateAggregateRet(outputs.data(), outputs.size());
  if (DISubprogram *scope = kernel.getSubprogram())
    copyScope(*function, *scope);
}

void gpuc::outlineStretches(Function &kernel) {
  size_t size = 0;
  for (const BasicBlock &block : kernel)
    size += measure(block);
  bool hasMmas = any_of(instructions(kernel), [](const Instruction &op) {
    return getIntrinsic(op) == Intrinsic::nvvm_wgmma_fence_sync_aligned;
  });
  if (size <= (hasMmas ? maxWholeKernelWithMmas : maxWholeKernel))
    return;
  splitBlocks(kernel);
  StretchFinder finder(kernel);
  SmallVector<Stretch> stretches = finder.findAll();

  // The registers of an MMA in flight cannot be passed on.
  DenseSet<BasicBlock *> pending = findPendingMmas(kernel);
  for (Stretch stretch : stretches)
    for (BasicBlock *block :
         {stretch.front()->getSinglePredecessor(), stretch.back()})
      if (pending.erase(block)) {
        IRBuilder<> b(block->getTerminator());
        b.CreateIntrinsic(Intrinsic::nvvm_wgmma_wait_group_sync_aligned,
                          {b.getInt64(0)});
      }
  for (auto [index, stretch] : enumerate(stretches))
    outline(stretch, kernel.getName() + kStretchMark + Twine(index));
}
