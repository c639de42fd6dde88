gpuc_add_mlir_library(GpucCompiler
  BitFields.cpp
  Bytecode.cpp
  ChooseSplits.cpp
  Codegen.cpp
  Compiler.cpp
  Estimate.cpp
  HostCode.cpp
  HostFloats.cpp
  IntegerFloats.cpp
  Libdevice.cpp
  Outline.cpp
  Occupancy.cpp
  Peepholes.cpp
  Pipeline.cpp
  Ptxas.cpp
  RegisterFeedback.cpp
  Report.cpp
  ReportLayouts.cpp
  Simplify.cpp
  Source.cpp
  SourceProgram.cpp
  SourceText.cpp
  Transform.cpp
  HEADERS Core
  LINK GpucFuseLaunches GpucInterpreter
    GpucLinalgToTile GpucNormalizeLinalg GpucPipeToNVVM GpucRuntime GpucTileToPipe
    MLIRBuiltinToLLVMIRTranslation MLIRBytecodeReader
    MLIRLLVMIRTransforms MLIRLLVMToLLVMIRTranslation MLIRMathDialect MLIRMLProgramDialect
    MLIRNVVMToLLVMIRTranslation MLIRParser MLIRTransforms)
set_source_files_properties(Compiler.cpp PROPERTIES
  COMPILE_DEFINITIONS GPUC_VERSION="${PROJECT_VERSION}")
