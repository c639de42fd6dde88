gpuc_add_unit_test(LayoutTests
  AlgebraTest.cpp
  LayoutTest.cpp
  LINK GpucLayout)
