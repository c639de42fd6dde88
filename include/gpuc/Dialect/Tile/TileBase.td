//===- TileBase.td - Types, enums and interfaces -----------*- tablegen -*-===//

#ifndef GPUC_DIALECT_TILE_TILEBASE_TD
#define GPUC_DIALECT_TILE_TILEBASE_TD

include "gpuc/Dialect/Tile/TileDialect.td"
include "mlir/IR/EnumAttr.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Tile_Op<string mnemonic, list<Trait> traits = []>
    : Op<Tile_Dialect, mnemonic, traits>;

def Tile_Element : Type<CPred<"::gpuc::tile::isElementType($_self)">,
    "a scalar of f64, f32, tf32, f16, bf16, f8E4M3FN, f8E5M2, f4E2M1FN, "
    "f8E8M0FNU, i1, i4, i8, i16, i32, i64 or index">;
def Tile_Tile : Type<CPred<"::gpuc::tile::isValidTile($_self)">,
    "a tile (a tensor with static, positive extents and a supported element "
    "type)", "::mlir::RankedTensorType">;
def Tile_Value : AnyTypeOf<[Tile_Tile, Tile_Element]>;
def Tile_MemRef : MemRefOf<[Tile_Element]>;

class Tile_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::gpuc::tile";
}

def Tile_CombiningKind : Tile_Enum<"CombiningKind", "how elements combine", [
  I32EnumAttrCase<"Add", 0, "add">,
  I32EnumAttrCase<"Mul", 1, "mul">,
  I32EnumAttrCase<"MinUI", 2, "minui">,
  I32EnumAttrCase<"MinSI", 3, "minsi">,
  I32EnumAttrCase<"MinNumF", 4, "minnumf">,
  I32EnumAttrCase<"MaxUI", 5, "maxui">,
  I32EnumAttrCase<"MaxSI", 6, "maxsi">,
  I32EnumAttrCase<"MaxNumF", 7, "maxnumf">,
  I32EnumAttrCase<"And", 8, "and">,
  I32EnumAttrCase<"Or", 9, "or">,
  I32EnumAttrCase<"Xor", 10, "xor">,
  I32EnumAttrCase<"MinimumF", 11, "minimumf">,
  I32EnumAttrCase<"MaximumF", 12, "maximumf">]>;

def Tile_AtomicKind : Tile_Enum<"AtomicKind", "what an atomic does", [
  I32EnumAttrCase<"Add", 0, "add">,
  I32EnumAttrCase<"MinSI", 1, "minsi">,
  I32EnumAttrCase<"MaxSI", 2, "maxsi">,
  I32EnumAttrCase<"MinUI", 3, "minui">,
  I32EnumAttrCase<"MaxUI", 4, "maxui">,
  I32EnumAttrCase<"MinNumF", 5, "minnumf">,
  I32EnumAttrCase<"MaxNumF", 6, "maxnumf">,
  I32EnumAttrCase<"And", 7, "and">,
  I32EnumAttrCase<"Or", 8, "or">,
  I32EnumAttrCase<"Xor", 9, "xor">,
  I32EnumAttrCase<"Exchange", 10, "exchange">,
  I32EnumAttrCase<"Cas", 11, "cas">]>;

def Tile_AtomicOrder : Tile_Enum<"AtomicOrder", "a memory order", [
  I32EnumAttrCase<"Relaxed", 0, "relaxed">,
  I32EnumAttrCase<"Acquire", 1, "acquire">,
  I32EnumAttrCase<"Release", 2, "release">,
  I32EnumAttrCase<"AcqRel", 3, "acq_rel">]>;

def Tile_AtomicScope : Tile_Enum<"AtomicScope", "a memory scope", [
  I32EnumAttrCase<"Cta", 0, "cta">,
  I32EnumAttrCase<"Gpu", 1, "gpu">,
  I32EnumAttrCase<"System", 2, "system">]>;

def Tile_Rounding : Tile_Enum<"Rounding", "a rounding mode", [
  I32EnumAttrCase<"NearestEven", 0, "to_nearest_even">,
  I32EnumAttrCase<"Downward", 1, "downward">,
  I32EnumAttrCase<"Upward", 2, "upward">,
  I32EnumAttrCase<"TowardZero", 3, "toward_zero">,
  I32EnumAttrCase<"NearestAway", 4, "to_nearest_away">]>;

def Tile_AccessOpInterface : OpInterface<"AccessOpInterface"> {
  let cppNamespace = "::gpuc::tile";
  let description = [{
    An op that moves a tile or a scalar to or from a memref. Each index is an
    `index` scalar or a tile of signed integers, and the index tiles share one
    shape P. The moved shape is P followed by T, where T covers the trailing
    dimensions of the memref, whose indices are scalar offsets.
  }];
  let methods = [
    InterfaceMethod<"The memory.", "::mlir::TypedValue<::mlir::MemRefType>",
                    "getMemref">,
    InterfaceMethod<"One index for each dimension of the memref.",
                    "::mlir::OperandRange", "getIndices">,
    InterfaceMethod<"The `i1` mask of shape P, or null.", "::mlir::Value",
                    "getMask">,
    InterfaceMethod<"The tile or scalar that is moved.", "::mlir::Type",
                    "getAccessType">,
  ];
  let extraSharedClassDeclaration = [{
    /// The shape P of the index tiles; empty if there are none.
    ::llvm::ArrayRef<int64_t> getIndexShape() {
      for (::mlir::Type type : $_op.getIndices().getTypes())
        if (auto tile = ::mlir::dyn_cast<::mlir::RankedTensorType>(type))
          return tile.getShape();
      return {};
    }
  }];
}

#endif // GPUC_DIALECT_TILE_TILEBASE_TD
