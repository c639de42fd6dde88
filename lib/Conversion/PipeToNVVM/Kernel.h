//===- Kernel.h - What the lowering patterns share --------------*- C++ -*-===//
//
// A tile in registers lowers to one scalar for each register of its layout. A
// ring and a channel lower to their addresses, and a slot to its index.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_KERNEL_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_KERNEL_H

#include "gpuc/Dialect/Pipe/Pipe.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Transforms/DialectConversion.h"

namespace gpuc::lowering {

/// Values that are computed once, where a role starts.
struct Role {
  unsigned threads = 0;
  mlir::Value lane;
  /// Counted from the role's first warp, and known to be uniform.
  mlir::Value warp;
};

/// The state of the kernel that is being lowered.
struct Kernel {
  /// The start of the CTA's shared memory.
  mlir::Value shared;
  llvm::DenseMap<mlir::Operation *, Role> roles;

  const Role &getRole(mlir::Operation *op) const {
    return roles.at(op->getParentOfType<pipe::RoleOp>());
  }
};

/// A pattern for ops inside a role.
template <typename Op>
struct KernelPattern : mlir::OpConversionPattern<Op> {
  KernelPattern(const mlir::TypeConverter &converter,
                mlir::MLIRContext *context, const Kernel &kernel)
      : mlir::OpConversionPattern<Op>(converter, context), kernel(kernel) {}

  const Kernel &kernel;
};

/// Emits the integer and address arithmetic that all patterns need.
class Emitter : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  mlir::Value i32(int64_t value);
  mlir::Value add(mlir::Value a, mlir::Value b);
  mlir::Value add(mlir::Value a, int64_t b) { return add(a, i32(b)); }
  mlir::Value mul(mlir::Value a, int64_t b);
  mlir::Value equals(mlir::Value a, int64_t b);
  /// `pointer` plus a number of bytes.
  mlir::Value advance(mlir::Value pointer, mlir::Value bytes);
  mlir::Value advance(mlir::Value pointer, int64_t bytes) {
    return advance(pointer, i32(bytes));
  }
  mlir::Value getSlotAddress(pipe::RingType type, mlir::Value ring,
                             mlir::Value slot) {
    return advance(ring, mul(slot, type.getSlotBytes()));
  }

  /// A vector of `scalars`.
  mlir::Value pack(mlir::ValueRange scalars);
  /// The elements of a vector, or else `value` itself.
  llvm::SmallVector<mlir::Value> unpack(mlir::Value value);

  /// Emits `body` under a condition.
  void when(mlir::Value condition, llvm::function_ref<void()> body);
  /// Emits `body` for one thread of each warp. Warps must be converged.
  void inElectedThread(llvm::function_ref<void()> body);
  /// Orders this thread's accesses to shared memory with the asynchronous ones.
  void fenceSharedProxy();
};

void populateTilePatterns(const mlir::TypeConverter &converter,
                          mlir::RewritePatternSet &patterns);
void populateMemoryPatterns(const mlir::TypeConverter &converter,
                            mlir::RewritePatternSet &patterns,
                            const Kernel &kernel);

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_KERNEL_H
