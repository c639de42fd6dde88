//===- TensorMemory.cpp - Layouts for tensor memory -----------------------===//

#include "gpuc/Target/TensorMemory.h"

#include "gpuc/Target/Registers.h"

#include "llvm/Support/MathExtras.h"

using namespace gpuc;

static constexpr int64_t halfWarp = threadsPerWarp / 2;

Layout gpuc::tensorMemoryLayout(int64_t rows, int64_t columns) {
  if (rows == shortRows)
    return {{{Input::dim(0),
              {{halfWarp, 1, 0}, {warpsPerGroup, threadsPerWarp, 0}}},
             {Input::dim(1), {{columns, 1, 1}}}},
            {tensorLanes, columns}};
  int64_t blocks = rows / tensorLanes;
  return {{{Input::dim(0), {{tensorLanes, 1, 0}, {blocks, columns, 1}}},
           {Input::dim(1), {{columns, 1, 1}}}},
          {tensorLanes, blocks * columns}};
}

Layout gpuc::tensorAccumulatorLayout(int64_t rows, int64_t columns) {
  if (!isFolded(rows, columns))
    return tensorMemoryLayout(rows, columns);
  Layout half = tensorMemoryLayout(rows, columns / 2);
  return {{{Input::dim(0), Modes(half.modes(Input::dim(0)))},
           {Input::dim(1), {{columns / 2, 1, 1}, {2, halfWarp, 0}}}},
          half.shape()};
}

int64_t gpuc::tensorBytes(const Layout &layout, unsigned elementBits) {
  return llvm::divideCeilSigned(layout.shape()[1] * elementBits, 32) *
         tensorColumnBytes;
}

std::optional<Layout> gpuc::rowLayout(int64_t rows, int64_t columns,
                                      unsigned groupsM, unsigned groupsN) {
  int64_t block = rows == shortRows ? shortRows : tensorLanes;
  if (groupsM == 0 || groupsN == 0 || rows % (block * groupsM) != 0 ||
      columns % (int64_t{16} * groupsN) != 0)
    return std::nullopt;
  int64_t ownRows = rows / groupsM, ownColumns = columns / groupsN;
  int64_t run = ownColumns % 32 == 0 ? 32 : 16;
  int64_t sharers = tensorLanes / block, warpRows = threadsPerWarp / sharers;
  return llvm::expectedToOptional(Layout::create(
      {{Input::Register,
        {{run / sharers, 1, 1},
         {ownColumns / run, run * groupsN, 1},
         {ownRows / block, block, 0}}},
       {Input::Lane, {{warpRows, 1, 0}, {sharers, run / sharers, 1}}},
       {Input::Warp,
        {{warpsPerGroup, warpRows, 0},
         {groupsM, ownRows, 0},
         {groupsN, run, 1}}}},
      {rows, columns}));
}
