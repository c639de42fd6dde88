option(GPUC_BUILD_FUZZERS "Link the libFuzzer targets, and sanitise what they test" OFF)

# Compiled in every build, so that it keeps up with the emulator and is linted.
add_library(GpucPtxFuzzer OBJECT PtxFuzzer.cpp)
target_link_libraries(GpucPtxFuzzer PUBLIC GpucEmulator)

# Instruments the emulator library itself, so use a build folder of its own.
if(GPUC_BUILD_FUZZERS)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(GpucEmulator
    PUBLIC ${sanitizers}
    PRIVATE -O1 -gline-tables-only -fsanitize=fuzzer-no-link)
  target_link_options(GpucEmulator INTERFACE ${sanitizers})
  add_executable(gpuc-ptx-fuzzer)
  target_link_options(gpuc-ptx-fuzzer PRIVATE -fsanitize=fuzzer)
  target_link_libraries(gpuc-ptx-fuzzer PRIVATE GpucPtxFuzzer)
endif()
