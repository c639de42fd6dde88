//===- Arrays.h - Memrefs in a kernel ---------------------------*- C++ -*-===//
//
// A memref lowers to its address, its extents and its strides, all as indices.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_ARRAYS_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_ARRAYS_H

#include "Kernel.h"

namespace gpuc::lowering {

class Channels;

class Array {
public:
  /// `parts` are what a value of `type` has lowered to.
  Array(Emitter &b, mlir::MemRefType type, mlir::ValueRange parts);

  static int64_t countParts(mlir::MemRefType type) {
    return 1 + 2 * type.getRank();
  }

  mlir::Value getAddress() const { return parts.front(); }
  mlir::Value getExtent(unsigned dim) const { return parts[1 + dim]; }
  /// In elements.
  mlir::Value getStride(unsigned dim) const {
    return parts[1 + type.getRank() + dim];
  }

  mlir::Value contains(unsigned dim, mlir::Value index) const;
  /// Offsets, as `i32`.
  struct Interval {
    mlir::Value first, count;
  };
  /// Which of the `size` indices from `start` on are inside the array.
  Interval clip(unsigned dim, mlir::Value start, int64_t size) const;
  /// The bytes that `index` steps along `dim` add to an address.
  mlir::Value getDistance(unsigned dim, mlir::Value index) const;

private:
  Emitter &b;
  mlir::MemRefType type;
  mlir::ValueRange parts;
};

/// Where `guard` holds, reads neighbours at a global `address`; elsewhere gives
/// `padding`, one value for each. They are aligned, and take at most 16 bytes.
llvm::SmallVector<mlir::Value> loadGlobal(Emitter &b, mlir::Value address,
                                          mlir::Value guard,
                                          mlir::ValueRange padding,
                                          bool isInvariant);
void storeGlobal(Emitter &b, mlir::Value address, mlir::Value guard,
                 mlir::ValueRange elements, bool mayCollide = false);

/// A relaxed reducing store of one element. Fails if no instruction does it.
mlir::LogicalResult reduceGlobal(Emitter &b, tile::AtomicKind kind,
                                 mlir::Value address, mlir::Value guard,
                                 mlir::Value element);

/// `padding`, or a zero of type `element` if that is empty.
mlir::Value getPadding(Emitter &b, mlir::ValueRange padding,
                       mlir::Type element);

void populateArrayPatterns(const mlir::TypeConverter &converter,
                           mlir::RewritePatternSet &patterns);
/// Accesses that the compute role makes itself.
void populateAccessPatterns(const mlir::TypeConverter &converter,
                            mlir::RewritePatternSet &patterns,
                            const Kernel &kernel);
/// Copies between global and shared memory by TMA.
void populateTensorCopyPatterns(const mlir::TypeConverter &converter,
                                mlir::RewritePatternSet &patterns,
                                const Kernel &kernel, const Channels &channels);
/// The same copies, where threads make them.
void populateThreadCopyPatterns(const mlir::TypeConverter &converter,
                                mlir::RewritePatternSet &patterns,
                                const Kernel &kernel);

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_ARRAYS_H
