//===- Picture.cpp - A layout, drawn as a grid ----------------------------===//

#include "Picture.h"

#include "Text.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

using namespace llvm;

namespace gpuc::explain {

std::string nameRange(int64_t first, int64_t count) {
  if (count == 1)
    return std::to_string(first);
  return formatv("{0}-{1}", first, first + count - 1);
}

static size_t getHeaderWidth(const Picture &picture) {
  size_t width = picture.corner.size();
  for (const std::string &name : picture.rowNames)
    width = std::max(width, name.size());
  return width + 2;
}

static size_t getCellWidth(const Picture &picture) {
  size_t width = 0;
  for (const std::string &name : picture.columnNames)
    width = std::max(width, name.size());
  for (const Picture::Cell &cell : picture.cells)
    width = std::max(width, cell.label.size());
  return width + 2;
}

/// Splits the columns into bands that fit `width` characters. A band has a
/// power of two of them, so that patterns line up.
static SmallVector<std::pair<size_t, size_t>> getBands(const Picture &picture,
                                                       size_t width) {
  size_t columns = picture.columnNames.size();
  size_t room = (width - getHeaderWidth(picture)) / getCellWidth(picture);
  size_t step =
      columns <= room ? columns : bit_floor(std::max<size_t>(room, 1));
  SmallVector<std::pair<size_t, size_t>> bands;
  for (size_t first = 0; first < columns; first += step)
    bands.emplace_back(first, std::min(first + step, columns));
  return bands;
}

void Picture::print(raw_ostream &os) const {
  os << "\n  " << legend << "\n\n";
  for (auto [first, last] : getBands(*this, pageWidth)) {
    Table table("rl");
    std::vector<std::string> header = {corner};
    append_range(header, ArrayRef(columnNames).slice(first, last - first));
    table.add(std::move(header));
    for (auto [row, name] : enumerate(rowNames)) {
      std::vector<std::string> line = {name};
      for (size_t column : seq(first, last))
        line.push_back(cells[row * columnNames.size() + column].label);
      table.add(std::move(line));
    }
    table.print(os, 2);
    os << '\n';
  }
  for (const std::string &note : notes)
    os << "  " << note << '\n';
}

void Picture::draw(Svg &svg) const {
  svg.addLine(legend);
  double left = Svg::margin + getHeaderWidth(*this) * Svg::characterWidth;
  double width = (getCellWidth(*this) - 1) * Svg::characterWidth;
  for (auto [first, last] : getBands(*this, 2 * pageWidth)) {
    svg.reserve(Svg::lineHeight / 2);
    double y = svg.reserve(Svg::lineHeight);
    svg.drawText(Svg::margin, y, corner);
    for (size_t column : seq(first, last))
      svg.drawText(left + (column - first) * width, y, columnNames[column]);
    for (auto [row, name] : enumerate(rowNames)) {
      y = svg.reserve(Svg::lineHeight);
      svg.drawText(Svg::margin, y, name);
      for (size_t column : seq(first, last)) {
        const Cell &cell = cells[row * columnNames.size() + column];
        svg.drawBox(
            {left + (column - first) * width, y, width, Svg::lineHeight},
            cell.colour, cell.label, cell.hint);
      }
    }
  }
  svg.reserve(Svg::lineHeight / 2);
  for (const std::string &note : notes)
    svg.addLine(note);
}

} // namespace gpuc::explain
