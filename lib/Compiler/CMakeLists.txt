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
  Occupancy.cpp
  Outline.cpp
  ParserGuards.cpp
  Peepholes.cpp
  Pipeline.cpp
  Ptxas.cpp
  RegisterFeedback.cpp
  Report.cpp
  ReportLayouts.cpp
  Simplify.cpp
  Source.cpp
  SourceProgram.cpp
  Transform.cpp
  HEADERS Core
  LINK GpucFuseLaunches GpucInterpreter
    GpucLinalgToTile GpucNormalizeLinalg GpucPipeToNVVM GpucRuntime GpucTileToPipe
    MLIRBuiltinToLLVMIRTranslation MLIRBytecodeReader
    MLIRLLVMIRTransforms MLIRLLVMToLLVMIRTranslation MLIRMathDialect MLIRMLProgramDialect
    MLIRNVVMToLLVMIRTranslation MLIRParser MLIRTransforms)
set_source_files_properties(Compiler.cpp PROPERTIES
  COMPILE_DEFINITIONS GPUC_VERSION="${PROJECT_VERSION}")

# mlir::parseAsmSourceFile and mlir::Region::~Region; see ParserGuards.cpp.
set(parse _ZN4mlir18parseAsmSourceFileERKN4llvm9SourceMgrEPNS_5BlockERKNS_12ParserConfigEPNS_14AsmParserStateEPNS_28AsmParserCodeCompleteContextE)
set(destroy_region _ZN4mlir6RegionD1Ev)
set_source_files_properties(ParserGuards.cpp PROPERTIES
  COMPILE_DEFINITIONS "GPUC_PARSE=\"${parse}\";GPUC_DESTROY_REGION=\"${destroy_region}\"")
target_link_options(GpucCompiler INTERFACE
  LINKER:--wrap=${parse},--wrap=${destroy_region},--undefined=__wrap_${parse})
