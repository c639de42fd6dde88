//===- Tcgen05.cpp - Blackwell's MMA and tensor-memory moves --------------===//

#include "gpuc/Target/Tcgen05.h"

#include "Descriptors.h"
#include "gpuc/Layout/Algebra.h"
#include "gpuc/Target/Registers.h"
#include "gpuc/Target/TensorMemory.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/bit.h"

#include <map>

using namespace llvm;

namespace gpuc {

static constexpr unsigned laneAxis = 0, placeAxis = 1;
static constexpr int64_t cellBits = 32;
static constexpr int64_t unitN = 16;
/// Tells a descriptor from Hopper's.
static constexpr uint64_t descriptorVersion = uint64_t{1} << 46;
/// An instruction's registers are consecutive, so longer ones are hard to
/// place.
static constexpr int64_t maxAccessCells = 32;

/// Where an element of a matrix is in tensor memory.
static int64_t locate(const Layout &tensor, int64_t row, int64_t column,
                      unsigned axis) {
  return evaluate(tensor.modes(Input::dim(0)), row, axis) +
         evaluate(tensor.modes(Input::dim(1)), column, axis);
}

//===----------------------------------------------------------------------===//
// MMAs
//===----------------------------------------------------------------------===//

/// The rows of one instruction.
static int64_t getBlockRows(const Layout &tensor) {
  return tensor.size(Input::dim(0)) == shortRows ? shortRows : tensorLanes;
}

/// Whether each warp's lanes start with a quarter of each block's rows, and
/// those are dense from the start of a cell, or are folded.
static bool hasRowsInLanes(const Layout &tensor, unsigned elementBits) {
  Coordinates sizes = tensor.inputSizes();
  int64_t block = getBlockRows(tensor), quarter = block / warpsPerGroup;
  auto isInPlace = [&](int64_t row) {
    int64_t lane = row % block / quarter * threadsPerWarp + row % quarter;
    int64_t start = locate(tensor, row - row % block, 0, placeAxis);
    return locate(tensor, row, 0, laneAxis) == lane &&
           locate(tensor, row, 0, placeAxis) == start &&
           start * elementBits % cellBits == 0;
  };
  return sizes[0] % block == 0 && all_of(seq(sizes[0]), isInPlace) &&
         (tensor.modes(Input::dim(1)) ==
              ArrayRef(Mode{sizes[1], 1, placeAxis}) ||
          (elementBits == cellBits &&
           tensor == tensorAccumulatorLayout(sizes[0], sizes[1])));
}

/// All of dimension `dim`, in windows of `extent`.
static Windows cutInto(const Layout &layout, unsigned dim, int64_t extent) {
  Windows windows{layout.modes(Input::dim(dim)), extent};
  for (int64_t start = 0; start < layout.size(Input::dim(dim)); start += extent)
    windows.local.push_back(start);
  return windows;
}

static std::optional<Tcgen05Plan::Operand> describe(const Layout &shared,
                                                    const Windows &mn,
                                                    const Windows &k,
                                                    unsigned elementBits) {
  std::optional<SharedOperand> match = matchOperand(shared, mn, k, elementBits);
  // That would take a swizzle of 32-byte atoms.
  if (!match || (match->mnMajor && elementBits == 32))
    return std::nullopt;
  return Tcgen05Plan::Operand{match->mnMajor,
                              match->descriptor | descriptorVersion};
}

static std::optional<Tcgen05Plan>
planWithWidth(int64_t width, const Layout &acc, const Layout &a,
              const Layout &b, unsigned elementBits, unsigned ctas) {
  Tcgen05Plan plan{.m = getBlockRows(acc),
                   .n = width,
                   .k = instructionKBits / elementBits,
                   .ctas = ctas,
                   .aInTensorMemory = a.isTensorMemory()};
  Windows m = cutInto(a, 0, plan.m), aK = cutInto(a, 1, plan.k);
  Windows n = cutInto(b, 1, plan.n / ctas), bK = cutInto(b, 0, plan.k);
  std::optional<Tcgen05Plan::Operand> left =
      plan.aInTensorMemory ? Tcgen05Plan::Operand()
                           : describe(a, m, aK, elementBits);
  std::optional<Tcgen05Plan::Operand> right = describe(b, n, bK, elementBits);
  if (!left || !right)
    return std::nullopt;
  plan.a = *left;
  plan.b = *right;

  auto getOffset = [&](const Layout &operand, int64_t row, int64_t column) {
    return operand.isShared()
               ? locate(operand, row, column, 0) * elementBits / 8
               : locate(operand, row, column, placeAxis) * elementBits /
                     cellBits;
  };
  for (int64_t row : m.local)
    for (int64_t column : n.local)
      for (int64_t step : bK.local)
        plan.instructions.push_back(
            {row, column, step,
             locate(acc, row, column, laneAxis) * tensorLaneStride +
                 locate(acc, row, column, placeAxis),
             getOffset(a, row, step), getOffset(b, step, column)});
  return plan;
}

std::optional<Tcgen05Plan> planTcgen05(const Layout &acc, const Layout &a,
                                       const Layout &b, unsigned elementBits,
                                       unsigned ctas) {
  if (!isOperandWidth(elementBits) || !acc.isTensorMemory() || !b.isShared() ||
      !(a.isShared() || a.isTensorMemory()))
    return std::nullopt;
  int64_t rows = acc.size(Input::dim(0)), columns = acc.size(Input::dim(1)),
          k = b.size(Input::dim(0));
  if (acc.inputSizes() != Coordinates{rows, columns} ||
      a.inputSizes() != Coordinates{rows, k} ||
      b.inputSizes() != Coordinates{k, columns / ctas} ||
      (rows == shortRows && ctas > 1) ||
      k * elementBits % instructionKBits != 0 ||
      !hasRowsInLanes(acc, cellBits) ||
      (a.isTensorMemory() && !hasRowsInLanes(a, elementBits)))
    return std::nullopt;
  // An instruction stays in its lanes.
  int64_t run = acc.modes(Input::dim(1)).front().extent;
  if (run < columns && a.isTensorMemory())
    return std::nullopt;

  // The halves of a pair are those of each instruction, so one must span all.
  for (int64_t n = maxInstructionN; n > 0; n -= unitN)
    if (ctas == 1 ? run % n == 0 : columns == n)
      if (std::optional<Tcgen05Plan> plan =
              planWithWidth(n, acc, a, b, elementBits, ctas))
        return plan;
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// Loads and stores
//===----------------------------------------------------------------------===//

/// The lane and the place of a slot; none if it is beyond the padding.
static std::optional<Coordinates> locateSlot(const Layout &registers,
                                             const Layout &tensor, int64_t reg,
                                             int64_t lane, int64_t warp) {
  auto getIndex = [&](unsigned axis) {
    return std::pair(Input::dim(axis),
                     evaluate(registers.modes(Input::Register), reg, axis) +
                         evaluate(registers.modes(Input::Lane), lane, axis) +
                         evaluate(registers.modes(Input::Warp), warp, axis));
  };
  return tensor.apply({getIndex(0), getIndex(1)});
}

/// Cuts the registers at each place of `lane` into instructions. Fails unless
/// they fill whole cells.
static bool addInstructions(TensorAccess &access, int64_t lane,
                            const std::map<int64_t, unsigned> &places,
                            int64_t perCell) {
  for (auto next = places.begin(); next != places.end();) {
    int64_t start = next->first, length = 0;
    while (length < maxAccessCells * perCell && places.contains(start + length))
      ++length;
    if (start % perCell != 0 || length < perCell)
      return false;
    TensorAccess::Instruction &instruction = access.instructions.emplace_back();
    instruction.lane = lane;
    instruction.column = start / perCell;
    while (instruction.registers.size() < bit_floor<uint64_t>(length))
      instruction.registers.push_back(next++->second);
  }
  return true;
}

std::optional<TensorAccess> planTensorAccess(const Layout &registers,
                                             const Layout &tensor,
                                             unsigned elementBits) {
  int64_t warps = registers.size(Input::Warp);
  if (!isOperandWidth(elementBits) || !tensor.isTensorMemory() ||
      tensor.inputs().size() != 2 || registers.shape().size() != 2 ||
      warps % warpsPerGroup != 0 || registers.isReplicated(Input::Register) ||
      !hasRowsInLanes(tensor, elementBits))
    return std::nullopt;
  int64_t perCell = cellBits / elementBits;
  int64_t warpRows = getBlockRows(tensor) / warpsPerGroup;
  int64_t halfPlaces =
      evaluate(registers.modes(Input::Lane), threadsPerWarp - 1, 1);
  if (registers.modes(Input::Lane) !=
          ArrayRef(coalesce({{warpRows, 1, 0},
                             {threadsPerWarp / warpRows, halfPlaces, 1}})) ||
      registers.isReplicated(Input::Lane) || halfPlaces % perCell != 0)
    return std::nullopt;

  // The registers of the first thread, by lane and by place.
  std::map<int64_t, std::map<int64_t, unsigned>> lanes;
  SmallVector<Coordinates> columns;
  for (int64_t warp : seq(warps)) {
    std::optional<Coordinates> origin =
        locateSlot(registers, tensor, 0, 0, warp);
    if (!origin || (*origin)[placeAxis] % perCell != 0)
      return std::nullopt;
    columns.push_back({(*origin)[placeAxis] / perCell});
    for (int64_t reg : seq(registers.size(Input::Register))) {
      std::optional<Coordinates> expected =
          locateSlot(registers, tensor, reg, 0, 0);
      if (expected) {
        lanes[(*expected)[laneAxis]][(*expected)[placeAxis]] = reg;
        expected = {(*expected)[laneAxis] +
                        warp % warpsPerGroup * threadsPerWarp,
                    (*expected)[placeAxis] + (*origin)[placeAxis]};
      }
      if (locateSlot(registers, tensor, reg, 0, warp) != expected ||
          locateSlot(registers, tensor, reg, threadsPerWarp - 1, warp)
                  .has_value() != expected.has_value())
        return std::nullopt;
    }
  }

  std::optional<Modes> warpColumns = inferModes(columns);
  TensorAccess access;
  if (!warpColumns)
    return std::nullopt;
  for (const auto &[lane, places] : lanes)
    if (!addInstructions(access, lane, places, perCell))
      return std::nullopt;
  access.warpColumns = *warpColumns;
  if (warpRows < threadsPerWarp)
    access.halfOffset = halfPlaces / perCell;
  return access;
}

} // namespace gpuc
