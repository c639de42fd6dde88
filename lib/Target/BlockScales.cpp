//===- BlockScales.cpp - Where the tensor cores find scales ---------------===//

#include "gpuc/Target/BlockScales.h"

#include "llvm/Support/MathExtras.h"

using namespace gpuc;

/// A group has a copy in each quarter of the lanes.
static constexpr int64_t quarterLanes = scaleGroupRows / scaleGroupColumns;
static constexpr int64_t groupBytes = scaleGroupRows * scalesPerCell;

Layout gpuc::scaleLayout(int64_t rows, int64_t count) {
  int64_t down = llvm::divideCeil(rows, scaleGroupRows),
          across = llvm::divideCeil(count, scalesPerCell);
  return {{{Input::dim(0),
            {{quarterLanes, scaleGroupColumns * scalesPerCell},
             {scaleGroupColumns, scalesPerCell},
             {down, across * groupBytes}}},
           {Input::dim(1), {{scalesPerCell, 1}, {across, groupBytes}}}},
          {down * across * groupBytes}};
}

int64_t gpuc::countScaleColumns(const Layout &scales) {
  return scales.shape().front() / groupBytes * scaleGroupColumns;
}

/// The rows of one instruction must be neighbours, so k is outermost.
int64_t gpuc::getScaleColumn(const Layout &scales, int64_t row, int64_t index) {
  return (index / scalesPerCell * scales.size(Input::dim(0)) + row) /
         quarterLanes;
}
