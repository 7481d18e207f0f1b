#include "base/json.h"

#include <cmath>
#include <random>

#include "base/json_writer.h"
#include "base/testing.h"

namespace sakia {
namespace {

TEST(Json, KeepsOrderAndDigits) {
  const Json json = Must(
      Json::Parse(R"( {"b": [1.50, 123456789012345678901234567890, 1e999, null ], "a": true, "b": -7} )"));
  EXPECT_EQ(json.Dump(), R"({"b":[1.50,123456789012345678901234567890,1e999,null],"a":true,"b":-7})");
  EXPECT_EQ(json.Find("b")->AsInteger(), -7);
  EXPECT_EQ(json.children[0].children[1].AsInteger(), std::nullopt);
  EXPECT_EQ(json.children[0].children[2].AsReal(), HUGE_VAL);
  EXPECT_EQ(Must(Json::Parse(R"("\u00e9")")).text, "é");
}

TEST(Json, RefusesWhatIsNotOneValue) {
  for (const char* text :
       {"",  " ",  "1,2", "1] [2", "1]",  "[1",     "{\"a\":}", "[1,]",  "01",   "1.",
        "-", "1e", "tru", "nul",   "NaN", "\"open", "{1:2}",    "[1 2]", "{} x", "\"\xff\""}) {
    EXPECT_EQ(Json::Parse(text).status().code(), Code::kInvalid) << text;
  }
}

TEST(Json, LimitsNesting) {
  const auto nested = [](size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_OK(Json::Parse(nested(Json::kMaxDepth)).status());
  EXPECT_FALSE(Json::Parse(nested(100'000)).ok());
}

TEST(JsonWriter, EscapesOnlyWhatItMust) {
  EXPECT_EQ(JsonString("a\"b\\c\n\x01/é\x7f !#"), "\"a\\\"b\\\\c\\n\\u0001/é\x7f !#\"");
}

TEST(JsonWriter, RandomTextRoundTrips) {
  const std::vector<std::string> pieces = {"a", "\"", "\\", "\n", "\x1f", " ",
                                           "!", "#",  "]",  "é",  "😀",   "plain words"};
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string text;
    for (size_t i = random() % (round % 50 == 0 ? 3000 : 40); i > 0; --i)
      text += pieces[random() % pieces.size()];
    std::string direct(JsonStringBound(text.size()), '\0');
    direct.resize(WriteJsonString(direct.data(), text) - direct.data());
    ASSERT_EQ(direct, JsonString(text));
    ASSERT_EQ(Must(Json::Parse(direct)).text, text);
  }
}

TEST(JsonWriter, SpellsRealsAsEcmaScriptDoes) {
  const std::vector<std::tuple<double, std::string, std::string>> cases = {
      {3, "3", "3.0"},
      {-0.0, "0", "0.0"},
      {-2.5, "-2.5", "-2.5"},
      {0.1 + 0.2, "0.30000000000000004", "0.30000000000000004"},
      {0.000001, "0.000001", "0.000001"},
      {1.5e-7, "1.5e-7", "1.5e-7"},
      {1.2345678901234567e20, "123456789012345670000", "123456789012345670000.0"},
      {1e21, "1e+21", "1e+21"},
      {-HUGE_VAL, "-Infinity", "-9e999"},
      {std::nan(""), "NaN", "null"}};
  for (const auto& [number, plain, json] : cases) {
    std::string out;
    AppendReal(out, number);
    EXPECT_EQ(out, plain);
    out.clear();
    AppendJsonReal(out, number);
    EXPECT_EQ(out, json);
  }
}

}  // namespace
}  // namespace sakia
