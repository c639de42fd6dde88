//===- PipeDialect.td - The pipe dialect -------------------*- tablegen -*-===//

#ifndef GPUC_DIALECT_PIPE_PIPEDIALECT_TD
#define GPUC_DIALECT_PIPE_PIPEDIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Pipe_Dialect : Dialect {
  let name = "pipe";
  let cppNamespace = "::gpuc::pipe";
  let summary = "Warp roles, channels and asynchronous operations";
  let description = [{
    Internal. Storage and synchronisation are separate: a *ring* is a number of
    equal buffers in shared or tensor memory, and a *channel* hands the
    ownership of ring slots from a producer to a consumer.

    ```
    producer:  slot = acquire;  fill the slot;  commit slot
    consumer:  slot = wait;     use the slot;   release slot
    ```

    Each side takes the slots in turn, and keeps its position across loops.
    Barriers, phases, arrival counts, byte counts and fences do not appear:
    the lowering derives them from the accesses to the guarded rings.
  }];
  let dependentDialects = ["::gpuc::tile::TileDialect"];
  let useDefaultTypePrinterParser = 1;
}

class Pipe_Type<string name, string typeMnemonic> : TypeDef<Pipe_Dialect, name> {
  let mnemonic = typeMnemonic;
}

def Pipe_RingType : Pipe_Type<"Ring", "ring"> {
  let summary = "ring of buffers";
  let parameters = (ins "::mlir::RankedTensorType":$tile);
  let assemblyFormat = "`<` $tile `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    const Layout &getLayout() const;
    unsigned getElementBits() const;
    /// Sizes and addresses there are in bytes too, a whole column at a time.
    bool isInTensorMemory() const;
    /// Whether a slot is larger than its tile. The rest of it holds zeros.
    bool isPadded() const;
    /// The bytes that a copy of one tile moves.
    int64_t getTileBytes() const;
    int64_t getAlignment() const;
    /// The distance between two slots.
    int64_t getSlotBytes() const;
  }];
}

def Pipe_ChannelType : Pipe_Type<"Channel", "channel"> {
  let summary = "channel";
}

def Pipe_SlotType : Pipe_Type<"Slot", "slot"> {
  let summary = "position in a ring";
}

def Pipe_TensorMapType : Pipe_Type<"TensorMap", "tensor_map"> {
  let summary = "description of an array for the copy engine";
}

#endif // GPUC_DIALECT_PIPE_PIPEDIALECT_TD
