gpuc_generate(PipeOps.td
  PipeOps.h.inc -gen-op-decls
  PipeOps.cpp.inc -gen-op-defs
  PipeOpsDialect.h.inc "-gen-dialect-decls -dialect=pipe"
  PipeOpsDialect.cpp.inc "-gen-dialect-defs -dialect=pipe"
  PipeOpsTypes.h.inc -gen-typedef-decls
  PipeOpsTypes.cpp.inc -gen-typedef-defs)
gpuc_generate(Passes.td Passes.h.inc "-gen-pass-decls -name Pipe")
