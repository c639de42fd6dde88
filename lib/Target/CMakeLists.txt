gpuc_add_library(GpucTarget
  BlockScales.cpp
  Collectives.cpp
  Descriptors.cpp
  Machine.cpp
  Registers.cpp
  Route.cpp
  SharedAccess.cpp
  SharedLayouts.cpp
  Staging.cpp
  Tcgen05.cpp
  TensorCopy.cpp
  TensorMemory.cpp
  Transposition.cpp
  WarpMma.cpp
  Wgmma.cpp
  LINK GpucLayout)
