gpuc_add_library(GpucEmulator
  Blackwell/Allocate.cpp
  Blackwell/ByteMatrixMove.cpp
  Blackwell/Copy.cpp
  Blackwell/Descriptors.cpp
  Blackwell/LaunchControl.cpp
  Blackwell/LoadStore.cpp
  Blackwell/Mma.cpp
  Blackwell/Padding.cpp
  Blackwell/Product.cpp
  Blackwell/Synchronize.cpp
  Blackwell/TensorMemory.cpp
  Blackwell/TensorOrder.cpp
  Clock.cpp
  Cluster.cpp
  Context.cpp
  Cta.cpp
  Decoder.cpp
  Device.cpp
  Handoff.cpp
  Instructions/AsyncCopy.cpp
  Instructions/Barrier.cpp
  Instructions/BitField.cpp
  Instructions/Bulk.cpp
  Instructions/Call.cpp
  Instructions/Collective.cpp
  Instructions/Compare.cpp
  Instructions/Control.cpp
  Instructions/Convert.cpp
  Instructions/Float.cpp
  Instructions/Integer.cpp
  Instructions/Lanewise.cpp
  Instructions/LoadStore.cpp
  Instructions/Logic.cpp
  Instructions/MatrixFragment.cpp
  Instructions/MatrixMove.cpp
  Instructions/MBarrierOps.cpp
  Instructions/MmaSync.cpp
  Instructions/Move.cpp
  Instructions/Payload.cpp
  Instructions/Qualifiers.cpp
  Instructions/SystemCall.cpp
  Instructions/TensorCopy.cpp
  Instructions/Video.cpp
  Instructions/WarpgroupMma.cpp
  Instructions/WarpgroupProduct.cpp
  Instructions/Wmma.cpp
  InstructionSet.cpp
  Lexer.cpp
  Linker.cpp
  MBarrier.cpp
  Memory.cpp
  Module.cpp
  Numerics.cpp
  NumericsArithmetic.cpp
  NumericsAtomic.cpp
  OperandParser.cpp
  Parser.cpp
  Profile/Banks.cpp
  Profile/Cursor.cpp
  Profile/Observer.cpp
  Profile/Operation.cpp
  Profile/Output.cpp
  Profile/Paths.cpp
  Profile/Profiler.cpp
  Profile/Recording.cpp
  Profile/Region.cpp
  Profile/Replay.cpp
  Profile/Sm.cpp
  Program.cpp
  Report.cpp
  Shadow.cpp
  ShadowPage.cpp
  SharedMatrix.cpp
  Source.cpp
  SpecialRegisters.cpp
  TensorBox.cpp
  TensorMap.cpp
  Type.cpp
  Warp.cpp
  LINK LLVMSupport)
target_include_directories(GpucEmulator PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
# PTX says where a product is rounded; the host compiler must not fuse one.
target_compile_options(GpucEmulator PRIVATE -ffp-contract=off -fno-math-errno)
target_precompile_headers(GpucEmulator PRIVATE
  <chrono> <deque> <functional> <map> <memory> <random> <set>
  <llvm/ADT/DenseMap.h> <llvm/ADT/FunctionExtras.h> <llvm/ADT/STLExtras.h>
  <llvm/ADT/StringExtras.h> <llvm/ADT/StringMap.h> <llvm/Support/Error.h>)
