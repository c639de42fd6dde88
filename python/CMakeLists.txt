# The extension modules. This is also a project of its own, which builds them
# for another Python against libraries that exist already:
#
#   cmake -S python -B out -DPython_EXECUTABLE=python3.12 -DGPUC_LIBRARY_DIR=build/lib
#
# It needs only this folder, the C API's headers and nanobind.

cmake_minimum_required(VERSION 3.25)

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type")
  project(gpuc-python LANGUAGES CXX)
  set(CMAKE_CXX_STANDARD 20)
  set(GPUC_LIBRARY_DIR "" CACHE PATH "The folder that holds libgpuc-runtime.so")
  set(GPUC_INCLUDE_DIR ${PROJECT_SOURCE_DIR}/../include CACHE PATH "The folder that holds gpuc-c")
  include_directories(${GPUC_INCLUDE_DIR})
  foreach(library gpuc-runtime gpuc-compiler)
    if(EXISTS ${GPUC_LIBRARY_DIR}/lib${library}.so)
      add_library(${library} SHARED IMPORTED)
      set_target_properties(${library} PROPERTIES
        IMPORTED_LOCATION ${GPUC_LIBRARY_DIR}/lib${library}.so)
    endif()
  endforeach()
  if(NOT TARGET gpuc-runtime)
    message(FATAL_ERROR "Set GPUC_LIBRARY_DIR to the folder that holds libgpuc-runtime.so")
  endif()
endif()

# By default the modules go beside the package's source, so that a checkout
# can be imported as it is.
set(GPUC_PYTHON_OUTPUT_DIR ${CMAKE_CURRENT_SOURCE_DIR}/gpuc
  CACHE PATH "Where to put the extension modules")
if(SKBUILD)
  set(GPUC_PYTHON_OUTPUT_DIR ${CMAKE_CURRENT_BINARY_DIR})
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_hint OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind REQUIRED CONFIG HINTS ${nanobind_hint})

# A module finds its library beside itself, or else where that was built.
function(gpuc_add_python_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" LINK)
  nanobind_add_module(${name} NOMINSIZE NB_DOMAIN gpuc NB_SUPPRESS_WARNINGS ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${arg_LINK} ${CMAKE_DL_LIBS})
  set_target_properties(${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${GPUC_PYTHON_OUTPUT_DIR}
    BUILD_RPATH $ORIGIN
    INSTALL_RPATH $ORIGIN)
endfunction()

gpuc_add_python_module(_runtime
  bindings/Call.cpp
  bindings/Dispatcher.cpp
  bindings/Emulator.cpp
  bindings/Functions.cpp
  bindings/RuntimeModule.cpp
  LINK gpuc-runtime)

if(TARGET gpuc-compiler)
  gpuc_add_python_module(_compiler
    bindings/CompilerModule.cpp
    LINK gpuc-compiler gpuc-runtime)
endif()

if(SKBUILD)
  include(${CMAKE_CURRENT_SOURCE_DIR}/../tools/cmake/Wheel.cmake)
endif()
