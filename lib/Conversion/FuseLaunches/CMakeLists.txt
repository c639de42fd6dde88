gpuc_add_mlir_library(GpucFuseLaunches
  FuseLaunches.cpp
  Places.cpp
  HEADERS Core
  LINK GpucTile)
