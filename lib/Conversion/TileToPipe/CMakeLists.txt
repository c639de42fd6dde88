gpuc_add_mlir_library(GpucTileToPipe
  BlockGraph.cpp
  IndexFacts.cpp
  MemoryOrder.cpp
  ScheduleLoops.cpp
  Staging.cpp
  TensorMaps.cpp
  TileToPipe.cpp
  HEADERS Core
  LINK GpucCollectives GpucPipe GpucSchedule)
