# Instruments the emulator library itself, so use a build folder of its own.
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
target_compile_options(GpucEmulator PRIVATE -O1 -gline-tables-only -fsanitize=fuzzer-no-link ${sanitizers})
target_link_options(GpucEmulator INTERFACE ${sanitizers})

add_executable(gpuc-ptx-fuzzer PtxFuzzer.cpp)
target_compile_options(gpuc-ptx-fuzzer PRIVATE -O1 ${sanitizers})
target_link_options(gpuc-ptx-fuzzer PRIVATE -fsanitize=fuzzer)
target_link_libraries(gpuc-ptx-fuzzer PRIVATE GpucEmulator)
