#include "base/yaml.h"

#include "base/testing.h"

namespace sakia {
namespace {

using Kind = Yaml::Kind;
using ::testing::HasSubstr;
using ::testing::Not;

Yaml Parse(std::string_view text) { return Must(Yaml::Parse(text, "f")); }
std::string Refusal(std::string_view text) { return std::string(Yaml::Parse(text, "f").status().message()); }
std::string At(TextPosition position) { return fmt::format("{}:{}", position.line, position.column); }

TEST(Yaml, TypesScalarsByTheCoreSchema) {
  const std::vector<std::pair<Kind, std::vector<std::string>>> cases = {
      {Kind::kNull, {"", "~", "null", "NULL"}},
      {Kind::kBoolean, {"true", "False"}},
      {Kind::kInteger, {"0", "-12", "+7", "0x1F", "0o17"}},
      {Kind::kReal, {"1.", ".5", "-1.5e-3", "1e9", "-.inf", ".nan"}},
      {Kind::kString, {"yes", "off", "'1'", "\"null\"", "1.2.3", ".", "1e", "0x", "!!str 1", "!env 1"}}};
  for (const auto& [kind, texts] : cases) {
    for (const std::string& text : texts) EXPECT_EQ(Parse("a: " + text).Find("a")->kind, kind) << text;
  }
  EXPECT_EQ(Parse("TRUE").text, "true");
  EXPECT_EQ(Parse("!env PS_A::number").tag, "!env");
  EXPECT_EQ(Parse("'a'").tag, "");
  EXPECT_EQ(Parse("# nothing\n").kind, Kind::kNull);
  EXPECT_NE(Parse("null: 1\nTrue: 2").Find("null"), nullptr);
}

TEST(Yaml, KnowsPlacesWhateverTheLineEnding) {
  for (const char* start : {"", "\xEF\xBB\xBF"}) {
    for (const char* end : {"\n", "\r\n", "\r"}) {
      const std::string text =
          fmt::format("{0}é: 'x'{1}empty:{1}{1}b:{1}  - |{1}    one{1}    two{1}", start, end);
      const Yaml root = Parse(text);
      EXPECT_EQ(At(root.Find("é")->position), "1:4");
      EXPECT_EQ(text[root.Find("é")->offset], '\'');
      EXPECT_EQ(At(root.Find("empty")->position), "2:1");
      EXPECT_EQ(At(root.Find("b")->key_position), "4:1");
      const Yaml& block = root.Find("b")->children.at(0);
      EXPECT_EQ(block.text, "one\ntwo\n");
      EXPECT_EQ(At(block.position), "5:5");
      EXPECT_EQ(text[block.offset], '|');
    }
  }
}

TEST(Yaml, ReadsJsonAndAliases) {
  EXPECT_EQ(Parse("{\n\t\"a\":[1,{\"b\":\"\\u00e9\"}]\n}\n").Find("a")->children.at(1).Find("b")->text, "é");
  const Yaml root = Parse("a: &x {k: v}\nb: *x");
  EXPECT_FALSE(root.Find("a")->aliased);
  EXPECT_TRUE(root.Find("b")->aliased);
  EXPECT_EQ(At(root.Find("b")->position), "2:4");
  EXPECT_EQ(root.Find("b")->Find("k")->text, "v");
}

TEST(Yaml, NamesThePlaceAndCauseButNoValue) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"a: 1\na: secret", "f:2:1: the key `a` is repeated"},
      {"a: 1\n---\nb: 2", "f:2:1: a second document"},
      {"a: \"secret\nb: 2\n", "a quote is never closed"},
      {"a: 'secret\r\n  ", "a quote is never closed"},
      {"a: b: secret", "f:1:5: unexpected `:`"},
      {"a:\n\tb: secret", "tab"},
      {"a:\n  b:\n\t- c: secret", "tab"},
      {"a: [secret\n", "expected `,` or `]`"},
      {"a: *secret", "f:1:4: no such anchor"},
      {"a: &x [*x]", "f:1:8: this alias is inside"},
      {R"(a: "\secret")", "unsupported escape"},
      {"a: {{secret}}", "f:1:5: a key must be text"},
      {"a: secret\xe9", "f:1:4: this value is not valid UTF-8"},
      {std::string("a\0:\0", 4), "f:1:2: unexpected control character"},
      {",", "f:1:1"}};
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(Refusal(text), HasSubstr(message)) << text;
    EXPECT_THAT(Refusal(text), Not(HasSubstr("secret")));
  }
}

TEST(Yaml, HasLimits) {
  const auto nested = [](size_t depth) { return std::string(depth, '[') + "1" + std::string(depth, ']'); };
  EXPECT_EQ(Refusal(nested(Yaml::kMaxDepth)), "");
  EXPECT_THAT(Refusal(nested(Yaml::kMaxDepth + 1)), HasSubstr("nested more than"));
  EXPECT_THAT(Refusal(nested(2 * Yaml::kMaxNodes)), HasSubstr("more than 1000000 values"));
  EXPECT_THAT(Refusal(std::string(Yaml::kMaxBytes + 1, 'a')), HasSubstr("larger than"));

  for (const size_t leaf_size : {1, 100'000}) {
    std::string text = "a0: &a0 " + std::string(leaf_size, 'x');
    for (int i = 1; i < 30; ++i) text += fmt::format("\na{0}: &a{0} [*a{1}, *a{1}, *a{1}]", i, i - 1);
    EXPECT_THAT(Refusal(text), HasSubstr("with aliases expanded"));
  }
}

}  // namespace
}  // namespace sakia
