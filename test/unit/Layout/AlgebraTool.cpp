//===- AlgebraTool.cpp - The layout algebra, for tests in other languages -===//
//
// Reads one JSON array [operation, modes, modes, size] from each line, where a
// mode is [extent, stride]. Prints the modes of the result, or null.
//
//===----------------------------------------------------------------------===//

#include "gpuc/Layout/Algebra.h"
#include "llvm/Support/JSON.h"

#include <iostream>

using namespace llvm;
using namespace gpuc;

static Modes readModes(const json::Value &value) {
  std::vector<std::vector<int64_t>> pairs;
  json::Path::Root root;
  Modes modes;
  if (fromJSON(value, pairs, root))
    for (const std::vector<int64_t> &pair : pairs)
      modes.push_back({pair.at(0), pair.at(1)});
  return modes;
}

static std::optional<Modes> join(std::optional<Tiling> tiling) {
  if (!tiling)
    return std::nullopt;
  tiling->tile.append(tiling->rest);
  return tiling->tile;
}

static std::optional<Modes> run(const json::Array &request) {
  StringRef operation = request[0].getAsString().value_or("");
  Modes a = readModes(request[1]), b = readModes(request[2]);
  if (operation == "coalesce")
    return coalesce(a);
  if (operation == "compose")
    return compose(a, b);
  if (operation == "complement")
    return complement(a, request[3].getAsInteger().value_or(1));
  if (operation == "right_inverse")
    return rightInverse(a);
  if (operation == "left_inverse")
    return leftInverse(a);
  if (operation == "logical_divide")
    return join(logicalDivide(a, b));
  if (operation == "logical_product")
    return join(logicalProduct(a, b));
  return std::nullopt;
}

int main() {
  ExitOnError check;
  for (std::string line; std::getline(std::cin, line);) {
    json::Value request = check(json::parse(line));
    json::Value answer = nullptr;
    if (std::optional<Modes> modes = run(*request.getAsArray())) {
      json::Array pairs;
      for (const Mode &mode : *modes)
        pairs.push_back(json::Array{mode.extent, mode.stride});
      answer = std::move(pairs);
    }
    outs() << answer << '\n';
  }
}
