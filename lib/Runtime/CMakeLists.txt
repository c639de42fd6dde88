gpuc_add_library(GpucRuntime
  ManifestReader.cpp
  ManifestVerifier.cpp
  ManifestWriter.cpp
  ScalarType.cpp
  LINK LLVMSupport)
