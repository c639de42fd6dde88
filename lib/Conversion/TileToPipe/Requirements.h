//===- Requirements.h - What fast accesses ask of a call --------*- C++ -*-===//
//
// TMA and vector accesses need alignment. Each function here gives the host
// conditions under which one access has it. A condition that types and promises
// settle is a constant; the others can be required of the call, which takes the
// general variant if they do not hold.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_REQUIREMENTS_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_REQUIREMENTS_H

#include "IndexFacts.h"

namespace gpuc {

/// Host values that describe a memref, constant where its type is.
struct HostArray {
  /// As a message calls it.
  std::string name;
  mlir::Value address, isEmpty;
  /// Strides count elements.
  llvm::SmallVector<mlir::Value> extents, strides;
  /// The promised alignment of the address and the strides, in bytes.
  int64_t alignment = 1;
};

class Requirements {
public:
  /// Coordinates of TMA have 32 bits. Indices are clamped to this distance from
  /// zero, which is outside every array, is aligned, and leaves room to add any
  /// offset within a tile.
  static constexpr int64_t farAway = (int64_t{1} << 31) - (int64_t{1} << 20);

  struct Condition {
    /// Null if the host cannot decide it.
    mlir::Value holds;
    /// Of the array; nothing is required of one that is never touched.
    mlir::Value isEmpty;
    std::string text;
  };
  using Conditions = llvm::SmallVector<Condition>;

  explicit Requirements(tile::LaunchOp launch)
      : launch(launch), facts(launch) {}

  /// `parameter` is a memref that the launch takes.
  HostArray describe(mlir::Value parameter);

  /// For moving `elements` neighbours at once. `access` has a contiguous axis.
  Conditions forVectors(tile::AccessOpInterface access, int64_t elements);
  /// For moving boxes. The memref of `access` is a parameter.
  Conditions forTensorMap(tile::AccessOpInterface access);

  /// Makes sure of all of `conditions`, or returns the text of one that it
  /// cannot. The general variant never requires anything.
  std::optional<std::string> ensure(const Conditions &conditions,
                                    bool mayRequire);

  bool hasRequiredAny() const { return !required.empty(); }

private:
  void addAlignment(Conditions &conditions, tile::AccessOpInterface access,
                    int64_t elements, bool wholeRows);
  mlir::Value isMultiple(mlir::OpFoldResult index, int64_t divisor);

  tile::LaunchOp launch;
  IndexFacts facts;
  llvm::DenseMap<mlir::Value, HostArray> arrays;
  llvm::DenseSet<mlir::Value> required;
};

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_REQUIREMENTS_H
