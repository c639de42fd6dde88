# Picks the compiler, and names all missing system packages at once. This comes before the languages
# are enabled, since the compiler may be one of them.

set(missing)

# gpuc_need(<Debian package> <find_program or find_path> <argument>...) sets `found`.
macro(gpuc_need package command)
  unset(found)
  cmake_language(CALL ${command} found ${ARGN} NO_CACHE)
  if(NOT found)
    list(APPEND missing ${package})
  endif()
endmacro()

if(NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  gpuc_need(clang-22 find_program clang++-22)
  if(found)
    set(CMAKE_CXX_COMPILER ${found} CACHE FILEPATH "The C++ compiler")
    string(REPLACE "clang++" clang c_compiler ${found})
    set(CMAKE_C_COMPILER ${c_compiler} CACHE FILEPATH "The C compiler")
  endif()
  gpuc_need(lld-22 find_program NAMES ld.lld-22 ld.lld)
  find_program(ccache ccache NO_CACHE)
  if(ccache)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${PROJECT_SOURCE_DIR}/tools/dev/cached-compile.sh
      CACHE STRING "What runs the C++ compiler")
  endif()
endif()

set(debian_llvm /usr/lib/llvm-22)
gpuc_need(libmlir-22-dev find_path MLIRConfig.cmake
  HINTS ${MLIR_DIR} ENV MLIR_DIR ${debian_llvm} PATH_SUFFIXES lib/cmake/mlir)
# Debian splits what MLIR's CMake package refers to.
if(NOT found OR found MATCHES "^${debian_llvm}")
  gpuc_need(llvm-22-dev find_path LLVMConfig.cmake PATHS ${debian_llvm}/lib/cmake/llvm NO_DEFAULT_PATH)
  gpuc_need(llvm-22-tools find_path FileCheck PATHS ${debian_llvm}/bin NO_DEFAULT_PATH)
  gpuc_need(mlir-22-tools find_path mlir-tblgen PATHS ${debian_llvm}/bin NO_DEFAULT_PATH)
  gpuc_need(libzstd-dev find_path zstd.h)
  gpuc_need(zlib1g-dev find_path zlib.h)
endif()
gpuc_need(libz3-dev find_path z3++.h HINTS ${GPUC_Z3_INCLUDE_DIR})

if(GPUC_BUILD_PYTHON AND Python_EXECUTABLE)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import sysconfig; print(sysconfig.get_path('include'))"
    OUTPUT_VARIABLE python_headers OUTPUT_STRIP_TRAILING_WHITESPACE)
  gpuc_need(python3-dev find_path Python.h PATHS ${python_headers} NO_DEFAULT_PATH)
endif()

if(missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR "Building gpuc needs system packages that are missing. On Debian, run:\n"
    "  apt-get install ${missing}\n"
    "Elsewhere, install their equivalents. CXX names another compiler, and MLIR_DIR another LLVM 22.")
endif()
