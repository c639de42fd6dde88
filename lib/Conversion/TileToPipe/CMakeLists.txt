gpuc_add_mlir_library(GpucTileToPipe
  Accumulators.cpp
  Alternation.cpp
  Arena.cpp
  BalanceExponentials.cpp
  Costs.cpp
  Handoffs.cpp
  Handovers.cpp
  IndexFacts.cpp
  Lifetimes.cpp
  LoopGraph.cpp
  LoopSolver.cpp
  Mmas.cpp
  Nodes.cpp
  PartialReads.cpp
  Requirements.cpp
  Rings.cpp
  Roles.cpp
  ScheduleLoops.cpp
  ShareChannels.cpp
  Staging.cpp
  TensorMaps.cpp
  TileToPipe.cpp
  Transfers.cpp
  Turns.cpp
  Views.cpp
  HEADERS Core
  LINK GpucCollectives GpucPipe GpucSchedule)
