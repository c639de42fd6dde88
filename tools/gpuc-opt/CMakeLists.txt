gpuc_add_program(gpuc-opt gpucInternalOptMain
  gpuc-opt.cpp
  LINK GpucCompiler MLIROptLib)
