//===- TileDialect.td - The tile dialect -------------------*- tablegen -*-===//

#ifndef GPUC_DIALECT_TILE_TILEDIALECT_TD
#define GPUC_DIALECT_TILE_TILEDIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::gpuc::tile";
  let summary = "Sequential programs on tiles";
  let description = [{
    The source language of gpuc. A tile is a builtin tensor of static shape.
    Programs load tiles, compute on them and store them; they know nothing of
    threads or memory spaces.
  }];
  let useDefaultAttributePrinterParser = 1;
  let dependentDialects = ["::mlir::arith::ArithDialect"];
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
}

def Tile_LayoutAttr : AttrDef<Tile_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "Where the elements of a tile are";
  let description = [{
    Internal. The encoding of a tensor type once layouts are assigned. Each
    input lists its modes, fastest first, as `(extent, stride, axis)`.

    ```mlir
    #tile.layout<register = [(2, 1, 1)], lane = [(4, 2, 1), (8, 1, 0)] -> [8, 8]>
    #tile.layout<dim0 = [(8, 64, 0)], dim1 = [(64, 1, 0)] -> [512] swizzle(3, 3, 3)>
    ```
  }];
  let parameters = (ins AttrParameter<"::gpuc::Layout", "",
                                      "const ::gpuc::Layout &">:$layout);
  let hasCustomAssemblyFormat = 1;
}

#endif // GPUC_DIALECT_TILE_TILEDIALECT_TD
