//===- LoopGraph.h - A loop as a scheduling problem -------------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_LOOPGRAPH_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_LOOPGRAPH_H

#include "Nodes.h"
#include "gpuc/Schedule/Problem.h"

namespace gpuc {

/// The nodes and edges of a loop in a sequential `pipe` program.
class LoopGraph {
public:
  /// Fails, with the reason, if the loop's iterations cannot overlap.
  static llvm::Expected<LoopGraph> create(mlir::scf::ForOp loop,
                                          const Machine &machine);

  /// The dependences and costs, if `copies` equal parts of each role that holds
  /// tiles run at different times. The caller adds roles and capacities.
  schedule::Problem getProblem(unsigned copies) const;

  /// What a node may need on top of the tiles that pass between nodes.
  unsigned countTemporaryRegisters() const;
  /// What tiles take that the problem leaves out, and counts as always live.
  unsigned countResidentRegisters() const;

  mlir::scf::ForOp getLoop() const { return loop; }
  const Machine &getMachine() const { return *machine; }
  /// In an order in which one iteration can run.
  llvm::ArrayRef<Node> getNodes() const { return nodes; }
  /// The dearest op of a node, after which it is named.
  mlir::Operation *getMainOp(unsigned node) const;

private:
  LoopGraph(mlir::scf::ForOp loop, const Machine &machine);

  void setNodes(llvm::SmallVector<Node> list);
  mlir::LogicalResult sortNodes();
  unsigned getNode(mlir::Operation *op) const;
  /// The tiles of a node that another node or a later iteration uses.
  llvm::SmallVector<mlir::Value> getOutputs(unsigned node) const;
  void findResidents();
  schedule::Node describe(unsigned node, unsigned copies) const;
  void addValueEdges(schedule::Problem &problem, mlir::Operation *user) const;
  void addAwaitEdges(schedule::Problem &problem, pipe::AwaitOp await) const;
  void addSlotEdges(schedule::Problem &problem, pipe::ReleaseOp release) const;
  void addSumEdges(schedule::Problem &problem) const;
  void addOverwriteEdges(schedule::Problem &problem) const;
  void addTurnEdges(schedule::Problem &problem) const;
  void addEffectEdges(schedule::Problem &problem) const;
  void addChannelEdges(schedule::Problem &problem) const;

  mutable mlir::scf::ForOp loop;
  const Machine *machine;
  llvm::SmallVector<Node> nodes;
  llvm::DenseMap<mlir::Operation *, unsigned> nodeOf;
  llvm::DenseSet<mlir::Value> residents;
};

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_LOOPGRAPH_H
