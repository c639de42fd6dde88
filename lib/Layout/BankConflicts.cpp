//===- BankConflicts.cpp - The cost of a warp's shared access -------------===//

#include "gpuc/Layout/Algebra.h"
#include "llvm/ADT/STLExtras.h"

#include <array>

using namespace llvm;

namespace gpuc {

unsigned countBankConflicts(ArrayRef<int64_t> addresses, unsigned bytes) {
  constexpr unsigned banks = 32;
  constexpr unsigned bankBytes = 4;
  unsigned wordsPerLane = std::max(1U, bytes / bankBytes);
  unsigned conflicts = 0;
  while (!addresses.empty()) {
    ArrayRef<int64_t> together = addresses.take_front(banks / wordsPerLane);
    addresses = addresses.drop_front(together.size());
    // Lanes that ask for the same word share a pass.
    std::array<std::array<int64_t, banks>, banks> words;
    std::array<unsigned, banks> passes{};
    for (int64_t address : together)
      for (unsigned i = 0; i < wordsPerLane; ++i) {
        int64_t word = address / bankBytes + i, bank = word % banks;
        if (!is_contained(ArrayRef(words[bank]).take_front(passes[bank]), word))
          words[bank][passes[bank]++] = word;
      }
    conflicts += *max_element(passes) - 1;
  }
  return conflicts;
}

} // namespace gpuc
