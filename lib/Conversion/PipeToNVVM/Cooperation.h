//===- Cooperation.h - Working with other CTAs ------------------*- C++ -*-===//
//
// A cluster has one CTA or two. A kernel whose CTAs share their MMAs always has
// two, and any other finds out as it runs.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_COOPERATION_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_COOPERATION_H

#include "Kernel.h"

namespace gpuc::lowering {

mlir::Value getClusterSize(Emitter &b);

inline mlir::NVVM::CTAGroupKind getCtaGroup(bool isPaired) {
  return isPaired ? mlir::NVVM::CTAGroupKind::CTA_2
                  : mlir::NVVM::CTAGroupKind::CTA_1;
}
/// Names both CTAs as the receivers of a multicast.
mlir::Value getPairMask(Emitter &b);

/// An address in the CTA's own memory is one in the cluster's too.
mlir::Value inCluster(Emitter &b, mlir::Value address);
/// The same place in the shared memory of CTA `rank`. Only instructions that
/// take addresses of the cluster can use it.
mlir::Value inCta(Emitter &b, unsigned rank, mlir::Value address);

/// Emits `body` for the even CTA of a pair.
void onlyInEvenCta(Emitter &b, llvm::function_ref<void()> body);

/// Arrives once for the warp on a barrier at such an address, which then also
/// expects `bytes`. Only if it `publishes` does the other CTA see what the
/// thread wrote, since that takes a slow fence.
void arriveForPair(Emitter &b, const Role &role, mlir::Value barrier,
                   int64_t bytes, bool publishes);

/// Arrives once for the warp in each CTA, on the barrier that lies `offset`
/// bytes from `base`.
void arriveInCluster(Emitter &b, const Role &role, mlir::Value base,
                     mlir::Value offset);

/// Blocks until all threads of the cluster are here or have ended.
void syncCluster(Emitter &b);

/// A CTA must not end while another may still arrive on its barriers. So the
/// producer of a multicast channel ends by acquiring every slot.
void drainMulticastChannels(tile::LaunchOp launch);

/// For multicast copies, and for requests for more points.
void populateCooperationPatterns(const mlir::TypeConverter &converter,
                                 mlir::RewritePatternSet &patterns,
                                 const Kernel &kernel);

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_COOPERATION_H
