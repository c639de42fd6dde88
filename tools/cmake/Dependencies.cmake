# Finds LLVM, MLIR and Z3. Set MLIR_DIR to use another installation of LLVM 22.

find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "gpuc needs LLVM 22, but ${MLIR_DIR} is ${LLVM_PACKAGE_VERSION}")
endif()
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

# Debian's static MLIR libraries name the shared libLLVM, which is too large to
# ship and cannot be mixed with static components. Link the components instead.
llvm_map_components_to_libnames(GPUC_LLVM_LIBRARIES
  Core Support SupportLSP Analysis Passes Target TargetParser TransformUtils FrontendOpenMP
  IRReader BitReader BitWriter Linker NVPTXCodeGen NVPTXDesc NVPTXInfo)
get_directory_property(imported_targets IMPORTED_TARGETS)
list(FILTER imported_targets INCLUDE REGEX "^MLIR")
foreach(target IN LISTS imported_targets)
  get_target_property(libraries ${target} INTERFACE_LINK_LIBRARIES)
  if("LLVM" IN_LIST libraries)
    list(REMOVE_ITEM libraries LLVM)
    list(APPEND libraries ${GPUC_LLVM_LIBRARIES})
    set_target_properties(${target} PROPERTIES INTERFACE_LINK_LIBRARIES "${libraries}")
  endif()
endforeach()

# A host need not have zstd, and a bundled copy would also serve the rest of the process.
if(TARGET zstd::libzstd_static)
  get_target_property(libraries LLVMSupport INTERFACE_LINK_LIBRARIES)
  list(TRANSFORM libraries REPLACE libzstd_shared libzstd_static)
  set_target_properties(LLVMSupport PROPERTIES INTERFACE_LINK_LIBRARIES "${libraries}")
endif()

find_path(GPUC_Z3_INCLUDE_DIR z3++.h REQUIRED)
find_library(GPUC_Z3_LIBRARY z3 REQUIRED)
add_library(gpuc::z3 UNKNOWN IMPORTED)
set_target_properties(gpuc::z3 PROPERTIES
  IMPORTED_LOCATION ${GPUC_Z3_LIBRARY}
  INTERFACE_INCLUDE_DIRECTORIES ${GPUC_Z3_INCLUDE_DIR})
