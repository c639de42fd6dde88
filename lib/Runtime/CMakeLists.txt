gpuc_add_library(GpucRuntime
  Arguments.cpp
  Cuda.cpp
  CudaApi.cpp
  CudaContext.cpp
  Device.cpp
  Driver.cpp
  HostArithmetic.cpp
  ManifestReader.cpp
  ManifestVerifier.cpp
  ManifestWriter.cpp
  Measure.cpp
  Module.cpp
  Overlap.cpp
  ScalarType.cpp
  Scratch.cpp
  LINK LLVMSupport ${CMAKE_DL_LIBS})

gpuc_add_library(GpucEmulation
  Emulation.cpp
  LINK GpucRuntime GpucEmulator)
