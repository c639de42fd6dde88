add_subdirectory(lit)
add_subdirectory(unit)

option(GPUC_BUILD_FUZZERS "Build the libFuzzer targets, and sanitise what they test" OFF)
if(GPUC_BUILD_FUZZERS)
  add_subdirectory(fuzz)
endif()
