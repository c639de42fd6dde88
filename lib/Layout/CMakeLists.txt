gpuc_add_library(GpucLayout
  Algebra.cpp
  BankConflicts.cpp
  Layout.cpp
  LinearView.cpp
  Slice.cpp
  LINK LLVMSupport)
