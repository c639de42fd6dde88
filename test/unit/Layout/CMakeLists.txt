gpuc_add_unit_test(LayoutTests
  AlgebraTest.cpp
  DistributionTest.cpp
  LayoutTest.cpp
  LINK GpucLayout)

add_executable(layout-algebra AlgebraTool.cpp)
target_link_libraries(layout-algebra PRIVATE GpucLayout)
set_target_properties(layout-algebra PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
