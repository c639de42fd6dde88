gpuc_add_mlir_library(GpucCompiler
  Codegen.cpp
  Compiler.cpp
  HostCode.cpp
  Libdevice.cpp
  Peepholes.cpp
  Pipeline.cpp
  Ptxas.cpp
  Report.cpp
  Source.cpp
  SourceProgram.cpp
  HEADERS Core
  LINK GpucInterpreter GpucPipeToNVVM GpucRuntime GpucTileToPipe MLIRBuiltinToLLVMIRTranslation
    MLIRLLVMIRTransforms MLIRLLVMToLLVMIRTranslation MLIRMathDialect
    MLIRNVVMToLLVMIRTranslation MLIRParser MLIRTransforms)
set_source_files_properties(Compiler.cpp PROPERTIES
  COMPILE_DEFINITIONS GPUC_VERSION="${PROJECT_VERSION}")
