//===- Text.h - Words, numbers and tables -----------------------*- C++ -*-===//

#ifndef GPUC_LIB_EXPLAIN_TEXT_H
#define GPUC_LIB_EXPLAIN_TEXT_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/raw_ostream.h"

#include <string>
#include <vector>

namespace gpuc::explain {

/// The columns that text stays within, where it can.
inline constexpr size_t pageWidth = 100;

/// `text` with `\xNN` for each byte that is not part of a character which both
/// a terminal and XML take as text.
std::string printable(llvm::StringRef text);

/// The columns that printable text takes.
size_t widthOf(llvm::StringRef text);

/// Cuts printable text down to `width` columns, ending in "..." if it must.
std::string shorten(llvm::StringRef text, size_t width);

/// "1,024".
std::string grouped(int64_t number);

/// "1 warp", "8 warps", "no warps".
std::string counted(int64_t number, llvm::StringRef noun);

/// "87%", which is "100%" only if it is exact.
std::string percent(int64_t part, int64_t whole);

/// Rows whose cells line up.
class Table {
public:
  /// `alignments` has an 'l' or an 'r' for each of the first columns; the last
  /// of them holds for the others.
  explicit Table(llvm::StringRef alignments) : alignments(alignments) {}

  void add(std::vector<std::string> row) { rows.push_back(std::move(row)); }
  void print(llvm::raw_ostream &os, unsigned indent) const;

private:
  llvm::StringRef alignments;
  std::vector<std::vector<std::string>> rows;
};

} // namespace gpuc::explain

#endif // GPUC_LIB_EXPLAIN_TEXT_H
