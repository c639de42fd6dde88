//===- Qualifiers.h - Qualifiers of memory operations -----------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_INSTRUCTIONS_QUALIFIERS_H
#define GPUC_LIB_EMULATOR_INSTRUCTIONS_QUALIFIERS_H

#include "Decoder.h"
#include "Handoff.h"
#include "NumericsAtomic.h"

namespace gpuc::emulator {

/// Takes the leftmost state space; Space::Generic if there is none.
Space takeSpace(Decoder &d);
/// The same, for an operand that can only be in shared memory.
Space takeSharedSpace(Decoder &d, bool mayBeRemote);

std::optional<Scope> takeScope(Decoder &d);
/// Takes `.sem` and `.scope`. What is not written is as in `defaults`.
Ordering takeOrdering(Decoder &d, Ordering defaults);

/// `.v2`, `.v4` or `.v8`; 1 if there is none.
unsigned takeVectorSize(Decoder &d);

/// Takes the hints to caches, which change no result. If the instruction ends
/// with a cache policy, call takeCachePolicy after the other operands.
bool takeCacheHints(Decoder &d);
void takeCachePolicy(Decoder &d, bool hasCacheHint);

AtomicOp takeAtomicOp(Decoder &d);
/// The function for the pair, which is rejected unless PTX has it.
AtomicFunction getAtomicFunction(Decoder &d, AtomicOp op, Type type,
                                 bool flushesSubnormals);

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_INSTRUCTIONS_QUALIFIERS_H
