//===- Portability.c - Run on an older C library --------------------------===//

#include <stdint.h>
#include <sys/random.h>

/// LLVM names temporary files with this. Nothing else that we link needs glibc
/// 2.36, which Ubuntu 22.04 lacks.
__attribute__((visibility("hidden"))) uint32_t arc4random(void) {
  // If this fails, LLVM finds the name taken and asks again.
  static _Atomic uint32_t count;
  uint32_t value = 0;
  return getrandom(&value, sizeof(value), 0) < 0 ? ++count : value;
}
