gpuc_add_unit_test(RuntimeTests
  ArgumentsTest.cpp
  DriverTest.cpp
  ManifestTest.cpp
  LINK GpucRuntime)

add_executable(CApiTest CApiTest.c)
target_link_libraries(CApiTest PRIVATE gpuc-runtime)
set_target_properties(CApiTest PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/unit)
add_test(NAME CApiTest COMMAND CApiTest)

# The rest needs the header of CUDA 13, from the Toolkit or from nvidia-cuda-runtime.
file(GLOB packaged_cuda ${PROJECT_SOURCE_DIR}/.venv/lib/*/site-packages/nvidia/cu13)
function(gpuc_is_cuda_13 result folder)
  file(STRINGS ${folder}/cuda.h version REGEX "^#define CUDA_VERSION 13")
  if(NOT version)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_path(GPUC_CUDA_INCLUDE_DIR cuda.h VALIDATOR gpuc_is_cuda_13
  HINTS ENV CUDA_HOME /usr/local/cuda ${packaged_cuda} PATH_SUFFIXES include)
if(NOT GPUC_CUDA_INCLUDE_DIR)
  message(STATUS "No cuda.h of CUDA 13: the tests of the libcuda path are left out")
  return()
endif()

add_library(gpuc-mock-cuda SHARED MockArrays.cpp MockCuda.cpp MockStreams.cpp)
target_link_libraries(gpuc-mock-cuda PRIVATE GpucEmulation)
target_link_options(gpuc-mock-cuda PRIVATE LINKER:--exclude-libs,ALL)
# UBSan cannot tell that the runtime's own names for the types of cuda.h have the same ABI.
target_compile_options(gpuc-mock-cuda PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
target_include_directories(gpuc-mock-cuda SYSTEM PUBLIC ${GPUC_CUDA_INCLUDE_DIR})
set_target_properties(gpuc-mock-cuda PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/mock-cuda)

gpuc_add_unit_test(CudaTests
  CudaApiTest.cpp
  CudaTest.cpp
  LINK GpucRuntime gpuc-mock-cuda)
target_compile_definitions(CudaTests PRIVATE MOCK_CUDA_PATH="$<TARGET_FILE:gpuc-mock-cuda>")
