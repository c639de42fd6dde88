//===- Timeline.cpp - A few iterations of each loop, drawn ----------------===//
//
// A node shows twice: in its role's lane while it issues, and in a unit's lane
// while that works on it. The colour tells the iteration, so overlap between
// iterations shows as colours that mix.
//
//===----------------------------------------------------------------------===//

#include "Report.h"
#include "Svg.h"
#include "Text.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

#include <map>

using namespace llvm;

namespace gpuc::explain {

static constexpr double plotWidth = 1200, barHeight = 20, laneGap = 6;

namespace {

struct Bar {
  const Node *node;
  int64_t iteration, copy, cycles;
};

/// Bars by their start.
using Lane = std::multimap<int64_t, Bar>;
using Lanes = MapVector<std::string, Lane, std::map<std::string, unsigned>>;

class Timeline {
public:
  explicit Timeline(const Loop &loop);
  void draw(Svg &svg) const;

private:
  void add(const Node &node, int64_t iteration, int64_t copy);
  void drawLane(Svg &svg, StringRef name, const Lane &lane) const;
  double getX(int64_t cycle) const { return left + plotWidth * cycle / end; }

  const Loop &loop;
  int64_t iterations, end;
  double left = 0;
  Lanes roles, units;
};

} // namespace

Timeline::Timeline(const Loop &loop) : loop(loop), end(loop.interval) {
  // Enough for the pipeline to fill, and to stay full for two intervals.
  iterations =
      std::clamp<int64_t>(loop.nodes.back().start / loop.interval + 3, 4, 6);
  for (const Node &node : loop.nodes)
    for (int64_t iteration : seq(iterations))
      for (int64_t copy : seq(node.copies))
        add(node, iteration, copy);
  for (const auto &lane : concat<std::pair<std::string, Lane>>(roles, units))
    left = std::max(left, Svg::characterWidth * (widthOf(lane.first) + 2));
  left += Svg::margin;
}

void Timeline::add(const Node &node, int64_t iteration, int64_t copy) {
  int64_t start = loop.getStart(node, copy) + iteration * loop.interval;
  auto place = [&](Lane &lane, int64_t offset, int64_t cycles) {
    lane.emplace(start + offset, Bar{&node, iteration, copy, cycles});
    end = std::max(end, start + offset + cycles);
  };
  std::string role = "role " + node.role;
  if (node.copies > 1)
    role += formatv(", warpgroup {0}", copy);
  place(roles[role], 0, node.issue);
  for (const Use &use : node.uses)
    place(units["unit " + use.unit], use.offset, use.cycles);
}

/// Bars that overlap in time go in further rows.
void Timeline::drawLane(Svg &svg, StringRef name, const Lane &lane) const {
  double top = svg.reserve(laneGap / 2) + laneGap / 2;
  svg.drawRule(Svg::margin, top - laneGap / 2, getX(end), top - laneGap / 2);
  svg.drawText(Svg::margin, top, name);
  SmallVector<int64_t> rowEnds;
  for (const auto &[start, bar] : lane) {
    size_t row = find_if(rowEnds, [&](int64_t free) { return free <= start; }) -
                 rowEnds.begin();
    rowEnds.resize(std::max(rowEnds.size(), row + 1));
    rowEnds[row] = start + bar.cycles;
    std::string label = bar.node->name;
    if (bar.node->copies > 1)
      label += formatv(" #{0}", bar.copy);
    svg.drawBox(
        {getX(start), top + row * barHeight,
         std::max(getX(start + bar.cycles) - getX(start), 2.0), barHeight},
        bar.iteration, label,
        formatv("{0}, {1}: iteration {2}, cycles {3} to {4}", label,
                bar.node->place.name, bar.iteration, start, start + bar.cycles)
            .str());
  }
  svg.reserve(rowEnds.size() * barHeight + laneGap / 2);
}

void Timeline::draw(Svg &svg) const {
  double y = svg.reserve(2 * barHeight) + barHeight / 2;
  constexpr double keyWidth = 14 * Svg::characterWidth;
  for (int64_t iteration : seq(iterations)) {
    std::string label = formatv("iteration {0}", iteration);
    svg.drawBox({left + iteration * keyWidth, y, keyWidth - laneGap, barHeight},
                iteration, label, label);
  }

  double top = svg.reserve(Svg::lineHeight);
  svg.drawText(Svg::margin, top, "cycle");
  for (const Lanes *lanes : {&roles, &units})
    for (const auto &[name, lane] : *lanes)
      drawLane(svg, name, lane);
  double bottom = svg.reserve(0);
  constexpr int64_t maxTicks = 12;
  int64_t step = loop.interval * divideCeil(end, maxTicks * loop.interval);
  for (int64_t cycle = 0; cycle <= end; cycle += step) {
    svg.drawRule(getX(cycle), top, getX(cycle), bottom);
    svg.drawText(getX(cycle) + 3, top, grouped(cycle));
  }
}

static std::string describeFigures(const Loop &loop) {
  std::string text =
      "Modelled: an interval of " + counted(loop.interval, "cycle");
  if (!loop.schedule.empty())
    text += " (" + loop.schedule + ")";
  if (loop.lowerBound)
    text += ", lower bound " + grouped(*loop.lowerBound);
  if (!loop.limit.empty())
    text += ", limited by " + loop.limit;
  if (loop.tensorCycles)
    text += ", tensor cores " + percent(*loop.tensorCycles, loop.interval) +
            " busy";
  return text + ".";
}

void drawTimelines(ArrayRef<Kernel> kernels, raw_ostream &os) {
  Svg svg;
  if (kernels.empty())
    svg.addLine("No kernel is launched.");
  for (const Kernel &kernel : kernels) {
    if (kernel.loops.empty() || !kernel.sameLoopsAs.empty()) {
      svg.addHeading(kernel.name);
      svg.addLine(kernel.loops.empty()
                      ? "No loop is pipelined."
                      : "Its loops are as in " + kernel.sameLoopsAs + ".");
      continue;
    }
    for (const Loop &loop : kernel.loops) {
      svg.addHeading(kernel.name + ", loop at " + loop.place.quote());
      svg.addLine(loop.isPipelined() ? describeFigures(loop)
                                     : "Not pipelined: " + loop.reason + ".");
      if (loop.isPipelined() && !loop.nodes.empty())
        Timeline(loop).draw(svg);
    }
  }
  svg.print(os);
}

} // namespace gpuc::explain
