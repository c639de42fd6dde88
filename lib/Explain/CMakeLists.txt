gpuc_add_library(GpucExplain
  Banks.cpp
  Cells.cpp
  Explain.cpp
  Fusion.cpp
  LayoutParser.cpp
  Picture.cpp
  Registers.cpp
  Report.cpp
  Summary.cpp
  Svg.cpp
  Text.cpp
  Timeline.cpp
  LINK GpucRuntime GpucTarget)
