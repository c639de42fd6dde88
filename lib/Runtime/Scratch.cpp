//===- Scratch.cpp - The scratch memory of a call -------------------------===//

#include "gpuc/Runtime/Scratch.h"

#include "gpuc/Runtime/Failure.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

namespace gpuc::runtime {

/// More than any address space holds, and far from overflow.
static constexpr uint64_t kMaxWorkspaceBytes = uint64_t{1} << 56;

static llvm::Expected<uint64_t> getBytes(const ScratchBuffer &buffer,
                                         const HostResults &values) {
  uint64_t bytes = getByteSize(buffer.element);
  for (ValueId id : buffer.extents) {
    if (!values[id])
      return fail("an extent of scratch memory divides by zero");
    if (auto extent = static_cast<int64_t>(*values[id]); extent < 0)
      return fail("scratch memory cannot have the extent {0}", extent);
    bytes = llvm::SaturatingMultiply(bytes, *values[id]);
  }
  return bytes;
}

llvm::Expected<WorkspacePlan> planWorkspace(const Function &function,
                                            const HostResults &values) {
  for (const Check &check : function.checks)
    if (values[check.condition] == 0)
      return failAt(function, check.location, check.message);

  WorkspacePlan plan;
  plan.buffers.resize(function.scratch.size());
  for (bool zeroed : {true, false}) {
    for (auto [buffer, place] : llvm::zip(function.scratch, plan.buffers)) {
      if (buffer.zeroed != zeroed)
        continue;
      llvm::Expected<uint64_t> bytes = getBytes(buffer, values);
      if (!bytes)
        return failAt(function, buffer.location,
                      llvm::toString(bytes.takeError()));
      if (*bytes > kMaxWorkspaceBytes - plan.bytes)
        return failAt(function, buffer.location,
                      "the scratch memory does not fit in the address space");
      place = {plan.bytes, *bytes};
      plan.bytes += llvm::alignTo(*bytes, kScratchAlignment);
    }
    if (zeroed)
      plan.zeroedBytes = plan.bytes;
  }
  return plan;
}

} // namespace gpuc::runtime
