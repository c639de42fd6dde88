//===- TensorMemory.cpp - Layouts for tensor memory -----------------------===//

#include "gpuc/Target/TensorMemory.h"

#include "gpuc/Target/Registers.h"

#include "llvm/Support/MathExtras.h"

using namespace gpuc;

Layout gpuc::tensorMemoryLayout(int64_t rows, int64_t columns) {
  int64_t blocks = rows / tensorLanes;
  return {{{Input::dim(0), {{tensorLanes, 1, 0}, {blocks, columns, 1}}},
           {Input::dim(1), {{columns, 1, 1}}}},
          {tensorLanes, blocks * columns}};
}

int64_t gpuc::tensorBytes(const Layout &layout, unsigned elementBits) {
  return llvm::divideCeilSigned(layout.shape()[1] * elementBits, 32) *
         tensorColumnBytes;
}

std::optional<Layout> gpuc::rowLayout(int64_t rows, int64_t columns,
                                      unsigned groupsM, unsigned groupsN) {
  if (groupsM == 0 || groupsN == 0 || rows % (tensorLanes * groupsM) != 0 ||
      columns % (int64_t{16} * groupsN) != 0)
    return std::nullopt;
  int64_t ownRows = rows / groupsM, ownColumns = columns / groupsN;
  int64_t run = ownColumns % 32 == 0 ? 32 : 16;
  return llvm::expectedToOptional(
      Layout::create({{Input::Register,
                       {{run, 1, 1},
                        {ownColumns / run, run * groupsN, 1},
                        {ownRows / tensorLanes, tensorLanes, 0}}},
                      {Input::Lane, {{threadsPerWarp, 1, 0}}},
                      {Input::Warp,
                       {{warpsPerGroup, threadsPerWarp, 0},
                        {groupsM, ownRows, 0},
                        {groupsN, run, 1}}}},
                     {rows, columns}));
}
