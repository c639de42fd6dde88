//===- HostArithmetic.cpp - Evaluate host values --------------------------===//

#include "gpuc/Runtime/HostArithmetic.h"

#include "HostOps.h"

#include "gpuc/Runtime/Failure.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/MathExtras.h"

#include <map>

namespace gpuc::runtime {
namespace {

bool isDivision(HostOp op) {
  return op >= HostOp::DivS && op <= HostOp::FloorDivS;
}

uint64_t divide(HostOp op, uint64_t a, uint64_t b) {
  auto signedA = static_cast<int64_t>(a);
  auto signedB = static_cast<int64_t>(b);
  // The processor traps on INT64_MIN / -1.
  bool negates = signedB == -1;
  switch (op) {
  case HostOp::DivU:
    return a / b;
  case HostOp::RemU:
    return a % b;
  case HostOp::CeilDivU:
    return llvm::divideCeil(a, b);
  case HostOp::DivS:
    return negates ? -a : signedA / signedB;
  case HostOp::RemS:
    return negates ? 0 : signedA % signedB;
  case HostOp::CeilDivS:
    return negates ? -a : llvm::divideCeilSigned(signedA, signedB);
  case HostOp::FloorDivS:
    return negates ? -a : llvm::divideFloorSigned(signedA, signedB);
  default:
    llvm_unreachable("not a division");
  }
}

/// What a value has besides its op and operands.
std::array<uint32_t, 3> getImmediates(const HostValue &value) {
  if (value.op == HostOp::Scratch)
    return {value.buffer};
  if (getOperandCount(value.op) == 0)
    return {value.argument, value.dimension};
  return {0, value.bits};
}

/// A distinct value.
struct Node {
  HostOp op;
  std::array<uint32_t, 3> operands;
  uint64_t constant;
  bool needsScratch;
  /// The operands that have no place in the order yet.
  unsigned waiting = 0;
  llvm::SmallVector<uint32_t, 2> users;
};

/// Appends the node of each of `values` to `indices`.
std::vector<Node> findNodes(llvm::ArrayRef<HostValue> values,
                            std::vector<uint32_t> &indices) {
  std::vector<Node> nodes;
  std::map<std::tuple<HostOp, std::array<uint32_t, 3>, uint64_t>, uint32_t>
      known;
  for (const HostValue &value : values) {
    Node node{value.op, getImmediates(value),
              static_cast<uint64_t>(value.constant),
              value.op == HostOp::Scratch, getOperandCount(value.op)};
    for (auto [operand, id] : llvm::zip(node.operands, value.operands)) {
      operand = indices[id];
      node.needsScratch |= nodes[operand].needsScratch;
    }
    auto [entry, isNew] = known.try_emplace(
        {node.op, node.operands, node.constant}, nodes.size());
    indices.push_back(entry->second);
    if (!isNew)
      continue;
    for (unsigned i = 0; i < node.waiting; ++i)
      nodes[node.operands[i]].users.push_back(entry->second);
    nodes.push_back(std::move(node));
  }
  return nodes;
}

/// An order of evaluation that seldom changes the op. Constants come first, and
/// what needs scratch memory last.
std::vector<uint32_t> orderNodes(llvm::MutableArrayRef<Node> nodes) {
  std::map<std::pair<bool, HostOp>, std::vector<uint32_t>> ready;
  for (auto [index, node] : llvm::enumerate(nodes))
    if (node.waiting == 0)
      ready[{node.needsScratch, node.op}].push_back(index);
  std::vector<uint32_t> order;
  while (!ready.empty()) {
    auto group = llvm::max_element(ready, [](const auto &a, const auto &b) {
      auto rank = [](const auto &entry) {
        return std::tuple(!entry.first.first,
                          entry.first.second == HostOp::Constant,
                          entry.second.size());
      };
      return rank(a) < rank(b);
    });
    // NOLINTNEXTLINE(modernize-loop-convert): the group grows meanwhile.
    for (size_t next = 0; next < group->second.size(); ++next) {
      order.push_back(group->second[next]);
      for (uint32_t user : nodes[order.back()].users)
        if (--nodes[user].waiting == 0)
          ready[{nodes[user].needsScratch, nodes[user].op}].push_back(user);
    }
    ready.erase(group);
  }
  return order;
}

} // namespace

HostProgram::HostProgram(const Function &function) {
  std::vector<Node> nodes = findNodes(function.values, slots);
  std::vector<Slot> places(nodes.size());
  for (auto [place, index] : llvm::enumerate(orderNodes(nodes))) {
    places[index] = place;
    Node &node = nodes[index];
    if (node.op == HostOp::Constant) {
      constants.push_back(node.constant);
      continue;
    }
    for (unsigned i = 0; i < getOperandCount(node.op); ++i)
      node.operands[i] = places[node.operands[i]];
    steps.push_back(node.operands);
    if (batches.empty() || batches.back().op != node.op)
      batches.push_back({node.op, 0});
    ++batches.back().size;
    if (!node.needsScratch)
      firstScratchBatch = batches.size();
  }
  for (Slot &slot : slots)
    slot = places[slot];
}

HostResults::HostResults(const HostProgram &program, const BoundCall &call,
                         Sms sms)
    : program(program), call(call), sms(sms),
      bits(program.constants.begin(), program.constants.end()) {
  run(llvm::ArrayRef(program.batches).take_front(program.firstScratchBatch),
      {});
}

void HostResults::addScratch(llvm::ArrayRef<uint64_t> addresses) {
  run(llvm::ArrayRef(program.batches).drop_front(program.firstScratchBatch),
      addresses);
}

void HostResults::run(llvm::ArrayRef<HostProgram::Batch> batches,
                      llvm::ArrayRef<uint64_t> scratch) {
  using enum HostOp;
  using Step = const HostProgram::Step &;
  size_t done = bits.size();
  bits.resize_for_overwrite(program.constants.size() + program.steps.size());
  uint64_t *slots = bits.data(), *next = slots + done;
  const HostProgram::Step *step =
      program.steps.data() + (done - program.constants.size());
  const BoundArgument *arguments = call.arguments.data();
  bool dividesByZero = !undefined.empty();

  for (const HostProgram::Batch &batch : batches) {
    auto each = [&](auto evaluate) {
      for (uint64_t *end = next + batch.size; next != end;)
        *next++ = evaluate(*step++);
    };
    auto binary = [&](auto evaluate) {
      each([&](Step s) { return evaluate(slots[s[0]], slots[s[1]]); });
    };
    // clang-format off
    switch (batch.op) {
    case Scalar:
    case Address: each([&](Step s) { return arguments[s[0]].bits; }); break;
    case Extent: each([&](Step s) { return arguments[s[0]].shape[s[1]]; }); break;
    case Stride: each([&](Step s) { return arguments[s[0]].strides[s[1]]; }); break;
    case SmCount: each([&](Step) { return sms.count; }); break;
    case SmLimit: each([&](Step) { return sms.areLimited ? sms.count : INT32_MAX; }); break;
    case Scratch: each([&](Step s) { return scratch[s[0]]; }); break;
    case ExtS: each([&](Step s) { return llvm::SignExtend64(slots[s[0]], s[1]); }); break;
    case ExtU: each([&](Step s) { return slots[s[0]] & llvm::maxUIntN(s[1]); }); break;
    case Select: each([&](Step s) { return slots[slots[s[0]] != 0 ? s[1] : s[2]]; }); break;
    case Add: binary([](uint64_t a, uint64_t b) { return a + b; }); break;
    case Sub: binary([](uint64_t a, uint64_t b) { return a - b; }); break;
    case Mul: binary([](uint64_t a, uint64_t b) { return a * b; }); break;
    case MinS: binary([](int64_t a, int64_t b) { return std::min(a, b); }); break;
    case MinU: binary([](uint64_t a, uint64_t b) { return std::min(a, b); }); break;
    case MaxS: binary([](int64_t a, int64_t b) { return std::max(a, b); }); break;
    case MaxU: binary([](uint64_t a, uint64_t b) { return std::max(a, b); }); break;
    case And: binary([](uint64_t a, uint64_t b) { return a & b; }); break;
    case Or: binary([](uint64_t a, uint64_t b) { return a | b; }); break;
    case Xor: binary([](uint64_t a, uint64_t b) { return a ^ b; }); break;
    case Shl: binary([](uint64_t a, uint64_t b) { return b < 64 ? a << b : 0; }); break;
    case ShrS: binary([](int64_t a, int64_t b) { return a >> std::min<uint64_t>(b, 63); }); break;
    case ShrU: binary([](uint64_t a, uint64_t b) { return b < 64 ? a >> b : 0; }); break;
    case Eq: binary([](uint64_t a, uint64_t b) { return a == b; }); break;
    case Ne: binary([](uint64_t a, uint64_t b) { return a != b; }); break;
    case LtS: binary([](int64_t a, int64_t b) { return a < b; }); break;
    case LeS: binary([](int64_t a, int64_t b) { return a <= b; }); break;
    case LtU: binary([](uint64_t a, uint64_t b) { return a < b; }); break;
    case LeU: binary([](uint64_t a, uint64_t b) { return a <= b; }); break;
    // clang-format on
    default:
      binary([&](uint64_t a, uint64_t b) {
        dividesByZero |= b == 0;
        return b == 0 ? 0 : divide(batch.op, a, b);
      });
    }
  }
  bits.truncate(next - slots);
  if (dividesByZero)
    findUndefined();
}

void HostResults::findUndefined() {
  undefined.assign(program.constants.size(), false);
  const HostProgram::Step *step = program.steps.data();
  for (auto [op, size] : program.batches) {
    unsigned count = getOperandCount(op);
    for (uint32_t i = 0; i < size && undefined.size() < bits.size(); ++i) {
      auto [first, second, third] = *step++;
      if (op == HostOp::Select && bits[first] == 0)
        second = third;
      undefined.push_back((count > 0 && undefined[first]) ||
                          (count > 1 && undefined[second]) ||
                          (isDivision(op) && bits[second] == 0));
    }
  }
}

llvm::Error failAt(const Function &function, llvm::StringRef location,
                   llvm::StringRef message) {
  return fail("{0}: error: {1}", location.empty() ? function.name : location,
              message);
}

} // namespace gpuc::runtime
