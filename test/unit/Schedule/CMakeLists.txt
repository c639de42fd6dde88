gpuc_add_unit_test(ScheduleTests
  CheckerTest.cpp
  ExhaustiveTest.cpp
  Loops.cpp
  SolverTest.cpp
  LINK GpucSchedule)
