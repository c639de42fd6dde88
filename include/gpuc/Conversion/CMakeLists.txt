gpuc_generate(Passes.td Passes.h.inc "-gen-pass-decls -name Conversion")
