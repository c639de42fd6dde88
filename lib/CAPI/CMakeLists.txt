# A shared library that exports the C API and nothing else.
function(gpuc_add_c_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" LINK)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  add_library(${name} SHARED ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${arg_LINK})
  target_link_options(${name} PRIVATE LINKER:--version-script=${exports})
  # The cache of compiled modules knows a compiler by its build ID.
  target_link_options(${name} PRIVATE LINKER:--build-id)
  set_target_properties(${name} PROPERTIES LINK_DEPENDS ${exports} INSTALL_RPATH $ORIGIN)
endfunction()

# Loading, launching and emulating need neither MLIR nor Z3.
gpuc_add_c_library(gpuc-runtime
  Arguments.cpp
  Device.cpp
  Emulator.cpp
  Runtime.cpp
  Support.cpp
  LINK GpucEmulation)
set_source_files_properties(Support.cpp PROPERTIES
  COMPILE_DEFINITIONS GPUC_VERSION="${PROJECT_VERSION}")

gpuc_add_c_library(gpuc-compiler
  Arguments.cpp
  Compiler.cpp
  Inspect.cpp
  Interpreter.cpp
  Portability.c
  Recovery.cpp
  LINK GpucCompiler GpucExplain gpuc-runtime)
