gpuc_generate(TileBase.td
  TileEnums.h.inc -gen-enum-decls
  TileEnums.cpp.inc -gen-enum-defs
  TileInterfaces.h.inc -gen-op-interface-decls
  TileInterfaces.cpp.inc -gen-op-interface-defs)
gpuc_generate(TileOps.td
  TileOps.h.inc -gen-op-decls
  TileOps.cpp.inc -gen-op-defs
  TileOpsDialect.h.inc "-gen-dialect-decls -dialect=tile"
  TileOpsDialect.cpp.inc "-gen-dialect-defs -dialect=tile"
  TileAttributes.h.inc "-gen-attrdef-decls -attrdefs-dialect=tile"
  TileAttributes.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=tile")
gpuc_generate(Passes.td Passes.h.inc "-gen-pass-decls -name Tile")
