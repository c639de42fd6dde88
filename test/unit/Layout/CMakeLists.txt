gpuc_add_unit_test(LayoutTests
  AlgebraTest.cpp
  DistributionTest.cpp
  LayoutTest.cpp
  LINK GpucLayout)
