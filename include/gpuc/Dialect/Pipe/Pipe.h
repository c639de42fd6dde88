//===- Pipe.h - The pipe dialect --------------------------------*- C++ -*-===//

#ifndef GPUC_DIALECT_PIPE_PIPE_H
#define GPUC_DIALECT_PIPE_PIPE_H

#include "gpuc/Dialect/Tile/Tile.h"

#include "mlir/Interfaces/InferTypeOpInterface.h"

#include "gpuc/Dialect/Pipe/PipeOpsDialect.h.inc"

#define GET_TYPEDEF_CLASSES
#include "gpuc/Dialect/Pipe/PipeOpsTypes.h.inc"

#define GET_OP_CLASSES
#include "gpuc/Dialect/Pipe/PipeOps.h.inc"

namespace gpuc::pipe {

// Until a launch is split into roles it is one sequential program. These
// attributes carry what the passes in between learn about it.

/// On an op that only the role which holds the tiles can run.
inline constexpr llvm::StringLiteral kComputeAttr = "pipe.compute";
/// On the ops of a transfer that has a role of its own: its `Stream`.
inline constexpr llvm::StringLiteral kStreamAttr = "pipe.stream";
/// On a loop whose memory accesses must keep their order.
inline constexpr llvm::StringLiteral kInOrderAttr = "pipe.in_order";
/// On a scheduled op: the index of its role. Ops without one compute scalars or
/// splats, or are control flow, and every role runs them.
inline constexpr llvm::StringLiteral kRoleAttr = "pipe.role";
/// On an op of a pipelined loop: by how many iterations it lags.
inline constexpr llvm::StringLiteral kStageAttr = "pipe.stage";
/// On an op of a pipelined loop: its place in the order of issue.
inline constexpr llvm::StringLiteral kOrderAttr = "pipe.order";
/// On an access: how many neighbours are aligned to move at once.
inline constexpr llvm::StringLiteral kWidthAttr = "pipe.width";
/// On an access: that nothing in the launch writes what it reads.
inline constexpr llvm::StringLiteral kInvariantAttr = "pipe.invariant";
/// On a copy that serves a whole cluster: the rank of the CTA that makes it.
inline constexpr llvm::StringLiteral kMulticastAttr = "pipe.multicast";
/// What a launch whose points are uneven keeps free for handing them out.
inline constexpr int64_t kHandOutBytes = 512;
/// On a launch: the size and the address of the shared memory that any op of
/// the compute role may use while it runs.
inline constexpr llvm::StringLiteral kScratchBytesAttr = "pipe.scratch_bytes";
inline constexpr llvm::StringLiteral kScratchOffsetAttr = "pipe.scratch_offset";
inline constexpr int64_t kScratchAlignment = 128;
/// On a dispatch whose roles trade registers: how many each thread starts with.
inline constexpr llvm::StringLiteral kEntryRegistersAttr =
    "pipe.entry_registers";
/// On a launch or dispatch: a dictionary of what the scheduler decided.
inline constexpr llvm::StringLiteral kReportAttr = "pipe.report";
/// On a launch: the shared memory that it takes.
inline constexpr llvm::StringLiteral kSharedBytesAttr = "pipe.shared_bytes";

/// A loop that is shorter than its pipeline runs unpipelined. With at most
/// three stages such a loop has one trip at most, and so all roles follow the
/// same schedule whichever form of the loop each of them takes.
inline constexpr unsigned kMaxStages = 3;

/// On a loop whose trips two roles take in turn, and on the channels they use.
inline constexpr llvm::StringLiteral kInTurnAttr = "pipe.in_turn";
/// On a launch: the columns of tensor memory that it allocates, and where in
/// shared memory their address is kept.
inline constexpr llvm::StringLiteral kTensorColumnsAttr = "pipe.tensor_columns";
inline constexpr llvm::StringLiteral kTensorBaseOffsetAttr =
    "pipe.tensor_base_offset";

/// Loads and stores by TMA, the same by threads, and MMAs into tensor memory.
enum class Stream : uint8_t { Load, Store, Fetch, Flush, Mma };

/// The value of one of the integer attributes above.
std::optional<unsigned> getMark(mlir::Operation *op, llvm::StringRef name);
void setMark(mlir::Operation *op, llvm::StringRef name, unsigned value);

inline bool isInStream(mlir::Operation *op, Stream stream) {
  return getMark(op, kStreamAttr) == llvm::to_underlying(stream);
}

/// Sets one entry of the report of a launch or a dispatch.
void addToReport(mlir::Operation *op, llvm::StringRef key,
                 mlir::Attribute value);

/// The scratch memory through which an atomic shares its result with replicas;
/// 0 for any other op.
int64_t getAtomicScratchBytes(mlir::Operation *op);

/// The declaration of the storage that `ring` views, or null.
RingOp getStorage(mlir::Value ring);

/// Reports that the slots of `launch` need `bytes` of shared memory, which is
/// more than `limit`, with a note for each ring.
mlir::LogicalResult emitSharedMemoryError(tile::LaunchOp launch, int64_t bytes,
                                          int64_t limit);

} // namespace gpuc::pipe

#endif // GPUC_DIALECT_PIPE_PIPE_H
