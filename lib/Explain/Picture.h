//===- Picture.h - A layout, drawn as a grid --------------------*- C++ -*-===//

#ifndef GPUC_LIB_EXPLAIN_PICTURE_H
#define GPUC_LIB_EXPLAIN_PICTURE_H

#include "Svg.h"
#include "gpuc/Layout/Layout.h"

#include <vector>

namespace gpuc::explain {

/// One block of a tile. The notes say how it repeats.
struct Picture {
  struct Cell {
    std::string label;
    /// As for `Svg::drawBox`.
    int64_t colour = -1;
    std::string hint;
  };

  /// What the cells mean.
  std::string legend;
  /// Names the dimensions that run down and across.
  std::string corner;
  std::vector<std::string> rowNames, columnNames;
  /// Row by row.
  std::vector<Cell> cells;
  std::vector<std::string> notes;

  void print(llvm::raw_ostream &os) const;
  void draw(Svg &svg) const;
};

/// "3", or "8-15" for the `count` numbers from 8.
std::string nameRange(int64_t first, int64_t count);

/// The warp, lane and register that hold each element.
Picture drawRegisters(const Layout &layout);

/// The banks of each chunk.
Picture drawBanks(const Layout &shared, unsigned elementBits);

/// The lane and the column of each cell of a matrix in tensor memory.
Picture drawCells(const Layout &tensor, unsigned elementBits);

/// What one warp spends on moving its part of a tile.
struct AccessCost {
  /// Such as "16-byte vectors".
  std::string way;
  int64_t instructions = 0;
  /// The passes that bank conflicts add to them all.
  int64_t conflicts = 0;
};

/// The cost of the first warp's move between two layouts of one tile.
AccessCost measureAccess(const Layout &registers, const Layout &shared,
                         unsigned elementBits);

} // namespace gpuc::explain

#endif // GPUC_LIB_EXPLAIN_PICTURE_H
