gpuc_add_library(GpucTarget
  Machine.cpp
  Registers.cpp
  Registers.cpp
  SharedAccess.cpp
  SharedLayouts.cpp
  TensorCopy.cpp
  Wgmma.cpp
  LINK GpucLayout)
