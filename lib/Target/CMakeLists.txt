gpuc_add_library(GpucTarget
  Collectives.cpp
  Machine.cpp
  Registers.cpp
  Route.cpp
  SharedAccess.cpp
  SharedLayouts.cpp
  Staging.cpp
  TensorCopy.cpp
  WarpMma.cpp
  Wgmma.cpp
  LINK GpucLayout)
