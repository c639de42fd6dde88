gpuc_add_mlir_library(GpucPipe
  IR/PipeDialect.cpp
  IR/PipeOps.cpp
  Transforms/Allocate.cpp
  Transforms/ExpandLoops.cpp
  Transforms/HandOutPoints.cpp
  Transforms/Issuers.cpp
  Transforms/MulticastLoads.cpp
  Transforms/NarrowIndices.cpp
  Transforms/PairMmas.cpp
  Transforms/ReadAhead.cpp
  Transforms/Slice.cpp
  Transforms/SplitRoles.cpp
  Transforms/Trace.cpp
  Transforms/Verify.cpp
  HEADERS Core
  LINK GpucTile MLIRUBDialect)
