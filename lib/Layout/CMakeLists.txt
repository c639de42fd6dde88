gpuc_add_library(GpucLayout
  Algebra.cpp
  BankConflicts.cpp
  Distribution.cpp
  Layout.cpp
  LinearView.cpp
  Slice.cpp
  LINK LLVMSupport)
