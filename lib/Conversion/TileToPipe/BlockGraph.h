//===- BlockGraph.h - A block as a scheduling problem -----------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_BLOCKGRAPH_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_BLOCKGRAPH_H

#include "gpuc/Dialect/Pipe/Pipe.h"
#include "gpuc/Schedule/Problem.h"
#include "gpuc/Target/Machine.h"

namespace gpuc {

/// The nodes and edges of one block of a sequential `pipe` program. A node is a
/// transfer, a run of ops on registers, a nested region, or a single op. Scalar
/// code and splats belong to no node: they are free, and every role has them.
class BlockGraph {
public:
  BlockGraph(mlir::Block &block, const Machine &machine);

  /// Whether the block is a loop body whose iterations may overlap. That needs
  /// all of its ops to be visible, so it excludes nested regions.
  bool canPipeline() const;

  /// The block's dependences and costs. The caller adds roles and capacities.
  schedule::Problem getPipelinedProblem() const;
  /// The same nodes, bound to the order in which they stand.
  schedule::Problem getSequentialProblem() const;

  /// The nodes of each MMA whose result is read, and of its await.
  llvm::SmallVector<std::pair<unsigned, unsigned>> getReadMmas() const;

  using Node = llvm::SmallVector<mlir::Operation *>;
  llvm::ArrayRef<Node> getNodes() const { return nodes; }

private:
  /// The uses of one channel, by node, in program order.
  struct Handshakes {
    llvm::SmallVector<unsigned, 1> acquires, waits, releases;
  };

  void findNodes();
  schedule::Node describe(const Node &node) const;
  int64_t getMmaCycles(pipe::MmaOp mma) const;
  unsigned countResultRegisters(unsigned node) const;
  void addValueEdges(schedule::Problem &problem, mlir::Operation *user) const;
  void addSlotEdges(schedule::Problem &problem, pipe::ReleaseOp release) const;
  void addChannelEdges(schedule::Problem &problem) const;

  mlir::Block &block;
  const Machine &machine;
  llvm::SmallVector<Node> nodes;
  llvm::DenseMap<mlir::Operation *, unsigned> nodeOf;
};

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_BLOCKGRAPH_H
