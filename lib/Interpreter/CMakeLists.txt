gpuc_add_mlir_library(GpucInterpreter
  Elementwise.cpp
  Interpreter.cpp
  Memory.cpp
  Numbers.cpp
  Shapes.cpp
  Sums.cpp
  HEADERS Core
  LINK GpucTile MLIRDialectUtils MLIRMathDialect)
