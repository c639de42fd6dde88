gpuc_add_mlir_library(GpucPipeToNVVM
  Accesses.cpp
  Accumulate.cpp
  Arrays.cpp
  Atomics.cpp
  Channels.cpp
  Collectives.cpp
  Comparisons.cpp
  Conversions.cpp
  Cooperation.cpp
  Debugging.cpp
  Exponentials.cpp
  FloatBits.cpp
  Frame.cpp
  Functions.cpp
  HelperLoops.cpp
  InlinePtx.cpp
  Kernel.cpp
  Memory.cpp
  Mma.cpp
  Moves.cpp
  PackPairs.cpp
  PipeToNVVM.cpp
  Product.cpp
  Reductions.cpp
  RowCopies.cpp
  Scalars.cpp
  Scans.cpp
  TensorCopies.cpp
  TensorMemory.cpp
  ThreadCopies.cpp
  Tiles.cpp
  Trees.cpp
  Tuples.cpp
  Turns.cpp
  HEADERS NVVM
  LINK GpucCollectives GpucPipe MLIRArithToLLVM MLIRArithTransforms MLIRControlFlowToLLVM
    MLIRMathToLLVM MLIRNVVMDialect MLIRSCFToControlFlow MLIRSCFTransforms MLIRUBToLLVM)
