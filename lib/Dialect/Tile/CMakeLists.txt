gpuc_add_mlir_library(GpucTile
  IR/ElementwiseOps.cpp
  IR/InternalOps.cpp
  IR/MemoryOps.cpp
  IR/MmaOps.cpp
  IR/ReductionOps.cpp
  IR/ShapeOps.cpp
  IR/TileDialect.cpp
  IR/TileOps.cpp
  IR/TileTypes.cpp
  Transforms/AssignLayouts.cpp
  Transforms/CheckSupported.cpp
  Transforms/MakePersistent.cpp
  Transforms/OutlineLaunches.cpp
  Transforms/SetTarget.cpp
  HEADERS Core
  LINK GpucLayout GpucTarget MLIRArithDialect MLIRControlFlowDialect MLIRFuncDialect
    MLIRMemRefDialect MLIRPass MLIRSCFDialect MLIRTensorDialect MLIRTransformUtils)
