gpuc_add_library(GpucLayout
  Algebra.cpp
  BankConflicts.cpp
  Distribution.cpp
  Layout.cpp
  Slice.cpp
  LINK LLVMSupport)
