gpuc_add_mlir_library(GpucPipe
  IR/PipeDialect.cpp
  IR/PipeOps.cpp
  Transforms/Allocate.cpp
  Transforms/ExpandLoops.cpp
  Transforms/SplitRoles.cpp
  HEADERS Core
  LINK GpucTile MLIRUBDialect)
