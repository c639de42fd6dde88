//===- Rings.h - The depths and addresses of rings --------------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_RINGS_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_RINGS_H

#include "Arena.h"
#include "gpuc/Target/Machine.h"

namespace gpuc {

/// Says how deep the rings of a sequential launch can get.
struct RingBudget {
  RingBudget(tile::LaunchOp launch, const Machine &machine,
             bool mayShare = true)
      : RingBudget(launch, machine, findBuffers(launch), mayShare) {}
  /// For the launch as it would be with these `buffers`.
  RingBudget(tile::LaunchOp launch, const Machine &machine,
             llvm::ArrayRef<Buffer> buffers, bool mayShare = true);

  bool fits() const { return shared.fits() && tensor.fits(); }
  /// Reports an error unless it does.
  mlir::LogicalResult check() const {
    return mlir::failure(failed(shared.check()) || failed(tensor.check()));
  }

  Arena tensor, shared;
};

/// Lowers the depths that the source pins until shared memory has room.
void lowerPinnedDepths(tile::LaunchOp launch, const Machine &machine);

/// `Arena::place`, for the launch as the schedule has left it.
mlir::LogicalResult placeRings(tile::LaunchOp launch, const Machine &machine,
                               bool mayShare = true);

/// The report's entry for each ring.
mlir::ArrayAttr describeRings(tile::LaunchOp launch);

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_RINGS_H
