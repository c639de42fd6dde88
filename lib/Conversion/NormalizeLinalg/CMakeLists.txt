gpuc_add_mlir_library(GpucNormalizeLinalg
  Decomposition.cpp
  Extents.cpp
  Generics.cpp
  Movement.cpp
  NormalizeLinalg.cpp
  ScalarCode.cpp
  HEADERS Core
  LINK GpucTile MLIRLinalgDialect MLIRTransforms)
