//===- Execution.h - The state of one run -----------------------*- C++ -*-===//

#ifndef GPUC_LIB_INTERPRETER_EXECUTION_H
#define GPUC_LIB_INTERPRETER_EXECUTION_H

#include "Elementwise.h"

#include "gpuc/Interpreter/Interpreter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/BitVector.h"

#include <chrono>
#include <memory>

namespace gpuc::interpreter {

/// In row-major order. A scalar has one.
using Elements = llvm::SmallVector<Bits, 1>;
using Point = llvm::SmallVector<int64_t, 6>;

/// The memory behind a `memref.alloc`.
struct Scratch {
  std::unique_ptr<char, void (*)(void *)> bytes{nullptr, std::free};
  /// For each element; empty if all are initialised from the start.
  llvm::BitVector isWritten;
};

/// The value of a memref.
struct View {
  char *base = nullptr;
  /// In elements, like the strides.
  int64_t offset = 0;
  Point shape;
  Point strides;
  std::shared_ptr<Scratch> scratch;
};

/// What an SSA value holds: one of the two, which never changes.
struct Datum {
  Datum() = default;
  Datum(Elements elements)
      : elements(std::make_shared<Elements>(std::move(elements))) {}
  Datum(View view) : view(std::make_shared<View>(std::move(view))) {}

  std::shared_ptr<const Elements> elements;
  std::shared_ptr<const View> view;
};

using Data = llvm::SmallVector<Datum, 4>;

int64_t countElements(mlir::Type scalarOrTile);

/// Moves `point` to the next in row-major order; false once it wraps around.
bool advance(llvm::MutableArrayRef<int64_t> point,
             llvm::ArrayRef<int64_t> shape);

/// As in "[2, 17]".
std::string formatPoint(llvm::ArrayRef<int64_t> point);
/// The coordinates of an element, from its position in row-major order.
std::string formatPoint(int64_t position, llvm::ArrayRef<int64_t> shape);

class Execution {
public:
  explicit Execution(const Options &options) : options(options) {}

  /// Runs a function in a frame of its own. Errors go to `caller`.
  mlir::FailureOr<Data> call(mlir::Operation *caller,
                             mlir::func::FuncOp function, Data arguments);

  Fault getFault() const { return fault; }

private:
  using Result = mlir::LogicalResult;

  // Interpreter.cpp: values and control flow.
  const Datum &get(mlir::Value value) const { return frame->at(value); }
  Data get(mlir::ValueRange values) const;
  const Elements &getElements(mlir::Value value) const {
    return *get(value).elements;
  }
  int64_t getSigned(mlir::OpFoldResult scalar) const;
  Point getSigned(llvm::ArrayRef<mlir::OpFoldResult> scalars) const;
  Result set(mlir::Value value, Datum datum);
  Result set(mlir::ValueRange values, mlir::FailureOr<Data> data);

  /// Reports a fault. In host code, each that the program causes is `Host`.
  mlir::InFlightDiagnostic fail(mlir::Operation *op, Fault kind);
  Result countStep(mlir::Operation *op);
  /// Polls for an interrupt once enough elements have been computed.
  Result countWork(mlir::Operation *op, int64_t elements);
  Result checkTypes(mlir::Operation *op);

  /// Gives the operands of the region's terminator.
  mlir::FailureOr<Data> runRegion(mlir::Region &region, Data arguments);
  Result runOp(mlir::Operation *op);
  Result runElementwise(mlir::Operation *op);
  Result runAssert(mlir::Operation *op, llvm::StringRef message);
  Result run(mlir::arith::ConstantOp op);
  Result run(mlir::func::CallOp op);
  Result run(mlir::scf::ForallOp op);
  Result run(mlir::scf::ForOp op);
  Result run(mlir::scf::IfOp op);
  Result run(mlir::scf::WhileOp op);
  Result run(tile::PrintOp op);

  // Memory.cpp
  /// Visits each element that is inside the memref and not masked off, with its
  /// position in the moved tile and its offset from the view's base.
  Result forEachAccess(tile::AccessOpInterface op,
                       llvm::function_ref<Result(int64_t, int64_t)> visit);
  Result failUninitialised(tile::AccessOpInterface op, int64_t position);
  Result runRead(tile::AccessOpInterface op, mlir::Value padding);
  Result runWrite(tile::AccessOpInterface op, mlir::Value value);
  Result run(tile::AtomicOp op);
  Result run(mlir::memref::AllocOp op);
  Result run(mlir::memref::CastOp op);
  Result run(mlir::memref::DimOp op);
  Result run(mlir::memref::SubViewOp op);

  // Shapes.cpp
  Result checkInside(mlir::Operation *op, llvm::ArrayRef<int64_t> offsets,
                     mlir::Type block, mlir::Type whole);
  Result runExtract(mlir::Operation *op);
  Result run(tile::BitcastOp op);
  Result run(tile::BroadcastOp op);
  Result run(tile::ConcatenateOp op);
  Result run(tile::InsertOp op);
  Result run(tile::IotaOp op);
  Result run(tile::SliceOp op);
  Result run(tile::TakeOp op);
  Result run(tile::TransposeOp op);

  // Sums.cpp
  /// Scans the elements of the operands at `positions`, and passes each running
  /// value to `emit` with its operand's number and its step.
  Result scan(mlir::Operation *op, std::optional<tile::CombiningKind> kind,
              llvm::ArrayRef<int64_t> positions,
              llvm::function_ref<void(unsigned, size_t, Bits)> emit);
  Result run(tile::MmaOp op);
  Result run(tile::ReduceOp op);
  Result run(tile::ScanOp op);

  const Options &options;
  llvm::DenseMap<mlir::Value, Datum> *frame = nullptr;
  llvm::DenseMap<mlir::Operation *, ElementwiseOp> elementwiseOps;
  mlir::SymbolTableCollection symbols;
  /// The launch that is running, if any, and its induction variables.
  mlir::Operation *launch = nullptr;
  Point iteration;
  unsigned depth = 0;
  uint64_t steps = 0;
  int64_t workSincePoll = 0;
  std::chrono::steady_clock::time_point lastPoll;
  Fault fault = Fault::Unsupported;
};

/// The positions, in row-major order, of a block of `shape` whose dimensions
/// have `strides` and whose first element is at `start`.
llvm::SmallVector<int64_t> getPositions(llvm::ArrayRef<int64_t> shape,
                                        llvm::ArrayRef<int64_t> strides,
                                        int64_t start = 0);

} // namespace gpuc::interpreter

#endif // GPUC_LIB_INTERPRETER_EXECUTION_H
