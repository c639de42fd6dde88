gpuc_add_program(gpuc gpucInternalToolMain
  Compile.cpp
  Explain.cpp
  Files.cpp
  Header.cpp
  HostArray.cpp
  Main.cpp
  Npy.cpp
  Operands.cpp
  Program.cpp
  PtxFunction.cpp
  Run.cpp
  LINK GpucCompiler GpucEmulation GpucExplain)
set_source_files_properties(Main.cpp PROPERTIES
  COMPILE_DEFINITIONS GPUC_VERSION="${PROJECT_VERSION}")
