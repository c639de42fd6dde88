//===- ShadowPage.cpp - How a page of shadow memory is stored -------------===//
//
// A packed page is a list of the distinct accesses, and codes. For each cell
// the codes give a count, and then two bytes for its write and for each other
// access: a place in the list, and a lane. Neighbouring cells mostly differ in
// their lane alone, so the list is short.
//
//===----------------------------------------------------------------------===//

#include "Shadow.h"

#include "llvm/ADT/STLExtras.h"

namespace gpuc::emulator {

/// In place of a lane: the listed access has its own lanes.
static constexpr uint8_t kListedLanes = kWarpSize;

void Shadow::Page::refine(unsigned shift) {
  if (cells.empty()) {
    cells.resize(kPageSize >> shift);
  } else {
    std::vector<Cell> finer;
    finer.reserve(kPageSize >> shift);
    for (const Cell &cell : cells)
      finer.insert(finer.end(), size_t{1} << (cellShift - shift), cell);
    cells = std::move(finer);
  }
  cellShift = shift;
}

void Shadow::Page::pack() {
  // A page that keeps being needed is left as it is.
  constexpr unsigned kMostPackings = 4;
  if (cells.empty() || timesPacked == kMostPackings)
    return;
  ++timesPacked;

  llvm::SmallVector<Access, 32> list;
  llvm::SmallVector<uint8_t, 2048> bytes;
  auto add = [&](Access access) {
    uint8_t lane = kListedLanes;
    if (std::has_single_bit(access.lanes))
      lane = firstLane(std::exchange(access.lanes, 0));
    auto found = std::find(list.rbegin(), list.rend(), access);
    size_t index = found == list.rend() ? list.size() : list.rend() - found - 1;
    if (index == list.size())
      list.push_back(access);
    bytes.append({static_cast<uint8_t>(index), lane});
  };
  for (const Cell &cell : cells) {
    bytes.push_back(cell.others.size());
    add(cell.write);
    llvm::for_each(cell.others, add);
    if (cell.others.size() > UINT8_MAX || list.size() > UINT8_MAX)
      return;
  }
  listed.assign(list.begin(), list.end());
  codes.assign(bytes.begin(), bytes.end());
  cells = std::vector<Cell>();
}

void Shadow::Page::unpack() {
  const uint8_t *next = codes.data();
  auto take = [&] {
    Access access = listed[*next++];
    if (uint8_t lane = *next++; lane != kListedLanes)
      access.lanes = laneBit(lane);
    return access;
  };
  cells.resize(kPageSize >> cellShift);
  for (Cell &cell : cells) {
    cell.others.resize(*next++);
    cell.write = take();
    std::ranges::generate(cell.others, take);
  }
  listed = std::vector<Access>();
  codes = std::vector<uint8_t>();
}

Shadow::Page &Shadow::getPage(uint64_t address, unsigned cellShift) {
  uint64_t index = (address >> kPageShift) - (base >> kPageShift);
  if (index >= pages.size())
    pages.resize(index + 1);
  Page &page = pages[index];
  if (!page.cells.empty() && page.cellShift <= cellShift)
    return page;

  // Sweeps are far enough apart to cost a constant for each new cell.
  constexpr size_t kCellsBetweenSweeps = 1 << 18;
  if (newCells > kCellsBetweenSweeps + pages.size()) {
    for (Page &other : pages)
      other.pack();
    newCells = 0;
  }
  if (!page.codes.empty())
    page.unpack();
  if (page.cells.empty() || cellShift < page.cellShift)
    page.refine(cellShift);
  newCells += page.cells.size();
  return page;
}

} // namespace gpuc::emulator
