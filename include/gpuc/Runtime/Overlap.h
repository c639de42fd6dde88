//===- Overlap.h - Prove that arrays share memory ---------------*- C++ -*-===//
//
// Deciding whether strided arrays overlap is NP-hard. These functions do a
// bounded amount of work and return true only with a proof, so that disjoint
// views of one buffer, such as the halves of a matrix, are never refused.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_RUNTIME_OVERLAP_H
#define GPUC_RUNTIME_OVERLAP_H

#include "gpuc/Runtime/Arguments.h"

namespace gpuc::runtime {

/// Whether some byte belongs to both arrays.
bool provablyOverlap(const BoundArgument &a, const BoundArgument &b);

/// Whether two different indices name the same element.
bool provablyOverlapsItself(llvm::ArrayRef<int64_t> shape,
                            llvm::ArrayRef<int64_t> strides);

} // namespace gpuc::runtime

#endif // GPUC_RUNTIME_OVERLAP_H
