gpuc_add_program(gpuc-lsp-server gpucInternalLspMain
  gpuc-lsp-server.cpp
  LINK GpucCompiler MLIRLspServerLib)
