gpuc_add_library(GpucEmulator
  InstructionSet.cpp
  Instructions/BitField.cpp
  Instructions/Compare.cpp
  Instructions/Convert.cpp
  Instructions/Float.cpp
  Instructions/Integer.cpp
  Instructions/Lanewise.cpp
  Instructions/Logic.cpp
  Instructions/MatrixFragment.cpp
  Instructions/MmaSync.cpp
  Numerics.cpp
  NumericsArithmetic.cpp
  NumericsAtomic.cpp
  Type.cpp
  LINK LLVMSupport)
target_include_directories(GpucEmulator PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
# PTX says where a product is rounded; the host compiler must not fuse one.
target_compile_options(GpucEmulator PRIVATE -ffp-contract=off -fno-math-errno)
