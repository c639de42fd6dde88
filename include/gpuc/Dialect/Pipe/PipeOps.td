//===- PipeOps.td - Operations of the pipe dialect ---------*- tablegen -*-===//

#ifndef GPUC_DIALECT_PIPE_PIPEOPS_TD
#define GPUC_DIALECT_PIPE_PIPEOPS_TD

include "gpuc/Dialect/Pipe/PipeDialect.td"
include "gpuc/Dialect/Tile/TileBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Pipe_Op<string mnemonic, list<Trait> traits = []>
    : Op<Pipe_Dialect, mnemonic, traits>;

def Pipe_InLaunch : HasParent<"::gpuc::tile::LaunchOp">;

def Pipe_RegisterTile : Type<CPred<"::gpuc::tile::isInRegisters($_self)">,
                             "tile in registers", "::mlir::RankedTensorType">;

//===----------------------------------------------------------------------===//
// Host
//===----------------------------------------------------------------------===//

def Pipe_TensorMapOp : Pipe_Op<"tensor_map", [AttrSizedOperandSegments, Pure]> {
  let summary = "Describes an array to the copy engine";
  let description = [{
    All lists go from the innermost dimension outwards. Strides are in bytes,
    and the innermost dimension has none. `swizzle` is a span in bytes, or 0.
  }];
  let arguments = (ins TypeAttr:$element, Index:$address,
                       Variadic<Index>:$extents, Variadic<Index>:$strides,
                       DenseI64ArrayAttr:$box, I32Attr:$swizzle);
  let results = (outs Pipe_TensorMapType:$result);
  let assemblyFormat = [{
    $element `at` $address `extents` `[` $extents `]` `strides` `[` $strides `]`
    `box` $box `swizzle` $swizzle attr-dict
  }];
  let hasVerifier = 1;
}

def Pipe_RequireOp : Pipe_Op<"require"> {
  let summary = "States a condition under which the next launch is right";
  let arguments = (ins I1:$condition, StrAttr:$reason);
  let assemblyFormat = "$condition `,` $reason attr-dict";
}

def Pipe_PairCtasOp : Pipe_Op<"pair_ctas"> {
  let summary = "Runs the next launch in clusters of two, if a condition holds";
  let description = [{ Otherwise each CTA is a cluster of its own. }];
  let arguments = (ins I1:$condition);
  let assemblyFormat = "$condition attr-dict";
}

def Pipe_DispatchOp : Pipe_Op<"dispatch"> {
  let summary = "Launches a kernel that has been lowered";
  let arguments = (ins FlatSymbolRefAttr:$kernel, Index:$grid,
                       Variadic<AnyType>:$args, I32Attr:$threads,
                       I32Attr:$shared_bytes);
  let assemblyFormat = [{
    $kernel `grid` `(` $grid `)` (`args` `(` $args^ `:` type($args) `)`)?
    attr-dict
  }];
}

//===----------------------------------------------------------------------===//
// Declarations
//===----------------------------------------------------------------------===//

def Pipe_RingOp : Pipe_Op<"ring", [Pipe_InLaunch]> {
  let summary = "Declares `depth` buffers in shared or tensor memory";
  let arguments = (ins ConfinedAttr<I32Attr, [IntPositive]>:$depth,
                       OptionalAttr<I32Attr>:$offset);
  let results = (outs Pipe_RingType:$result);
  let assemblyFormat = [{
    `depth` $depth (`at` $offset^)? attr-dict `:` qualified(type($result))
  }];
}

def Pipe_ArrayOp : Pipe_Op<"array", [SameVariadicOperandSize, Pure]> {
  let summary = "Puts a memref together from a launch's scalar parameters";
  let arguments = (ins Index:$address, Variadic<Index>:$extents,
                       Variadic<Index>:$strides);
  let results = (outs AnyMemRef:$result);
  let assemblyFormat = [{
    `at` $address `extents` `[` $extents `]` `strides` `[` $strides `]`
    attr-dict `:` type($result)
  }];
  let hasVerifier = 1;
}

def Pipe_ViewOp : Pipe_Op<"view", [Pipe_InLaunch, Pure]> {
  let summary = "Sees the buffers of a ring under another layout";
  let description = [{
    It may be that of a part of the tile, which starts `offset` bytes further.
  }];
  let arguments = (ins Pipe_RingType:$source,
                       DefaultValuedAttr<I32Attr, "0">:$offset);
  let results = (outs Pipe_RingType:$result);
  let assemblyFormat = [{
    $source (`at` $offset^)? attr-dict `:` qualified(type($source)) `->`
    qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Pipe_ChannelOp : Pipe_Op<"channel", [Pipe_InLaunch]> {
  let summary = "Declares a channel that guards the slots of some rings";
  let description = [{
    `offset` is where the barriers lie in shared memory. All its rings are in
    the same memory.

    Each slot is given by all the roles that ever give one on that side, unless
    the channel has `pipe.in_turn`: two equal roles on one side then take its
    slots alternately, and skip each other's.
  }];
  let arguments = (ins ConfinedAttr<I32Attr, [IntPositive]>:$depth,
                       Variadic<Pipe_RingType>:$rings,
                       OptionalAttr<I32Attr>:$offset);
  let results = (outs Pipe_ChannelType:$result);
  let assemblyFormat = [{
    `depth` $depth (`at` $offset^)?
    (`guards` `(` $rings^ `:` qualified(type($rings)) `)`)? attr-dict
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// Each slot has a barrier for commits and one for releases.
    static constexpr int64_t kBarrierBytes = 8;
    /// The shared memory that each slot takes, with its buffers and barriers.
    int64_t getSlotBytes();
    /// The same for tensor memory.
    int64_t getTensorSlotBytes();
    /// A barrier tells only two phases apart. So roles that take one slot in
    /// turn have a pair of barriers each.
    unsigned getBarrierPairs();
    /// Sets the depth of the channel and its rings.
    void resize(unsigned depth);
  }];
}

def Pipe_RoleOp : Pipe_Op<"role", [
    Pipe_InLaunch, NoRegionArguments, NoTerminator, RecursiveMemoryEffects,
    SingleBlock]> {
  let summary = "Code that some of a CTA's warps run";
  let description = [{
    The roles of a launch run at the same time. `threads` is a number of whole
    warps, or 1 for a role that only drives the copy engine or the tensor cores
    and takes one warp. `registers` is the limit for each thread.

    A role of one warpgroup may have several `instances`. Each runs the code on
    tiles of its own, and a slot that one of them takes is skipped by the others.
  }];
  let arguments = (ins StrAttr:$name,
                       ConfinedAttr<I32Attr, [IntPositive]>:$threads,
                       I32Attr:$registers,
                       OptionalAttr<I32Attr>:$first_warp,
                       DefaultValuedAttr<ConfinedAttr<I32Attr, [IntPositive]>,
                                         "1">:$instances);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $name `threads` $threads `registers` $registers
    (`instances` $instances^)? (`first_warp` $first_warp^)? attr-dict-with-keyword $region
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// Of one instance.
    unsigned getWarps() { return (getThreads() + 31) / 32; }
    unsigned getAllWarps() { return getWarps() * getInstances(); }
  }];
}

//===----------------------------------------------------------------------===//
// Channels
//===----------------------------------------------------------------------===//

class Pipe_TakeOp<string mnemonic> : Pipe_Op<mnemonic> {
  let arguments = (ins Pipe_ChannelType:$channel);
  let results = (outs Pipe_SlotType:$slot);
  let assemblyFormat = "$channel attr-dict";
}

class Pipe_GiveOp<string mnemonic> : Pipe_Op<mnemonic> {
  let arguments = (ins Pipe_ChannelType:$channel, Pipe_SlotType:$slot);
  let assemblyFormat = "$channel `[` $slot `]` attr-dict";
}

def Pipe_AcquireOp : Pipe_TakeOp<"acquire"> {
  let summary = "Blocks the producer until its next slot is free";
}

def Pipe_CommitOp : Pipe_GiveOp<"commit"> {
  let summary = "Passes a slot to the consumer, once the copies into it end";
}

def Pipe_WaitOp : Pipe_TakeOp<"wait"> {
  let summary = "Blocks the consumer until its next slot is filled";
}

def Pipe_ReleaseOp : Pipe_GiveOp<"release"> {
  let summary = "Returns a slot, all reads of which have ended, to the producer";
}

def Pipe_PeekOp : Pipe_TakeOp<"peek"> {
  let summary = "Like `pipe.acquire`, but the slot remains the next one";
  let description = [{
    A slot keeps its contents. So with a depth of 1, this is how a producer gets
    back what the consumer has changed, without having to commit it again.
  }];
}

def Pipe_SkipOp : Pipe_Op<"skip"> {
  let summary = "Moves past a slot that another role or instance takes";
  let description = [{
    Stands for a `pipe.wait`, or with `producer` for a `pipe.acquire`.
  }];
  let arguments = (ins Pipe_ChannelType:$channel, UnitAttr:$producer);
  let assemblyFormat = "(`producer` $producer^)? $channel attr-dict";
}

class Pipe_TurnOp<string mnemonic> : Pipe_Op<mnemonic> {
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative, IntMaxValue<1>]>:$turn);
  let assemblyFormat = "$turn attr-dict";
}

def Pipe_TakeTurnOp : Pipe_TurnOp<"take_turn"> {
  let summary = "Blocks a warpgroup until the one before it passes the turn";
  let description = [{
    A turn goes round the warpgroups of a role. Nobody has it at first, so the
    last one starts by passing it.
  }];
}

def Pipe_PassTurnOp : Pipe_TurnOp<"pass_turn"> {
  let summary = "Lets the role's next warpgroup take the turn";
}

def Pipe_WarpgroupOp : Pipe_Op<"warpgroup", [Pure]> {
  let summary = "The number of this warpgroup within its role";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

//===----------------------------------------------------------------------===//
// Data movement
//===----------------------------------------------------------------------===//

def Pipe_CopyInOp : Pipe_Op<"copy_in"> {
  let summary = "Starts a copy of one box from global to shared memory";
  let description = [{
    Coordinates go from the innermost dimension outwards. The box lands
    `offset` bytes into the slot. It counts towards the slot's commit.

    With `pipe.multicast = r`, all CTAs of the cluster must run the op alike.
    The one of rank `r`, or a CTA that is alone, makes the copy for all of them.
  }];
  let arguments = (ins Pipe_TensorMapType:$map, Variadic<I32>:$coordinates,
                       Pipe_RingType:$ring, Pipe_SlotType:$slot,
                       I32Attr:$offset, I32Attr:$bytes,
                       Pipe_ChannelType:$channel);
  let assemblyFormat = [{
    $map `[` $coordinates `]` `to` $ring `[` $slot `]` `at` $offset `bytes`
    $bytes `signals` $channel attr-dict `:` qualified(type($ring))
  }];
}

def Pipe_CopyOutOp : Pipe_Op<"copy_out"> {
  let summary = "Starts a copy of one box from shared to global memory";
  let description = [{
    With a `reduction`, each element is combined with the one in memory.
  }];
  let arguments = (ins Pipe_TensorMapType:$map, Variadic<I32>:$coordinates,
                       Pipe_RingType:$ring, Pipe_SlotType:$slot,
                       I32Attr:$offset,
                       OptionalAttr<Tile_AtomicKind>:$reduction);
  let assemblyFormat = [{
    $ring `[` $slot `]` `at` $offset `to` $map `[` $coordinates `]` attr-dict
    `:` qualified(type($ring))
  }];
}

def Pipe_AwaitCopiesOp : Pipe_Op<"await_copies"> {
  let summary = "Blocks until the role's `copy_out`s have read their source";
  let description = [{ With `written`, until they have also reached memory. }];
  let arguments = (ins UnitAttr:$written);
  let assemblyFormat = "(`written` $written^)? attr-dict";
}

def Pipe_CopyIndex : AnyTypeOf<[Index, Pipe_RegisterTile]>;

def Pipe_FetchOp : Pipe_Op<"fetch", [AttrSizedOperandSegments]> {
  let summary = "Starts a `tile.load` into a slot, by the role's threads";
  let description = [{
    It counts towards the slot's commit.

    If some indices are tiles, it gathers the rows of a matrix. Each warp holds
    those tiles whole, with element `32 * r + l` in register `r` of lane `l`.
  }];
  let arguments = (ins AnyMemRef:$memref, Variadic<Pipe_CopyIndex>:$indices,
                       Optional<AnyType>:$padding, Pipe_RingType:$ring,
                       Pipe_SlotType:$slot);
  let assemblyFormat = [{
    $memref `[` $indices `]` (`pad` $padding^ `:` type($padding))? `to` $ring
    `[` $slot `]` attr-dict `:` type($memref) ``
    custom<IndexTypes>(ref($indices), type($indices)) `->`
    qualified(type($ring))
  }];
  let hasVerifier = 1;
}

def Pipe_FlushOp : Pipe_Op<"flush"> {
  let summary = "Makes a `tile.store` from a slot, by the role's threads";
  let description = [{
    If some indices are tiles, as for `pipe.fetch`, it scatters rows.
  }];
  let arguments = (ins AnyMemRef:$memref, Variadic<Pipe_CopyIndex>:$indices,
                       Pipe_RingType:$ring, Pipe_SlotType:$slot);
  let assemblyFormat = [{
    $ring `[` $slot `]` `to` $memref `[` $indices `]` attr-dict `:`
    qualified(type($ring)) `->` type($memref) ``
    custom<IndexTypes>(ref($indices), type($indices))
  }];
  let hasVerifier = 1;
}

def Pipe_SyncOp : Pipe_Op<"sync"> {
  let summary = "Orders the memory accesses of all the role's threads";
  let assemblyFormat = "attr-dict";
}

def Pipe_ReadOp : Pipe_Op<"read"> {
  let summary = "Reads a slot into registers";
  let arguments = (ins Pipe_RingType:$ring, Pipe_SlotType:$slot);
  let results = (outs Pipe_RegisterTile:$result);
  let assemblyFormat = [{
    $ring `[` $slot `]` attr-dict `:` qualified(type($ring)) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Pipe_WriteOp : Pipe_Op<"write"> {
  let summary = "Writes registers into a slot";
  let arguments = (ins Pipe_RegisterTile:$value, Pipe_RingType:$ring,
                       Pipe_SlotType:$slot);
  let assemblyFormat = [{
    $value `,` $ring `[` $slot `]` attr-dict `:` type($value) `->`
    qualified(type($ring))
  }];
  let hasVerifier = 1;
}

def Pipe_ClaimOp : Pipe_Op<"claim"> {
  let summary = "Draws the next number from a counter into a slot";
  let description = [{
    `counter` is the address of an `i64` that all CTAs share. The role draws
    once, and the number becomes the slot's first element.
  }];
  let arguments = (ins Index:$counter, Pipe_RingType:$ring, Pipe_SlotType:$slot);
  let assemblyFormat = [{
    $counter `to` $ring `[` $slot `]` attr-dict `:` qualified(type($ring))
  }];
}

def Pipe_ClaimedOp : Pipe_Op<"claimed"> {
  let summary = "Reads the number that a `pipe.claim` has put into a slot";
  let arguments = (ins Pipe_RingType:$ring, Pipe_SlotType:$slot);
  let results = (outs Index:$result);
  let assemblyFormat = "$ring `[` $slot `]` attr-dict `:` qualified(type($ring))";
}

def Pipe_CancelOp : Pipe_Op<"cancel"> {
  let summary = "Asks to take over a cluster of the grid that has yet to start";
  let description = [{
    The answer lands in the slot, and counts towards its commit. Once one was a
    refusal, the op must not run again. Both CTAs of a pair run it alike, and
    get the same answer.
  }];
  let arguments = (ins Pipe_RingType:$ring, Pipe_SlotType:$slot,
                       Pipe_ChannelType:$channel);
  let assemblyFormat = [{
    $ring `[` $slot `]` `signals` $channel attr-dict `:` qualified(type($ring))
  }];
  let extraClassDeclaration = [{
    static constexpr int64_t kAnswerBytes = 16;
  }];
}

def Pipe_CancelledOp : Pipe_Op<"cancelled"> {
  let summary = "Reads the answer that a `pipe.cancel` has put into a slot";
  let description = [{
    If there is `any`, this CTA must do the work of the one numbered `cta`.
  }];
  let arguments = (ins Pipe_RingType:$ring, Pipe_SlotType:$slot);
  let results = (outs I1:$any, I32:$cta);
  let assemblyFormat = "$ring `[` $slot `]` attr-dict `:` qualified(type($ring))";
}

def Pipe_PickOp : Pipe_Op<"pick", [Pure]> {
  let summary = "Takes some of each thread's registers as a tile of their own";
  let description = [{
    A slice in which no element changes thread comes to this.
  }];
  let arguments = (ins Pipe_RegisterTile:$source, DenseI32ArrayAttr:$registers);
  let results = (outs Pipe_RegisterTile:$result);
  let assemblyFormat = [{
    $source $registers attr-dict `:` type($source) `->` type($result)
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Tensor cores
//===----------------------------------------------------------------------===//

def Pipe_MmaOp : Pipe_Op<"mma", [AllTypesMatch<["acc", "result"]>]> {
  let summary = "Starts `acc + a * b`, where `a` is a slot or in registers";
  let description = [{
    The result is *in flight*. It may be the accumulator of a later `pipe.mma`;
    any other use goes through `pipe.await`. A role's MMAs end in order.
  }];
  let arguments = (ins AnyTypeOf<[Pipe_RingType, Pipe_RegisterTile]>:$a,
                       Pipe_RingType:$b, Pipe_SlotType:$b_slot,
                       Pipe_RegisterTile:$acc, Optional<Pipe_SlotType>:$a_slot,
                       UnitAttr:$a_unsigned,
                       UnitAttr:$b_unsigned);
  let results = (outs Pipe_RegisterTile:$result);
  let assemblyFormat = [{
    $a (`[` $a_slot^ `]`)? `,` $b `[` $b_slot `]` `,` $acc attr-dict `:`
    type($a) `,` qualified(type($b)) `->` type($result)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::RankedTensorType getATile();
    ::mlir::RankedTensorType getBTile() { return getB().getType().getTile(); }
  }];
}

def Pipe_AwaitOp : Pipe_Op<"await", [AllTypesMatch<["source", "result"]>]> {
  let summary = "Blocks until the MMA that produces a tile has ended";
  let description = [{
    The result must not be used if a later MMA accumulates into `source`; the
    op then only tells that the operands of the earlier one are free. An
    operand in registers is `held` unchanged up to here.
  }];
  let arguments = (ins Pipe_RegisterTile:$source,
                       Optional<Pipe_RegisterTile>:$held);
  let results = (outs Pipe_RegisterTile:$result);
  let assemblyFormat = [{
    $source (`holds` `(` $held^ `:` type($held) `)`)? attr-dict `:` type($result)
  }];
}

def Pipe_AccumulateOp : Pipe_Op<"accumulate", [SameVariadicOperandSize]> {
  let summary = "Starts `acc = acc + a * b`, where `acc` is in tensor memory";
  let description = [{
    `a` is in either memory, and `b` in shared memory. Unless `keep` is true,
    `acc` counts as zero. Only a role of one thread runs the op, and that role's
    commits and releases take effect once its earlier ones have ended.

    `scales` are the slots that a block-scaled product needs besides.
  }];
  let arguments = (ins Pipe_RingType:$a, Pipe_SlotType:$a_slot,
                       Pipe_RingType:$b, Pipe_SlotType:$b_slot,
                       Pipe_RingType:$acc, Pipe_SlotType:$acc_slot, I1:$keep,
                       Variadic<Pipe_RingType>:$scales,
                       Variadic<Pipe_SlotType>:$scale_slots,
                       UnitAttr:$a_unsigned, UnitAttr:$b_unsigned);
  let assemblyFormat = [{
    $a `[` $a_slot `]` `,` $b `[` $b_slot `]` `into` $acc `[` $acc_slot `]`
    `keep` $keep
    (`scales` `(` $scales^ `[` $scale_slots `]` `:` qualified(type($scales)) `)`)?
    attr-dict `:` qualified(type($a)) `,` qualified(type($b)) `->`
    qualified(type($acc))
  }];
  let hasVerifier = 1;
}

def Pipe_RescaleOp : Pipe_Op<"rescale"> {
  let summary = "Multiplies each row of a slot in tensor memory by a factor";
  let description = [{
    `rows` is the layout in which the role would hold the tile, and `factors`
    has that layout without the columns. With `mostly_one`, a warp first looks
    whether all its factors are 1.
  }];
  let arguments = (ins Pipe_RegisterTile:$factors, Pipe_RingType:$ring,
                       Pipe_SlotType:$slot, TypeAttr:$rows,
                       UnitAttr:$mostly_one);
  let assemblyFormat = [{
    $ring `[` $slot `]` `by` $factors `as` $rows attr-dict `:`
    qualified(type($ring)) `,` type($factors)
  }];
  let hasVerifier = 1;
}

#endif // GPUC_DIALECT_PIPE_PIPEOPS_TD
