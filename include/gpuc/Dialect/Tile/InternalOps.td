//===- InternalOps.td - Ops that only passes create --------*- tablegen -*-===//

#ifndef GPUC_DIALECT_TILE_INTERNALOPS_TD
#define GPUC_DIALECT_TILE_INTERNALOPS_TD

include "gpuc/Dialect/Tile/TileBase.td"

def Tile_LaunchOp : Tile_Op<"launch", [
    AttrSizedOperandSegments, IsolatedFromAbove, NoTerminator,
    RecursiveMemoryEffects, SingleBlock]> {
  let summary = "One kernel launch";
  let description = [{
    Internal. Runs its body once for each point of a grid, in no order. The
    block takes the point's coordinates and then `args`. In a `persistent`
    launch the grid has one dimension and each point is a CTA.
    `tile_warps` is the number of warps that register layouts span.
    A `fallback` is the general variant of the launch before it, and runs only
    if that one's requirements fail.
  }];
  let arguments = (ins Variadic<Index>:$grid, Variadic<AnyType>:$args,
                       UnitAttr:$persistent,
                       OptionalAttr<I32Attr>:$tile_warps,
                       UnitAttr:$fallback);
  let regions = (region SizedRegion<1>:$region);
  let builders = [
    OpBuilder<(ins "::mlir::ValueRange":$grid, "::mlir::ValueRange":$args,
                   "::mlir::UnitAttr":$persistent,
                   "::mlir::IntegerAttr":$tileWarps), [{
      build($_builder, $_state, grid, args, persistent, tileWarps,
            ::mlir::UnitAttr());
    }]>];
  let assemblyFormat = [{
    (`fallback` $fallback^)? (`persistent` $persistent^)? `grid` `(` $grid `)`
    (`args` `(` $args^ `:` type($args) `)`)? attr-dict-with-keyword $region
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::Block::BlockArgListType getCoordinates() {
      return getBody()->getArguments().take_front(getGrid().size());
    }
    ::mlir::Block::BlockArgListType getParameters() {
      return getBody()->getArguments().drop_front(getGrid().size());
    }
    /// The host value behind `value`, or null if that is not a parameter.
    ::mlir::Value getHostValue(::mlir::Value value);
    /// The parameter that carries `hostValue`; it is added if there is none.
    ::mlir::Value capture(::mlir::Value hostValue);
    void eraseUnusedParameters();
  }];
}

def Tile_SmCountOp : Tile_Op<"sm_count", [Pure]> {
  let summary = "The number of SMs that a call may use";
  let description = [{ Internal. A host value of at least 1. }];
  let results = (outs Index:$result);
  let assemblyFormat = "attr-dict";
}

def Tile_ConvertOp : Tile_Op<"convert", [
    Pure, AllShapesMatch<["source", "result"]>,
    AllElementTypesMatch<["source", "result"]>]> {
  let summary = "Moves a tile to another layout";
  let description = [{
    Internal. Only the layout changes. At least one side is in registers.
  }];
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasFolder = 1;
  let hasVerifier = 1;
}

#endif // GPUC_DIALECT_TILE_INTERNALOPS_TD
