gpuc_add_unit_test(ScheduleTests
  AttentionTest.cpp
  CheckerTest.cpp
  ExhaustiveTest.cpp
  Loops.cpp
  SolverTest.cpp
  LINK GpucSchedule)
