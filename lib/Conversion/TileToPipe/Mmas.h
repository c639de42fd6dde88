//===- Mmas.h - MMAs as an issue and an await -------------------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_MMAS_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_MMAS_H

#include "Transfers.h"

namespace gpuc {

/// Replaces an MMA that runs on the tensor cores by its issue and its await.
/// The MMAs of a launch must be converted in program order.
void convertMma(tile::MmaOp mma, const Transfers &transfers);

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_MMAS_H
