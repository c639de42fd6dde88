//===- Exponentials.h - Powers on the FMA units -----------------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_EXPONENTIALS_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_EXPONENTIALS_H

#include "Conversions.h"

namespace gpuc::lowering {

/// The registers of `op`, for which `tile::isApproximatePower` holds. The FMA
/// units compute the share that its `tile::Polynomial` gives them.
Scalars emitExponentials(Emitter &b, mlir::Operation *op,
                         mlir::ValueRange exponents, const Machine &machine);

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_EXPONENTIALS_H
