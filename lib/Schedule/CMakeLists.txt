gpuc_add_library(GpucSchedule
  Analysis.cpp
  Bounds.cpp
  Checker.cpp
  Cost.cpp
  Encoding.cpp
  Formula.cpp
  ListSchedule.cpp
  ModuloSchedule.cpp
  Precedence.cpp
  Problem.cpp
  Retiming.cpp
  Settling.cpp
  Solver.cpp
  Windows.cpp
  LINK LLVMSupport gpuc::z3)
