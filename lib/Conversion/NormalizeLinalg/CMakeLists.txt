gpuc_add_mlir_library(GpucNormalizeLinalg
  Extents.cpp
  Generics.cpp
  NormalizeLinalg.cpp
  ScalarCode.cpp
  TensorOps.cpp
  HEADERS Core
  LINK GpucTile MLIRLinalgDialect MLIRTransforms)
