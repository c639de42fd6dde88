find_program(GPUC_LIT lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
add_custom_target(check-lit
  COMMAND ${GPUC_LIT} -sv --no-progress-bar ${CMAKE_CURRENT_SOURCE_DIR}
    --param build=${PROJECT_BINARY_DIR} --param llvm_tools=${LLVM_TOOLS_BINARY_DIR}
  DEPENDS gpuc gpuc-opt
  USES_TERMINAL)
