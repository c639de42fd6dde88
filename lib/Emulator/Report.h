//===- Report.h - The wording of reports ------------------------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_REPORT_H
#define GPUC_LIB_EMULATOR_REPORT_H

#include "Memory.h"

namespace gpuc::emulator {

struct Device;
struct Location;
struct Program;

std::string toHex(uint64_t value);
/// "1 byte", "2 bytes"
std::string countOf(uint64_t count, llvm::StringRef noun);
/// "shared memory"
std::string describe(Space space);
/// "(1, 0, 0)"
std::string describe(const Dim3 &coordinates);
/// "lanes 0-3, 8"
std::string describeLanes(LaneMask lanes);
/// "shared memory of CTA (0, 0, 0) at 0x400"
std::string describe(Place place);

/// "gemm.py:31:8", or empty without a `.loc`.
std::string describeSourceLine(const Program &program,
                               const Location &location);
/// "gemm.ptx:120 (gemm.py:31:8): st.shared.b32 [%r1], %r2;"
std::string describeInstruction(const Device &device, uint32_t pc);
/// Each of these is a paragraph that starts with a line break, names a warp,
/// and quotes an instruction.
std::string describe(const Site &site, const llvm::Twine &activity = "");
std::string describe(const Device &device, const Access &access);

/// Fails with `message`, followed by the accesses.
void reportAccesses(Device &device, ErrorKind kind, const llvm::Twine &message,
                    llvm::ArrayRef<Access> accesses);
void reportRace(const Accessor &accessor, Region &region,
                const Conflict &conflict);
/// Reports that the site touches a register of its warp's wgmma number `mma`.
[[gnu::cold]] void reportInFlight(const Site &site, uint32_t mma,
                                  const char *what);
/// Reports that the first garbage from `from` on reached the caller's memory.
void reportGarbageCopy(const Accessor &writer, Place from);

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_REPORT_H
