//===- Svg.cpp - A drawing that grows downwards ---------------------------===//

#include "Svg.h"

#include "Text.h"

#include "llvm/ADT/StringExtras.h"

#include <array>

using namespace llvm;

namespace gpuc::explain {

/// Light enough for black text.
static constexpr auto palette =
    std::to_array<StringLiteral>({"#9ecae9", "#ffbf79", "#a7dba0", "#ff9d98",
                                  "#d4b9e8", "#f2dc7d", "#93d5cf", "#f7bfd9"});

static std::string escape(StringRef text) {
  std::string result;
  raw_string_ostream os(result);
  printHTMLEscaped(printable(text), os);
  return result;
}

double Svg::reserve(double height) {
  return std::exchange(bottom, bottom + height);
}

void Svg::addHeading(StringRef text) {
  if (!body.empty())
    reserve(lineHeight);
  drawText(margin, reserve(lineHeight), text, R"( font-weight="bold")");
}

void Svg::addLine(StringRef text) {
  drawText(margin, reserve(lineHeight), text);
}

void Svg::drawText(double x, double y, StringRef text) {
  drawText(x, y, text, "");
}

void Svg::drawText(double x, double y, StringRef text, StringRef attributes) {
  right = std::max(right, x + characterWidth * widthOf(printable(text)));
  body += formatv("<text x=\"{0:f1}\" y=\"{1:f1}\"{2}>{3}</text>\n", x, y + 13,
                  attributes, escape(text));
}

void Svg::drawRule(double x1, double y1, double x2, double y2) {
  right = std::max(right, x2);
  rules +=
      formatv("<path d=\"M{0:f1} {1:f1}L{2:f1} {3:f1}\" stroke=\"#ccc\"/>\n",
              x1, y1, x2, y2);
}

void Svg::drawBox(Box box, int64_t colour, StringRef label, StringRef hint) {
  right = std::max(right, box.x + box.width);
  body += formatv("<g><title>{0}</title><rect x=\"{1:f1}\" y=\"{2:f1}\" "
                  "width=\"{3:f1}\" height=\"{4:f1}\" fill=\"{5}\" "
                  "stroke=\"#555\" stroke-width=\"0.5\"/>",
                  escape(hint), box.x, box.y, box.width, box.height,
                  colour < 0 ? StringLiteral("#eee")
                             : palette[colour % palette.size()]);
  constexpr double padding = 3;
  auto room =
      static_cast<size_t>(std::max(box.width - padding, 0.0) / characterWidth);
  std::string text = printable(label);
  // An ellipsis with hardly anything before it says nothing.
  if (!text.empty() && room >= std::min<size_t>(widthOf(text), 6))
    drawText(box.x + padding, box.y + (box.height - lineHeight) / 2,
             shorten(text, room));
  body += "</g>\n";
}

void Svg::print(raw_ostream &os) const {
  os << formatv("<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0:f0}\" "
                "height=\"{1:f0}\" viewBox=\"0 0 {0:f0} {1:f0}\" "
                "font-family=\"monospace\" font-size=\"12\">\n",
                right + margin, bottom + margin)
     << "<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n"
     << rules << body << "</svg>\n";
}

} // namespace gpuc::explain
