//===- Cells.cpp - The cells of a layout in tensor memory -----------------===//

#include "Picture.h"
#include "Text.h"

#include "llvm/ADT/Sequence.h"

using namespace llvm;

namespace gpuc::explain {

/// The most cells that are drawn along an axis.
static constexpr int64_t maxCells = 8;

/// How each digit of a dimension moves through the lanes or along them.
static void addNotes(const Layout &tensor, unsigned dim, int64_t perCell,
                     std::vector<std::string> &notes) {
  int64_t weight = 1;
  for (Mode mode : tensor.modes(Input::dim(dim))) {
    int64_t step = weight, count = mode.extent, distance = mode.stride;
    weight *= mode.extent;
    StringRef unit = "lane";
    if (mode.axis == 1) {
      if (distance == 1 && count % perCell == 0) {
        step *= perCell;
        count /= perCell;
        distance = perCell;
      }
      bool isWhole = distance % perCell == 0;
      unit = isWhole ? "column" : "place in the lane";
      distance /= isWhole ? perCell : 1;
    }
    notes.push_back(formatv(
        "Along dim{0} it moves on every {1}, {2} times: {3} + {4} each time.",
        dim, step, count, unit, distance));
  }
}

Picture drawCells(const Layout &tensor, unsigned elementBits) {
  int64_t perCell = 32 / elementBits;
  ArrayRef<Mode> across = tensor.modes(Input::dim(1));
  bool isDense = !across.empty() && across.front().stride == 1 &&
                 across.front().axis == 1 &&
                 across.front().extent % perCell == 0;
  int64_t run = isDense ? perCell : 1;
  int64_t rows = std::min(tensor.size(Input::dim(0)), maxCells);
  int64_t columns = std::min(tensor.size(Input::dim(1)) / run, maxCells);

  Picture picture{.legend = "l = lane, c = column of 32-bit cells",
                  .corner = "dim0\\1"};
  for (int64_t column : seq(columns))
    picture.columnNames.push_back(nameRange(column * run, run));
  for (int64_t row : seq(rows)) {
    picture.rowNames.push_back(nameRange(row, 1));
    for (int64_t column : seq(columns)) {
      Coordinates place =
          *tensor.apply({{Input::dim(0), row}, {Input::dim(1), column * run}});
      int64_t cell = place[1] / perCell;
      picture.cells.push_back(
          {formatv("l{0}:c{1}", place[0], cell), place[0],
           formatv("lane {0}, column {1}", place[0], cell)});
    }
  }
  for (unsigned dim : {0, 1})
    addNotes(tensor, dim, perCell, picture.notes);
  picture.notes.push_back(
      formatv("It spans {0}.",
              counted(divideCeilSigned(tensor.shape()[1], perCell), "column")));
  return picture;
}

} // namespace gpuc::explain
