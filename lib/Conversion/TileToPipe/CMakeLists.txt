gpuc_add_mlir_library(GpucTileToPipe
  BlockGraph.cpp
  IndexFacts.cpp
  Requirements.cpp
  ScheduleLoops.cpp
  Staging.cpp
  TensorMaps.cpp
  TileToPipe.cpp
  Transfers.cpp
  HEADERS Core
  LINK GpucCollectives GpucPipe GpucSchedule)
