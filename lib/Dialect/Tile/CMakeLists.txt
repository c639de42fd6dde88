gpuc_add_mlir_library(GpucTile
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
