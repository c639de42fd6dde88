//===- Svg.h - A drawing that grows downwards -------------------*- C++ -*-===//

#ifndef GPUC_LIB_EXPLAIN_SVG_H
#define GPUC_LIB_EXPLAIN_SVG_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/raw_ostream.h"

#include <string>

namespace gpuc::explain {

/// Any string may be passed as a label or a hint: it stays text.
class Svg {
public:
  /// Of the one font, in pixels.
  static constexpr double characterWidth = 7.3, lineHeight = 18;
  static constexpr double margin = 16;

  struct Box {
    double x, y, width, height;
  };

  /// Adds a line of text below all else.
  void addHeading(llvm::StringRef text);
  void addLine(llvm::StringRef text);
  /// Makes room below all else, and returns where it starts.
  double reserve(double height);

  /// Text in the line whose top is at `y`.
  void drawText(double x, double y, llvm::StringRef text);
  void drawRule(double x1, double y1, double x2, double y2);
  /// Boxes of neighbouring `colour`s contrast, and a negative one is grey. The
  /// label is cut to fit, and the hint shows under the pointer.
  void drawBox(Box box, int64_t colour, llvm::StringRef label,
               llvm::StringRef hint);

  void print(llvm::raw_ostream &os) const;

private:
  void drawText(double x, double y, llvm::StringRef text,
                llvm::StringRef attributes);

  /// Rules lie behind all else.
  std::string rules, body;
  double right = 0, bottom = margin;
};

} // namespace gpuc::explain

#endif // GPUC_LIB_EXPLAIN_SVG_H
