gpuc_add_mlir_library(GpucLinalgToTile
  Accesses.cpp
  Cost.cpp
  DependentReductions.cpp
  Expr.cpp
  Formulas.cpp
  Graph.cpp
  Grouping.cpp
  Guesses.cpp
  Host.cpp
  Indices.cpp
  LinalgToTile.cpp
  Loops.cpp
  MmaTiles.cpp
  NarrowProducts.cpp
  Padding.cpp
  Plan.cpp
  Points.cpp
  Recurrence.cpp
  Scalars.cpp
  SplitReductions.cpp
  Tiles.cpp
  Tiling.cpp
  HEADERS Core
  LINK GpucTile MLIRLinalgDialect)
