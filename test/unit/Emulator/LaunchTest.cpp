//===- LaunchTest.cpp - What only the C++ interface offers ----------------===//

#include "gpuc/Emulator/Emulator.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"

using namespace gpuc::emulator;
using testing::HasSubstr;

namespace {

/// Runs `body` in one thread, with the address of `words` in %p. Returns the
/// report, or nothing.
class LaunchTest : public testing::Test {
protected:
  std::string run(const std::string &body, std::vector<MemoryRange> memory,
                  const Options &options = {}) {
    Module module = llvm::cantFail(Module::parse(
        ".version 8.0\n.target sm_90a\n.address_size 64\n"
        ".entry k(.param .u64 words) { .reg .b64 %p; .reg .b32 %x;\n"
        "ld.param.u64 %p, [words];" +
        body + "}"));
    auto pointer = std::bit_cast<std::array<std::byte, 8>>(words.data());
    return llvm::toString(module
                              .launch({.entry = "k",
                                       .parameters = pointer,
                                       .memory = std::move(memory)},
                                      options)
                              .takeError());
  }

  alignas(16) std::array<uint32_t, 8> words = {1, 2, 3, 4, 5, 6, 7, 8};
};

TEST_F(LaunchTest, AByteIsWritableIfAnyRangeThatHoldsItIs) {
  std::vector<MemoryRange> memory = {{&words[2], 8},
                                     {words.data(), 32, /*writable=*/false}};
  EXPECT_EQ(run("ld.u32 %x, [%p+28]; st.v2.u32 [%p+8], {%x, %x};", memory), "");
  EXPECT_THAT(words, testing::ElementsAre(1, 2, 8, 8, 5, 6, 7, 8));
  EXPECT_THAT(run("st.u32 [%p+16], 0;", memory), HasSubstr("read-only"));
  EXPECT_THAT(run("st.v4.u32 [%p], {0, 0, 0, 0};", memory),
              HasSubstr("read-only"));
}

TEST_F(LaunchTest, TheGapBetweenTwoRangesIsOutOfBounds) {
  std::vector<MemoryRange> memory = {{words.data(), 8}, {&words[3], 8}};
  EXPECT_EQ(run("ld.u32 %x, [%p+4]; ld.u32 %x, [%p+12];", memory), "");
  EXPECT_THAT(run("ld.u32 %x, [%p+8];", memory), HasSubstr("out-of-bounds"));
}

TEST_F(LaunchTest, AnUninitialisedRangeMustBeWrittenBeforeItIsUsed) {
  std::vector<MemoryRange> memory = {
      {words.data(), 8}, {&words[4], 16, true, /*initialized=*/false}};
  std::string copyOut = "ld.u32 %x, [%p+16]; st.u32 [%p], %x;";
  EXPECT_EQ(run("st.u32 [%p+16], 9;" + copyOut, memory), "");
  EXPECT_EQ(words[0], 9U);
  EXPECT_EQ(words[5], ~0U);
  EXPECT_THAT(run(copyOut, memory), HasSubstr("uninitialised"));
}

TEST_F(LaunchTest, TheCallbackInterrupts) {
  EXPECT_THAT(
      run("again: bra again;", {}, {.interrupted = [] { return true; }}),
      HasSubstr("interrupted"));
}

} // namespace
