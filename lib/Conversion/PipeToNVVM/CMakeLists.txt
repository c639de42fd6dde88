gpuc_add_mlir_library(GpucPipeToNVVM
  Channels.cpp
  Frame.cpp
  InlinePtx.cpp
  Kernel.cpp
  Memory.cpp
  Mma.cpp
  PipeToNVVM.cpp
  Scalars.cpp
  Tiles.cpp
  HEADERS NVVM
  LINK GpucPipe MLIRArithToLLVM MLIRArithTransforms MLIRControlFlowToLLVM
    MLIRNVVMDialect MLIRSCFToControlFlow MLIRSCFTransforms MLIRUBToLLVM)
