//===- BitFields.h - Where the bits of an integer come from -----*- C++ -*-===//
//
// Unpacking is written one element at a time, as shifts, masks and casts. The
// hardware does it for two at once, straight from the words that were loaded.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_COMPILER_BITFIELDS_H
#define GPUC_LIB_COMPILER_BITFIELDS_H

#include "llvm/IR/IRBuilder.h"

#include <array>
#include <cstdint>

namespace gpuc {

/// A bit of a scalar or a vector, or without a `source` a zero.
struct Bit {
  llvm::Value *source = nullptr;
  unsigned index = 0;
  bool operator==(const Bit &) const = default;
};

/// Two integers, in as few bits as hold both.
class FieldPair {
public:
  FieldPair(llvm::Value *low, llvm::Value *high, bool readAsSigned,
            const llvm::DataLayout &layout);

  unsigned getWidth() const { return bits[0].size(); }
  /// Whether the highest bit counts negative.
  bool isSigned() const { return hasSign; }

  /// A word that has `count` bits of each field in one of its halves.
  /// They start at bit `place`, and the rest of the word is arbitrary.
  struct Run {
    llvm::Value *word;
    unsigned place, count;
    /// The halves whose bits are not zeros.
    uint32_t halves;
  };
  /// The longest run that starts at bit `first` of the fields.
  Run gather(llvm::IRBuilderBase &b, unsigned first) const;

private:
  std::array<llvm::SmallVector<Bit, 16>, 2> bits;
  bool hasSign = false;
};

} // namespace gpuc

#endif // GPUC_LIB_COMPILER_BITFIELDS_H
