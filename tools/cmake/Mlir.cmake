# Generated code and precompiled headers for the libraries that use MLIR.

add_custom_target(GpucGenerated)

# gpuc_generate(<td file> [<output> <mlir-tblgen flags>]...)
function(gpuc_generate input)
  set(outputs)
  while(ARGN)
    list(POP_FRONT ARGN output flags)
    separate_arguments(flags)
    set(output ${CMAKE_CURRENT_BINARY_DIR}/${output})
    add_custom_command(OUTPUT ${output}
      COMMAND mlir-tblgen ${flags} ${CMAKE_CURRENT_SOURCE_DIR}/${input}
        -I${PROJECT_SOURCE_DIR}/include "-I$<JOIN:${MLIR_INCLUDE_DIRS},;-I>"
        --write-if-changed -o ${output} -d ${output}.d
      DEPENDS ${input}
      DEPFILE ${output}.d
      COMMAND_EXPAND_LISTS VERBATIM)
    list(APPEND outputs ${output})
  endwhile()
  file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${input})
  string(MAKE_C_IDENTIFIER ${name} name)
  add_custom_target(${name} DEPENDS ${outputs})
  add_dependencies(GpucGenerated ${name})
endfunction()

# Compile time goes to LLVM and ptxas, which come optimised, so our passes take
# the level that builds fastest without bloating the library.
set(GPUC_MLIR_OPTIMIZATION $<$<CONFIG:Release>:-O1>)

function(gpuc_add_precompiled_header name)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_compile_options(${name} PRIVATE ${GPUC_MLIR_OPTIMIZATION})
  target_precompile_headers(${name} PRIVATE ${ARGN})
endfunction()

set(common_headers
  <mlir/Dialect/Arith/IR/Arith.h>
  <mlir/Dialect/Func/IR/FuncOps.h>
  <mlir/Dialect/SCF/IR/SCF.h>
  <mlir/IR/BuiltinOps.h>
  <mlir/IR/IRMapping.h>
  <mlir/IR/Matchers.h>
  <mlir/Pass/Pass.h>)
gpuc_add_precompiled_header(GpucCoreHeaders ${common_headers}
  <mlir/Dialect/MemRef/IR/MemRef.h>
  <mlir/Dialect/Tensor/IR/Tensor.h>)
gpuc_add_precompiled_header(GpucNVVMHeaders ${common_headers}
  <mlir/Conversion/LLVMCommon/TypeConverter.h>
  <mlir/Dialect/LLVMIR/NVVMDialect.h>
  <mlir/Transforms/DialectConversion.h>)

# gpuc_add_mlir_library(<name> <source>... HEADERS Core|NVVM [LINK <library>...])
function(gpuc_add_mlir_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" HEADERS LINK)
  gpuc_add_library(${name} ${arg_UNPARSED_ARGUMENTS} LINK ${arg_LINK})
  add_dependencies(${name} GpucGenerated)
  target_compile_options(${name} PRIVATE ${GPUC_MLIR_OPTIMIZATION})
  target_precompile_headers(${name} REUSE_FROM Gpuc${arg_HEADERS}Headers)
endfunction()
