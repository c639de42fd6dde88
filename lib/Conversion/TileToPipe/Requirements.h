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
#include "Views.h"

namespace gpuc {

/// Host values that describe a memref, constant where its type is.
struct HostArray {
  /// As a message calls it.
  std::string name;
  mlir::Value address, isEmpty;
  /// Strides count elements.
  llvm::SmallVector<mlir::Value> extents, strides;
  /// A divisor of 16 that the type makes each stride a multiple of.
  llvm::SmallVector<int64_t> strideFactors;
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
    /// If so, what the device can test instead.
    IndexFacts::Fact fact = {};
    /// Whether only extraordinary arrays break it.
    bool isLimit = false;
  };
  using Conditions = llvm::SmallVector<Condition>;

  explicit Requirements(tile::LaunchOp launch)
      : launch(launch), facts(launch) {}

  /// `parameter` is a memref that the launch takes.
  HostArray describe(mlir::Value parameter);

  /// For moving `elements` neighbours at once. `access` has a contiguous axis.
  Conditions forVectors(tile::AccessOpInterface access, int64_t elements);
  /// A dimension of a tensor map.
  struct BoxDim {
    /// Of the accessed memref.
    unsigned dim;
    View::Axis axis;
    /// Whether the map clips it only at its end.
    bool slides;
  };
  /// For moving boxes. The innermost of `dims` comes first.
  Conditions forTensorMap(tile::AccessOpInterface access,
                          llvm::ArrayRef<BoxDim> dims);

  /// Makes sure of all of `conditions`, or returns the text of one that it
  /// cannot. Without `mayRequire` only limits are required, and the general
  /// variant never requires anything.
  std::optional<std::string> ensure(const Conditions &conditions,
                                    bool mayRequire);

  /// Whether `conditions` hold: as far as the host can tell, and in full, which
  /// is computed where `b` is. Both are null if one is sure not to hold.
  std::pair<mlir::Value, mlir::Value> test(mlir::ImplicitLocOpBuilder &b,
                                           const Conditions &conditions);

  /// `hostValue` in the launch: a parameter, or a constant made where `b` is.
  mlir::Value capture(mlir::ImplicitLocOpBuilder &b, mlir::Value hostValue);

  IndexFacts &getFacts() { return facts; }
  bool hasRequiredAny() const { return !required.empty(); }

private:
  void addAlignment(Conditions &conditions, tile::AccessOpInterface access,
                    int64_t elements, bool wholeRows);
  /// `text` says all that `holds` does, so that accesses can share it.
  Condition onArray(const HostArray &array, mlir::Value holds,
                    const llvm::Twine &text);
  /// That `index` is a multiple of `divisor`, or for 0 that it is not negative.
  Condition onIndex(const HostArray &array, mlir::OpFoldResult index,
                    int64_t divisor, const llvm::Twine &text);

  tile::LaunchOp launch;
  IndexFacts facts;
  llvm::DenseMap<mlir::Value, HostArray> arrays;
  /// By the address of their array, and their text.
  llvm::DenseMap<mlir::Value, llvm::StringMap<mlir::Value>> stated;
  llvm::DenseSet<mlir::Value> required;
};

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_REQUIREMENTS_H
