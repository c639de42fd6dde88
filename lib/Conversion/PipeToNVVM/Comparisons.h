//===- Comparisons.h - Masks from coordinates -------------------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_COMPARISONS_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_COMPARISONS_H

#include "Conversions.h"

namespace gpuc::lowering {

/// Lowers a comparison of tiles in registers, if either side is a linear
/// function of its coordinates. Returns nothing otherwise.
Scalars compareCoordinates(mlir::arith::CmpIOp op,
                           llvm::ArrayRef<mlir::ValueRange> operands,
                           mlir::ConversionPatternRewriter &rewriter,
                           const Kernel &kernel);

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_COMPARISONS_H
