//===- Kernel.h - What the lowering patterns share --------------*- C++ -*-===//
//
// A tile in registers lowers to one scalar for each register of its layout. A
// ring and a channel lower to their addresses, which in tensor memory are i32,
// and a slot to the index of its barriers.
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
  /// The named barrier that is the role's own.
  mlir::Value barrier;
  mlir::Value lane;
  /// Counted from the first warp of this instance, and known to be uniform.
  mlir::Value warp;
  /// Counted through all instances.
  mlir::Value warpgroup;
};

/// The state of the kernel that is being lowered.
struct Kernel {
  /// The start of the CTA's shared memory.
  mlir::Value shared;
  /// Shared memory that any op of the compute role may use while it runs.
  mlir::Value scratch;
  /// The start of the CTA's tensor memory.
  mlir::Value tensor;
  /// Whether its CTAs share their MMAs in pairs.
  bool isPaired = false;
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
  mlir::Value i64(int64_t value);
  mlir::Value index(int64_t value);
  mlir::Value boolean(bool value);
  mlir::Value both(mlir::Value a, mlir::Value b);
  mlir::Value add(mlir::Value a, mlir::Value b);
  mlir::Value add(mlir::Value a, int64_t b) { return add(a, i32(b)); }
  mlir::Value mul(mlir::Value a, int64_t b);
  mlir::Value equals(mlir::Value a, int64_t b);
  /// `pointer` plus a number of bytes.
  mlir::Value advance(mlir::Value pointer, mlir::Value bytes);
  mlir::Value advance(mlir::Value pointer, int64_t bytes) {
    return advance(pointer, i32(bytes));
  }
  /// Which buffer of `ring`, as the op names it, a lowered `slot` stands for.
  mlir::Value getBuffer(mlir::Value ring, mlir::Value slot);
  /// Where that buffer is, given the `address` that `ring` lowers to.
  mlir::Value getSlotAddress(mlir::Value ring, mlir::Value address,
                             mlir::Value slot);

  /// The address of the element of a slot that has these i32 coordinates.
  mlir::Value getElementAddress(pipe::RingType type, mlir::Value slot,
                                mlir::ValueRange coordinates);
  /// The address of the element at `offset`, which the swizzle has yet to move.
  mlir::Value getSwizzledAddress(pipe::RingType type, mlir::Value slot,
                                 mlir::Value offset);

  /// An element as it is stored: an integer of 8, 16, 32 or 64 bits.
  mlir::Value toBits(mlir::Value element);
  mlir::Value fromBits(mlir::Value bits, mlir::Type element);

  /// A vector of `scalars`.
  mlir::Value pack(mlir::ValueRange scalars);
  /// The elements of a vector, or else `value` itself.
  llvm::SmallVector<mlir::Value> unpack(mlir::Value value);

  /// The same for elements as they are stored.
  mlir::VectorType getStoredVectorType(mlir::Type element, int64_t count);
  mlir::Value packStored(mlir::ValueRange elements);
  llvm::SmallVector<mlir::Value> unpackStored(mlir::Value vector,
                                              mlir::Type element);

  /// Elements as they are stored, in i32 words.
  llvm::SmallVector<mlir::Value> packWords(mlir::ValueRange elements);

  /// An i32 that all lanes agree on, as ptxas can then tell. What derives from
  /// it can live in uniform registers.
  mlir::Value makeUniform(mlir::Value value);

  /// Emits `body` under a condition.
  void when(mlir::Value condition, llvm::function_ref<void()> body);
  /// Emits `body` for one thread of each warp. Warps must be converged.
  void inElectedThread(llvm::function_ref<void()> body);
  /// Orders this thread's accesses to shared memory with the asynchronous ones.
  void fenceSharedProxy();
  /// A barrier of all the threads of `role`, which orders their memory
  /// accesses.
  void syncRole(const Role &role);
};

/// Emits `body` for the thread of `role` that drives the copy engine. It is
/// always the same one, as a thread can await only its own copies.
void inDriver(Emitter &b, const Role &role, llvm::function_ref<void()> body);

/// Which elements of a tile the running thread holds. Coordinates are i32.
class ThreadSlots {
public:
  ThreadSlots(Emitter &b, const Role &role, const Layout &layout);

  /// The registers of each thread.
  int64_t size() const { return layout.size(Input::Register); }
  /// The part of the coordinates that all of a thread's registers share.
  llvm::ArrayRef<mlir::Value> getOrigin() const { return origin; }
  /// The part that is the same in all threads.
  Coordinates getOffsets(int64_t reg) const {
    return layout.contribution(Input::Register, reg);
  }
  mlir::Value getCoordinate(int64_t reg, unsigned axis);

  /// Whether `reg` is inside the tile along `axis`, if all threads agree.
  std::optional<bool> isStaticallyLive(int64_t reg, unsigned axis) const;
  /// Whether `reg` holds an element. This is a constant if all threads agree.
  mlir::Value isLive(int64_t reg);
  /// Whether it does, and is the first of that element's replicas.
  mlir::Value isOwner(int64_t reg);

private:
  Emitter &b;
  Layout layout;
  llvm::SmallVector<mlir::Value> origin;
  /// The largest origin of any thread.
  Coordinates reach;
  mlir::Value isFirstReplica;
};

void populateTilePatterns(const mlir::TypeConverter &converter,
                          mlir::RewritePatternSet &patterns);
void populateMemoryPatterns(const mlir::TypeConverter &converter,
                            mlir::RewritePatternSet &patterns,
                            const Kernel &kernel);

void populateTurnPatterns(const mlir::TypeConverter &converter,
                          mlir::RewritePatternSet &patterns,
                          const Kernel &kernel);

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_KERNEL_H
