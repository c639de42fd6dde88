//===- ManifestTest.cpp - Writing and reading manifests -------------------===//

#include "Helpers.h"

#include "gpuc/Runtime/Module.h"

#include <random>

using namespace gpuc::runtime;
using namespace gpuc::runtime::test;
using testing::HasSubstr;

namespace {

/// It uses every field.
Manifest makeManifest() {
  Function function{
      .name = "f",
      .arguments = {{"a", MemRefSpec{ScalarType::BF16,
                                     {kDynamic, 64},
                                     {{kDynamic, 1}},
                                     true,
                                     false,
                                     16,
                                     true}},
                    {"b", MemRefSpec{.shape = {7}, .written = true}},
                    {"n", ScalarType::Index}},
      .values = {{.constant = INT64_MIN},
                 {.op = HostOp::Scalar, .argument = 2},
                 {.op = HostOp::Address},
                 {.op = HostOp::Stride, .dimension = 1},
                 {.op = HostOp::ExtU, .operands = {1}, .bits = 5},
                 {.op = HostOp::Select, .operands = {4, 3, 2}}},
      .checks = {{1, "n is \"zero\"", "f.mlir:3:4"}},
      .launches = {
          {{{.kernel = "k",
             .requirements = {{5, "why"}},
             .grid = {1, 3, 3},
             .block = {384, 1, 1},
             .cluster = {2, 1, 1},
             .sharedBytes = 1024,
             .parameters = {
                 ValueParameter{1, 4},
                 TensorMapParameter{
                     ScalarType::BF16, 2, {1, 3}, {4}, {64, 128}, 128}}}}}}};
  return {.producer = "test",
          .target = "sm_90a",
          .cubinSha256 = hashCubin("abc"),
          .ptx = "{[\n",
          .source = "// \xC3\xA9",
          .sourceName = "f.mlir",
          .report = llvm::json::Object{{"z", 1}, {"a", {1, 2}}},
          .functions = {function}};
}

std::string errorAfterReplacing(llvm::StringRef from, llvm::StringRef to) {
  std::string json = toJSON(makeManifest());
  size_t place = json.find(from);
  EXPECT_NE(place, std::string::npos) << from.str();
  return messageOf(parseManifest(json.replace(place, from.size(), to)));
}

TEST(Manifest, RoundTrips) {
  std::string json = toJSON(makeManifest());
  Manifest parsed = llvm::cantFail(parseManifest(json));
  EXPECT_EQ(toJSON(parsed), json);
  const Function &function = parsed.functions.at(0);
  EXPECT_EQ(function.values.at(0).constant, INT64_MIN);
  EXPECT_EQ(describe(std::get<MemRefSpec>(function.arguments.at(0).type)),
            "memref<?x64xbf16, strided<[?, 1]>>");
  EXPECT_EQ(parsed.report, makeManifest().report);
}

TEST(Manifest, WritesTextThatIsNotUtf8) {
  Manifest manifest = makeManifest();
  manifest.source = "caf\xE9";
  EXPECT_EQ(llvm::cantFail(parseManifest(toJSON(manifest))).source,
            "caf\xEF\xBF\xBD");
}

TEST(Manifest, ReadsWhatWindowsSaves) {
  std::string json = toJSON(makeManifest());
  EXPECT_EQ(toJSON(llvm::cantFail(parseManifest("\xEF\xBB\xBF" + json))), json);

  Manifest ascii = makeManifest();
  ascii.source.clear();
  std::string utf16 = "\xFF\xFE";
  for (char c : toJSON(ascii))
    utf16 += {c, '\0'};
  EXPECT_EQ(toJSON(llvm::cantFail(parseManifest(utf16))), toJSON(ascii));
}

TEST(Manifest, NamesEachMistake) {
  struct Case {
    const char *from, *to, *message;
  };
  for (auto [from, to, message] : std::initializer_list<Case>{
           {R"("format": 1)", R"("format": 2)", "use a newer gpuc"},
           {R"("format": 1,)", "", "not a gpuc manifest: format is missing"},
           {"sm_90a", "gfx942", "'gfx942' is not a target"},
           {"bf16", "f17", "functions[0].arguments[0].type must be a known"},
           {"[null,64]", "[null,-4]", "argument 0: an extent is negative"},
           {"[null,1]", "[1]", "one stride per dimension"},
           {R"("alignment":16)", R"("alignment":0)", "power of two"},
           {R"("written":false,)", "", "arguments[0].written is missing"},
           {"select", "pow", "values[5].op must be a known operation"},
           {"[4,3,2]", "[5,3,2]", "value 5: value 5 is not defined before"},
           {"[4,3,2]", "[4,3]", "'select' takes 3 operands"},
           {R"("argument":2)", R"("argument":3)", "there is no argument 3"},
           {R"("argument":2)", R"("argument":1)", "'scalar' does not apply"},
           {R"("dimension":1)", R"("dimension":2)", "has no dimension 2"},
           {R"("bits":5)", R"("bits":0)", "bits must be from 1 to 64"},
           {R"("condition":5)", R"("condition":6)", "requirement 0: value 6"},
           {"[1,3,3]", "[1,3]", "grid must be a list of three"},
           {"[384,1,1]", "[384,4,1]", "from 1 to 1024 threads"},
           {"[2,1,1]", "[0,1,1]", "from 1 to 16 blocks"},
           {"1024", "4294967296", "shared_bytes must be an unsigned 32-bit"},
           {R"("bytes":4)", R"("bytes":16)", "1, 2, 4 or 8 bytes"},
           {"[64,128]", "[128,128]", "no wider than the swizzle"},
           {"[64,128]", R"([64,128],"rounds":true)",
            "only a tensor map of f32"},
           {"[64,128]", "[64]", "has 2 box extents and 1 strides"}})
    EXPECT_THAT(errorAfterReplacing(from, to), HasSubstr(message));
}

TEST(Manifest, RefusesEveryTruncation) {
  std::string json = llvm::StringRef(toJSON(makeManifest())).rtrim().str();
  for (size_t size = 0; size < json.size(); ++size)
    ASSERT_THAT(messageOf(parseManifest(json.substr(0, size))),
                HasSubstr("damaged"));
}

TEST(Manifest, RefusesDeepNesting) {
  EXPECT_THAT(messageOf(parseManifest(std::string(1 << 20, '['))),
              HasSubstr("nested too deeply"));
}

TEST(Manifest, WhatSurvivesDamageIsWellFormed) {
  std::mt19937 random(1);
  std::string original = toJSON(makeManifest());
  unsigned refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::string json = original;
    json[random() % json.size()] = static_cast<char>(random());
    llvm::Expected<Manifest> parsed = parseManifest(json);
    if (parsed)
      EXPECT_EQ(messageOf(parseManifest(toJSON(*parsed))), "");
    else
      refused += !messageOf(std::move(parsed)).empty();
  }
  EXPECT_GT(refused, 1500U);
}

TEST(Module, ChecksTheCubin) {
  Manifest manifest = makeManifest();
  EXPECT_EQ(manifest.cubinSha256,
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_EQ(messageOf(Module::create(toJSON(manifest), "abc")), "");
  for (const char *cubin : {"abd", "ab", ""})
    EXPECT_THAT(messageOf(Module::create(toJSON(manifest), cubin)),
                HasSubstr("does not match"));
  manifest.cubinSha256.reset();
  EXPECT_EQ(messageOf(Module::create(toJSON(manifest), "")), "");
  EXPECT_THAT(messageOf(Module::create(toJSON(manifest), "abc")),
              HasSubstr("no cubin"));
}

} // namespace
