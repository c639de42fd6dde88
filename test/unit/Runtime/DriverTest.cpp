//===- DriverTest.cpp - From a bound call to driver calls -----------------===//

#include "Helpers.h"

#include "gpuc/Runtime/Driver.h"
#include "gpuc/Runtime/Failure.h"
#include "gpuc/Runtime/HostArithmetic.h"

#include "llvm/ADT/APInt.h"

#include <cstring>

#include <random>

using namespace gpuc::runtime;
using namespace gpuc::runtime::test;
using llvm::APInt;
using testing::ElementsAre;
using testing::HasSubstr;

namespace {

HostResult evaluate(HostValue last, std::initializer_list<int64_t> operands) {
  Function function;
  for (int64_t operand : operands)
    last.operands.push_back(constant(function, operand));
  append(function, last);
  return HostResults(HostProgram(function), {.function = &function},
                     Sms())[function.values.size() - 1];
}

std::optional<APInt> reference(HostOp op, const APInt &a, const APInt &b) {
  using namespace llvm::APIntOps;
  using enum HostOp;
  if (op >= DivS && op <= FloorDivS && b.isZero())
    return std::nullopt;
  auto flag = [](bool value) { return APInt(64, value); };
  switch (op) {
    // clang-format off
  case Add: return a + b;
  case Sub: return a - b;
  case Mul: return a * b;
  case DivS: return a.sdiv(b);
  case DivU: return a.udiv(b);
  case RemS: return a.srem(b);
  case RemU: return a.urem(b);
  case CeilDivS: return RoundingSDiv(a, b, APInt::Rounding::UP);
  case CeilDivU: return RoundingUDiv(a, b, APInt::Rounding::UP);
  case FloorDivS: return RoundingSDiv(a, b, APInt::Rounding::DOWN);
  case MinS: return smin(a, b);
  case MinU: return umin(a, b);
  case MaxS: return smax(a, b);
  case MaxU: return umax(a, b);
  case And: return a & b;
  case Or: return a | b;
  case Xor: return a ^ b;
  case Shl: return a.shl(b);
  case ShrS: return a.ashr(b);
  case ShrU: return a.lshr(b);
  case Eq: return flag(a == b);
  case Ne: return flag(a != b);
  case LtS: return flag(a.slt(b));
  case LeS: return flag(a.sle(b));
  case LtU: return flag(a.ult(b));
  default: return flag(a.ule(b));
    // clang-format on
  }
}

TEST(HostArithmetic, AgreesWithAPInt) {
  const std::vector<int64_t> samples = {0,  1,  -1, 2,   7,         -7,
                                        63, 64, 65, -64, INT64_MIN, INT64_MAX};
  for (auto op = HostOp::Add; op != HostOp::Select;
       op = static_cast<HostOp>(static_cast<int>(op) + 1))
    for (int64_t a : samples)
      for (int64_t b : samples) {
        std::optional<APInt> expected =
            reference(op, APInt(64, a), APInt(64, b));
        ASSERT_EQ(evaluate({.op = op}, {a, b}),
                  expected ? HostResult(expected->getZExtValue())
                           : std::nullopt)
            << static_cast<int>(op) << ' ' << a << ' ' << b;
      }
  EXPECT_EQ(evaluate({.op = HostOp::ExtS, .bits = 8}, {0x180}), uint64_t(-128));
  EXPECT_EQ(evaluate({.op = HostOp::ExtU, .bits = 1}, {-1}), 1U);
  EXPECT_EQ(evaluate({.op = HostOp::ExtU, .bits = 64}, {-1}), UINT64_MAX);
  EXPECT_EQ(evaluate({.op = HostOp::Select}, {2, 5, 6}), 5U);
  EXPECT_EQ(evaluate({.op = HostOp::Select}, {0, 5, 6}), 6U);
}

TEST(HostArithmetic, ReorderingAndSharingChangeNoResult) {
  std::mt19937 random(0);
  auto below = [&](size_t end) { return static_cast<ValueId>(random() % end); };
  for (int round = 0; round < 200; ++round) {
    Function function;
    std::vector<HostResult> expected;
    std::vector<bool> needsScratch;
    auto add = [&](HostValue value, HostResult result) {
      needsScratch.push_back(value.op == HostOp::Scratch ||
                             llvm::any_of(value.operands, [&](ValueId id) {
                               return needsScratch[id];
                             }));
      append(function, std::move(value));
      expected.push_back(result);
    };
    add({.op = HostOp::SmCount}, 1);
    while (expected.size() < 60) {
      ValueId a = below(expected.size()), b = below(expected.size()),
              c = below(expected.size());
      constexpr auto kFirst = static_cast<size_t>(HostOp::Add);
      auto op = static_cast<HostOp>(
          kFirst + below(static_cast<size_t>(HostOp::Select) - kFirst));
      if (ValueId kind = below(20); kind < 5) {
        add({.constant = kind}, kind);
      } else if (kind == 5) {
        add({.op = HostOp::Scratch}, 512);
      } else if (kind < 9) {
        add({.op = HostOp::Select, .operands = {a, b, c}},
            expected[a] ? expected[expected[a] != 0 ? b : c] : std::nullopt);
      } else {
        std::optional<APInt> result;
        if (HostResult x = expected[a], y = expected[b]; x && y)
          result = reference(op, APInt(64, *x), APInt(64, *y));
        add({.op = op, .operands = {a, b}},
            result ? HostResult(result->getZExtValue()) : std::nullopt);
      }
    }
    HostProgram program(function);
    BoundCall call{.function = &function};
    HostResults results(program, call, Sms());
    for (ValueId id = 0; id < expected.size(); ++id)
      ASSERT_EQ(results[id], needsScratch[id] ? std::nullopt : expected[id]);
    results.addScratch({512});
    for (ValueId id = 0; id < expected.size(); ++id)
      ASSERT_EQ(results[id], expected[id]) << round << ' ' << id;
  }
}

/// f(n: i32), over a driver that records.
class Launching : public testing::Test, public Driver {
protected:
  uint32_t getSmCount() const override { return 10; }

  llvm::Error encodeTensorMap(const TensorMapEncoding &given,
                              void *map) override {
    EXPECT_EQ(reinterpret_cast<uintptr_t>(map) % 128, 0U);
    encoding = given;
    std::memset(map, 'm', kTensorMapBytes);
    return given.address ? llvm::Error::success() : fail("invalid");
  }

  llvm::Expected<uint64_t> provideWorkspace(const WorkspacePlan &) override {
    return fail("no function here has scratch memory");
  }

  llvm::Error launch(const Variant &variant, std::array<uint32_t, 3> grid,
                     llvm::MutableArrayRef<void *> pointers) override {
    launches.push_back(variant.kernel + " " + std::to_string(grid[0]));
    for (auto [parameter, pointer] : llvm::zip(variant.parameters, pointers))
      parameters.emplace_back(static_cast<char *>(pointer),
                              getByteSize(parameter));
    return llvm::Error::success();
  }

  std::string run(int64_t value, uint32_t smLimit = 0) {
    launches.clear();
    EXPECT_EQ(messageOf(verify({.target = "sm_90a", .functions = {function}})),
              "");
    BoundCall call =
        llvm::cantFail(bindArguments(function, {value}, Memory::Host));
    return messageOf(
        runCall(call, HostProgram(*call.function), *this, smLimit));
  }

  Variant variant(const char *kernel, ValueId blocks,
                  std::vector<Requirement> requirements = {}) const {
    return {kernel, std::move(requirements), {blocks, one, one}};
  }
  ValueId apply(HostOp op, std::vector<ValueId> operands) {
    return append(function, {op, std::move(operands)});
  }

  Function function{.name = "f", .arguments = {{"n", ScalarType::I32}}};
  ValueId n = append(function, {.op = HostOp::Scalar});
  ValueId one = constant(function, 1);
  std::vector<std::string> launches;
  std::vector<std::string> parameters;
  TensorMapEncoding encoding;
};

TEST_F(Launching, TakesTheFirstVariantThatServes) {
  ValueId odd = apply(HostOp::And, {n, one});
  ValueId small = apply(HostOp::LtS, {n, constant(function, 5)});
  function.launches = {
      {{variant("first", one)}},
      {{variant("fast", n, {{odd, "n is even"}, {small, "n is large"}}),
        variant("general", n, {{small, "n is large"}})}}};
  EXPECT_EQ(run(3), "");
  EXPECT_THAT(launches, ElementsAre("first 1", "fast 3"));
  EXPECT_EQ(run(2), "");
  EXPECT_THAT(launches, ElementsAre("first 1", "general 2"));
  EXPECT_EQ(run(6),
            "f: no kernel can serve these arguments: n is even; n is large");
  EXPECT_THAT(launches, ElementsAre()) << "a refused call launches nothing";
}

TEST_F(Launching, ChecksTheGrid) {
  function.launches = {{{variant("k", n, {{n, "never asked"}})}}};
  EXPECT_EQ(run(0), "");
  EXPECT_THAT(launches, ElementsAre());
  EXPECT_THAT(run(-1), HasSubstr("-1 blocks along x"));
  Variant &only = function.launches[0].variants[0];
  only.grid[1] = n;
  EXPECT_THAT(run(65536), HasSubstr("65536 blocks along y"));
  only.cluster = {2, 1, 1};
  EXPECT_THAT(run(3), HasSubstr("not a multiple of the cluster's 2"));
}

TEST_F(Launching, LimitsTheSmCount) {
  function.launches = {{{variant("k", apply(HostOp::SmCount, {}))}}};
  for (auto [limit, expected] :
       {std::pair(0, "k 10"), std::pair(3, "k 3"), std::pair(99, "k 10")}) {
    EXPECT_EQ(run(0, limit), "");
    EXPECT_THAT(launches, ElementsAre(expected));
  }
}

TEST_F(Launching, DivisionByZeroFailsUnlessGuarded) {
  ValueId quotient = apply(HostOp::Add, {one, apply(HostOp::DivS, {one, n})});
  function.launches = {
      {{variant("k", apply(HostOp::Select, {n, quotient, one}))}}};
  EXPECT_EQ(run(0), "");
  function.launches[0].variants[0].parameters = {ValueParameter{quotient}};
  EXPECT_EQ(run(0), "f: host arithmetic divides by zero");
  function.checks = {{n, "n must not be zero", "f.mlir:2:3"}};
  EXPECT_EQ(run(0), "f.mlir:2:3: error: n must not be zero");
  EXPECT_EQ(run(1), "");
}

TEST_F(Launching, PacksParameters) {
  Variant packed = variant("k", one);
  packed.parameters = {
      ValueParameter{n, 1},
      TensorMapParameter{ScalarType::BF16,
                         n,
                         {constant(function, 70), constant(function, 9)},
                         {constant(function, 144)},
                         {32, 8},
                         64},
      ValueParameter{n, 2}, ValueParameter{n, 8}};
  function.launches = {{{packed}}};
  EXPECT_EQ(run(-2), "");
  EXPECT_THAT(parameters, ElementsAre("\xfe", std::string(128, 'm'), "\xfe\xff",
                                      "\xfe\xff\xff\xff\xff\xff\xff\xff"));
  EXPECT_EQ(encoding.dataType, 9U);
  EXPECT_EQ(encoding.swizzle, 2U);
  EXPECT_THAT(run(0), HasSubstr("extents [70, 9], byte strides [144] and box "
                                "[32, 8]"));
}

} // namespace
