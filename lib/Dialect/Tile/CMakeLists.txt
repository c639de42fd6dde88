gpuc_add_mlir_library(GpucTile
  Analysis/LaunchAnalysis.cpp
  Analysis/Lowering.cpp
  IR/ElementwiseOps.cpp
  IR/InternalOps.cpp
  IR/MemoryOps.cpp
  IR/MmaOps.cpp
  IR/ReductionOps.cpp
  IR/ShapeOps.cpp
  IR/TileDialect.cpp
  IR/TileOps.cpp
  IR/TileTypes.cpp
  Transforms/AddVariants.cpp
  Transforms/AssignLayouts.cpp
  Transforms/CheckSupported.cpp
  Transforms/InlineCalls.cpp
  Transforms/MapToCtas.cpp
  Transforms/OutlineLaunches.cpp
  Transforms/RegisterLayouts.cpp
  Transforms/SetTarget.cpp
  Transforms/TensorCores.cpp
  Transforms/WidenMmas.cpp
  HEADERS Core
  LINK GpucLayout GpucTarget MLIRArithDialect MLIRControlFlowDialect MLIRFuncDialect
    MLIRMathDialect MLIRMemRefDialect MLIRPass MLIRSCFDialect MLIRTensorDialect MLIRTransformUtils)
