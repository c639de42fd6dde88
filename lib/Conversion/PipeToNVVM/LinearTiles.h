//===- LinearTiles.h - Sums and masks from coordinates ----------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_LINEARTILES_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_LINEARTILES_H

#include "Conversions.h"

namespace gpuc::lowering {

/// Lowers a sum of tiles in registers that is a linear function of its
/// coordinates, or a comparison with such a tile. Returns nothing otherwise.
Scalars lowerLinear(mlir::Operation *op,
                    llvm::ArrayRef<mlir::ValueRange> operands,
                    mlir::ConversionPatternRewriter &rewriter,
                    const Kernel &kernel);

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_LINEARTILES_H
