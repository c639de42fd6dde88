gpuc_add_mlir_library(GpucCollectives
  CollectivePlan.cpp
  HEADERS Core
  LINK GpucTile)
