//===- ArgumentsTest.cpp - Checks of a call's arguments -------------------===//

#include "Helpers.h"

#include "gpuc/Runtime/Overlap.h"

#include <cmath>
#include <random>
#include <set>

using namespace gpuc::runtime;
using namespace gpuc::runtime::test;
using testing::ElementsAre;
using testing::HasSubstr;

namespace {

/// f(in: memref<?x8xf32>, out: memref<?x?xf32, strided<[?, 1]>>), with
/// arguments that fit until a test spoils them.
class Arguments : public testing::Test {
protected:
  struct View {
    uintptr_t address;
    std::vector<int64_t> shape;
    std::vector<int64_t> strides;
    ScalarType element = ScalarType::F32;
    std::optional<int> device = 0;
    bool readOnly = false;

    Array get() const {
      return {fakeAddress(address), element, shape, strides, device, readOnly};
    }
  };

  llvm::Expected<BoundCall> bind(Memory memory = Memory::Device) {
    function = {.name = "f", .arguments = {{"in", inSpec}, {"out", outSpec}}};
    return bindArguments(function, {in.get(), out.get()}, memory);
  }
  std::string refusal() { return messageOf(bind()); }

  MemRefSpec inSpec{.shape = {kDynamic, 8}, .read = true};
  MemRefSpec outSpec{.shape = {kDynamic, kDynamic},
                     .strides = {{kDynamic, 1}},
                     .written = true,
                     .alignment = 16};
  View in{0x1000, {4, 8}, {}};
  View out{0x2000, {4, 6}, {12, 1}};
  Function function;
};

TEST_F(Arguments, Binds) {
  BoundCall call = llvm::cantFail(bind());
  EXPECT_EQ(call.device, 0);
  EXPECT_THAT(call.arguments[0].strides, ElementsAre(8, 1));
  EXPECT_EQ(call.arguments[1].end - call.arguments[1].begin, 42U * 4);
  EXPECT_EQ(messageOf(bindArguments(function, {in.get()}, Memory::Device)),
            "f(in, out) takes 2 arguments, but got 1");
  EXPECT_EQ(messageOf(bindArguments(function, {in.get(), 1.0}, Memory::Device)),
            "f: argument 'out' is a number, but must be a "
            "memref<?x?xf32, strided<[?, 1]>>");
}

TEST_F(Arguments, RefusesByName) {
  auto expect = [&](View &view, const View &spoiled, const char *message) {
    View good = std::exchange(view, spoiled);
    EXPECT_THAT(refusal(), HasSubstr(message));
    view = good;
  };
  constexpr auto kF32 = ScalarType::F32;
  expect(in, {0x1000, {4, 8}, {}, ScalarType::I32},
         "'in' has element type i32");
  expect(in, {0x1000, {32}}, "'in' has rank 1");
  expect(in, {0x1000, {4, 9}}, "'in' has shape [4, 9]");
  expect(in, {0x1000, {-1, 8}}, "'in' has shape [-1, 8]");
  expect(in, {0x1000, {1LL << 56, 8}}, "must be less than 2^56");
  expect(in, {0x1000, {4, 8}, {1, 4}}, "must be a contiguous memref<?x8xf32>");
  expect(in, {0x1002, {4, 8}}, "'in' must be aligned to 4 bytes");
  expect(in, {0, {4, 8}}, "'in' is a null pointer");
  expect(in, {0x1000, {3LL << 54, 8}}, "'in' does not fit in the address");
  expect(in, {0x1000, {4, 8}, {}, kF32, {}}, "'in' is in host memory");
  expect(out, {0x2000, {4, 8}, {}, kF32, 1}, "'out' is on device 1");
  expect(out, {0x2000, {4, 8}, {}, kF32, 0, true}, "'out' is read-only");
  expect(out, {0x2000, {4, 8}, {16, 2}}, "'out' has shape [4, 8] and strides");
  expect(out, {0x2008, {4, 8}}, "16 bytes, but its address is 0x2008");
  expect(out, {0x2000, {4, 6}}, "stride of its dimension 0 is 24 bytes");
  expect(out, {0x2000, {4, 8}, {0, 1}}, "make its elements overlap");
  expect(out, {0x2000, {4, 8}, {4, 1}}, "make its elements overlap");
  expect(out, {0x1070, {4, 8}}, "'out' is written, but overlaps argument 'in'");
  EXPECT_THAT(messageOf(bind(Memory::Host)), HasSubstr("'in' is on a CUDA"));
}

TEST_F(Arguments, IgnoresStridesThatCannotMatter) {
  in = {0x1000, {1, 8}, {99, 1}};
  out = {0x2000, {1, 1}, {3, 77}};
  BoundCall call = llvm::cantFail(bind());
  EXPECT_THAT(call.arguments[0].strides, ElementsAre(8, 1));
  EXPECT_THAT(call.arguments[1].strides, ElementsAre(3, 1));

  in = {0, {0, 8}, {0, 0}};
  out = {1, {5, 0}, {0, 0}};
  EXPECT_EQ(refusal(), "");
}

TEST_F(Arguments, AllowsHarmlessOverlap) {
  inSpec.strides = outSpec.strides;
  in = {0x1000, {1000, 8}, {16, 1}};
  out = {0x1020, {1000, 8}, {16, 1}};
  EXPECT_EQ(refusal(), "") << "the two halves of a matrix";

  out = in;
  inSpec.mayAlias = true;
  EXPECT_THAT(refusal(), HasSubstr("mark both"));
  outSpec.mayAlias = true;
  EXPECT_EQ(refusal(), "");
  outSpec = inSpec;
  inSpec.mayAlias = false;
  EXPECT_EQ(refusal(), "") << "both are only read";
}

TEST(Scalars, AreEncodedOrRefused) {
  auto bits = [](Argument number, ScalarType type) {
    return llvm::expectedToOptional(encodeScalar(number, type));
  };
  using enum ScalarType;
  EXPECT_EQ(bits(int64_t{-128}, I8), 0x80U);
  EXPECT_EQ(bits(int64_t{255}, I8), 0xffU);
  EXPECT_EQ(bits(UINT64_MAX, I64), UINT64_MAX);
  EXPECT_EQ(bits(int64_t{1}, I1), 1U);
  EXPECT_EQ(bits(int64_t{3}, F32), 0x40400000U);
  EXPECT_EQ(bits(1.00390625, BF16), 0x3f80U) << "ties go to even";
  EXPECT_EQ(bits(-HUGE_VAL, F16), 0xfc00U);
  EXPECT_EQ(bits(448.0, F8E4M3FN), 0x7eU);
  EXPECT_EQ(bits(std::nan(""), F8E4M3FN), 0x7fU);
  EXPECT_EQ(bits(4.0, F8E8M0FNU), 129U);
  for (auto [number, type] :
       std::initializer_list<std::pair<Argument, ScalarType>>{
           {int64_t{-129}, I8},
           {int64_t{256}, I8},
           {int64_t{2}, I1},
           {UINT64_MAX, I32},
           {UINT64_MAX, Index},
           {1.0, I32},
           {1e5, F16},
           {500.0, F8E4M3FN},
           {HUGE_VAL, F8E4M3FN},
           {0.0, F8E8M0FNU},
           {-1.0, F8E8M0FNU},
           {Array{}, F32}})
    EXPECT_EQ(bits(number, type), std::nullopt) << getName(type).str();
}

TEST(Overlap, AgreesWithEnumeration) {
  std::mt19937 random(2);
  struct Sample {
    std::array<int64_t, 2> shape;
    BoundArgument array;
    std::set<uint64_t> bytes;
  };
  auto draw = [&](Sample &sample) {
    BoundArgument &array = sample.array;
    array.elementBytes = 1U << random() % 3;
    array.bits = 4096 + random() % 24 * array.elementBytes;
    for (int64_t &extent : sample.shape) {
      extent = 1 + static_cast<int64_t>(random() % 4);
      array.strides.push_back(static_cast<int64_t>(random() % 17) - 6);
    }
    array.shape = sample.shape;
    for (int64_t i = 0; i < sample.shape[0]; ++i)
      for (int64_t j = 0; j < sample.shape[1]; ++j)
        for (unsigned byte = 0; byte < array.elementBytes; ++byte)
          sample.bytes.insert(array.bits + byte +
                              (i * array.strides[0] + j * array.strides[1]) *
                                  array.elementBytes);
    array.begin = *sample.bytes.begin();
    array.end = *sample.bytes.rbegin() + 1;
  };
  for (int trial = 0; trial < 5000; ++trial) {
    Sample a, b;
    draw(a);
    draw(b);
    ASSERT_EQ(
        provablyOverlap(a.array, b.array),
        llvm::any_of(a.bytes, [&](uint64_t x) { return b.bytes.count(x); }));
    ASSERT_EQ(provablyOverlapsItself(a.shape, a.array.strides),
              std::cmp_less(a.bytes.size(),
                            a.shape[0] * a.shape[1] * a.array.elementBytes));
  }
}

} // namespace
