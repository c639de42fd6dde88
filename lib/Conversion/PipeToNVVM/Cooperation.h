//===- Cooperation.h - Working with other CTAs ------------------*- C++ -*-===//
//
// A cluster has one CTA or two, and the kernel finds out which as it runs.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_COOPERATION_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_COOPERATION_H

#include "Kernel.h"

namespace gpuc::lowering {

mlir::Value getClusterSize(Emitter &b);

/// Arrives once for the warp in each CTA, on the barrier that lies `offset`
/// bytes from `base`.
void arriveInCluster(Emitter &b, const Role &role, mlir::Value base,
                     mlir::Value offset);

/// Blocks until all the cluster's CTAs have initialised their barriers.
void syncCluster(Emitter &b);

/// A CTA must not end while another may still arrive on its barriers. So the
/// producer of a multicast channel ends by acquiring every slot.
void drainMulticastChannels(tile::LaunchOp launch);

/// For multicast copies, and for numbers drawn from a counter.
void populateCooperationPatterns(const mlir::TypeConverter &converter,
                                 mlir::RewritePatternSet &patterns,
                                 const Kernel &kernel);

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_COOPERATION_H
