#include "source/postgres/value_decoder.h"

#include "base/utf8.h"
#include "source/postgres/testing.h"

namespace sakia::postgres {
namespace {

// Postgres's own types have their real numbers.
enum : uint16_t {
  kBool = 16,
  kBytea = 17,
  kInt8 = 20,
  kText = 25,
  kJson = 114,
  kBox = 603,
  kLine = 628,
  kFloat8 = 701,
  kBools = 1000,
  kTexts = 1009,
  kInts = 1016,
  kBoxes = 1020,
  kFloats = 1022,
  kDate = 1082,
  kTime = 1083,
  kStamp = 1114,
  kZoned = 1184,
  kZoneds = 1185,
  kLsn = 3220,
  kIntRange = 3926,
  kIntRanges = 4536,
  kCount = 20000,
  kSmallCount = 20001,
  kCounts = 20002,
  kIntsDomain = 20003,
  kIntsDomains = 20004,
  kParcel = 20005,
  kParcels = 20006,
  kNothing = 20007,
  kTextRange = 20008,
  kLoop = 20009,
};

const std::map<Oid, TypeFacts> kFacts = {
    {kBox, {.delimiter = ';'}},
    {kBools, {.inner = kBool}},
    {kTexts, {.inner = kText}},
    {kInts, {.inner = kInt8}},
    {kBoxes, {.inner = kBox}},
    {kFloats, {.inner = kFloat8}},
    {kZoneds, {.inner = kZoned}},
    {kIntRange, {.category = 'r', .inner = kInt8}},
    {kIntRanges, {.category = 'm', .inner = kIntRange}},
    {kTextRange, {.category = 'r', .inner = kText}},
    {kCount, {.category = 'd', .inner = kInt8}},
    {kSmallCount, {.category = 'd', .inner = kCount}},
    {kCounts, {.inner = kCount}},
    {kIntsDomain, {.category = 'd', .inner = kInts}},
    {kIntsDomains, {.inner = kIntsDomain}},
    {kParcel,
     {.category = 'c', .members = {{"seal", kBytea}, {"to\"", kText}, {"doc", kJson}, {"r", kIntRange}}}},
    {kParcels, {.inner = kParcel}},
    {kNothing, {.category = 'c'}},
    {kLoop, {.category = 'c', .members = {{"a", kLoop}, {"b", kLoop}}}},
};

constexpr ValueOptions kEdition1{.iso_timestamps = false, .custom_types = false};

struct Case {
  Oid type;
  std::string_view text;
  std::string_view expected;
  ValueOptions options;
};

const std::vector<Case> kCases = {
    {kInt8, "-9223372036854775808", "-9223372036854775808"},
    {kInt8, "9223372036854775808", "misfit"},
    {kInt8, "1x", "misfit"},
    {kSmallCount, "7", "7", kEdition1},
    {kBool, "t", "1"},
    {kBool, "yes", "misfit"},
    {kFloat8, "3", "3.0"},
    {kFloat8, "5e-324", "5e-324"},
    {kFloat8, "NaN", "NaN"},
    {kFloat8, "-Infinity", "-Infinity"},
    {kText, "\uFEFFa", "'\uFEFFa'"},
    {kBytea, "\\x00af10", "x'00af10'"},
    {kBytea, "\\x", "x''"},
    {kBytea, "\\x0", "misfit"},
    {kLsn, "2F/C0", "'0000002F/000000C0'"},
    {kDate, "0100-01-02 BC", "'0100-01-02 BC'"},
    {kDate, "-infinity", "'0000-01-01'"},

    {kTime, "24:00:00", "'24:00:00.000000'"},
    {kTime, "01:02:03.0409", "'01:02:03.040'", {.max_fraction_digits = 3}},
    {kTime, "01:02:03.04", "'01:02:03.04'", kEdition1},
    {kStamp, "2040-05-06 07:08:09.25", "'2040-05-06T07:08:09.250000'"},
    {kStamp, "2040-05-06 07:08:09.999999", "'2040-05-06T07:08:09'", {.max_fraction_digits = 0}},
    {kStamp, "20400-05-06 07:08:09", "'20400-05-06T07:08:09.000000'"},
    {kStamp, "0100-01-02 03:04:05 BC", "null"},
    {kStamp, "-infinity", "'0000-01-01 00:00:00'", kEdition1},
    {kStamp, ". 1", "misfit"},
    {kZoned, "0050-05-06 07:08:09+00", "'0050-05-06T07:08:09.000000Z'"},
    {kZoned, "2040-05-06 07:08:09.5+00", "'2040-05-06 07:08:09.5Z'", kEdition1},
    {kZoned, "infinity", "'9999-12-31T23:59:59.000000Z'"},
    {kZoned, "20400-05-06 07:08:09+00", "null"},
    {kZoned, "2040-05-06 07:08:09+02", "misfit"},

    {kInts, "{}", "'[]'"},
    {kInts, "[-1:0][3:3]={{1},{NULL}}", "'[[1],[null]]'"},
    {kInts, "{{{{{{1}}}}}}", "'[[[[[[1]]]]]]'"},
    {kInts, "{{{{{{{1}}}}}}}", "misfit"},
    {kInts, "{1,}", "misfit"},
    {kInts, "{1}}", "misfit"},
    {kBools, "{t,f}", "'[1,0]'", kEdition1},
    {kFloats, "{2,1e+21,1e-07,-0,NaN,Infinity}", "'[2.0,1e+21,1e-7,0.0,NaN,Infinity]'"},
    {kTexts, R"([0:4]={a=b,"","NULL","{\"\\,}",NULL})", R"('["a=b","","NULL","{\"\\,}",null]')"},
    {kTexts, "{\"\n\x01\"}", R"('["\n\u0001"]')"},
    {kBoxes, "{(2,2),(1,1);(4,4),(3,3)}", R"*('["(2,2),(1,1)","(4,4),(3,3)"]')*", kEdition1},
    {kZoneds,
     R"({"2040-05-06 07:08:09.1239+00"})",
     R"('["2040-05-06T07:08:09.123Z"]')",
     {.max_fraction_digits = 3}},
    {kCounts, "{1}", "'[1]'"},
    {kCounts, "{1}", "'{1}'", kEdition1},
    {kIntsDomain, "{1}", "'[1]'", kEdition1},
    {kIntsDomains, R"({"{1,2}","{}"})", "'[[1,2],[]]'"},
    {kLine, "{2,-1,0.25}", "'[2.0,-1.0,0.25]'"},
    {kLine, "{2,-1,0.25}", "'{2,-1,0.25}'", kEdition1},

    {kParcel, "(,,,)", R"('{"seal":null,"to\"":null,"doc":null,"r":null}')"},
    {kParcel,
     R"(("\\x01","""a\\)"
     R"(""","{""k"":  1}",empty))",
     R"('{"to\"":"\"a\\\"","doc":{"k":  1},"r":"empty"}')"},
    {kParcel, "(,,)", "misfit"},
    {kParcel, "(,,,,)", "misfit"},
    {kParcel, "(,,,)", "'(,,,)'", kEdition1},
    {kParcels, R"*({"(,\"\",7,)",NULL})*", R"('[{"seal":null,"to\"":"","doc":7,"r":null},null]')"},
    {kNothing, "()", "'{}'"},
    {kIntRange, "empty", "'empty'"},
    {kIntRange, "(,4]", R"('{"lower":null,"upper":4,"lower_exclusive":1,"upper_exclusive":0}')"},
    {kTextRange, R"*(["","]""x"))*",
     R"('{"lower":"","upper":"]\"x","lower_exclusive":0,"upper_exclusive":1}')"},
    {kIntRanges, "{}", "'[]'"},
    {kIntRanges, "{[1,2),[5,)}",
     R"('[{"lower":1,"upper":2,"lower_exclusive":0,"upper_exclusive":1},)"
     R"({"lower":5,"upper":null,"lower_exclusive":0,"upper_exclusive":1}]')"},
};

std::string Decode(Oid type, std::string_view text, ValueOptions options) {
  // An exact copy, so that a sanitizer sees any read past the end.
  const std::vector<char> bytes(text.begin(), text.end());
  Arena arena;
  Value value;
  const TypePtr resolved = TypeResolver(kFacts, options.custom_types).Resolve(type);
  return ValueDecoder(options).Decode(*resolved, {bytes.data(), bytes.size()}, arena, value) ? Show(value)
                                                                                             : "misfit";
}

TEST(ValueDecoderTest, MapsText) {
  for (const auto& [type, text, expected, options] : kCases) {
    EXPECT_EQ(Decode(type, text, options), expected) << text;
  }
}

TEST(ValueDecoderTest, RefusesEveryTruncatedStructure) {
  for (const auto& [type, text, expected, options] : kCases) {
    const bool structure = expected.starts_with("'[") || expected.starts_with("'{\"");
    for (size_t size = 0; size < text.size(); ++size) {
      const std::string decoded = Decode(type, text.substr(0, size), options);
      EXPECT_TRUE(!structure || decoded == "misfit") << text.substr(0, size);
    }
  }
}

TEST(ValueDecoderTest, BoundsTheDepthOfTypes) {
  TypePtr type = TypeResolver(kFacts, true).Resolve(kLoop);
  int depth = 0;
  for (; type->kind == Type::Kind::kComposite; ++depth) type = TypePtr(type->members[1].type);
  EXPECT_EQ(depth, TypeResolver::kMaxDepth);
}

TEST(Utf8Test, ReplacesOnlyWhatIsBroken) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", ""},
      {"ż€🐢", "ż€🐢"},
      {"a\xe9z", "a\uFFFDz"},
      {"\xe2\x82", "\uFFFD"},
      {"\xc0\xaf", "\uFFFD\uFFFD"},            // Overlong.
      {"\xed\xa0\x80", "\uFFFD\uFFFD\uFFFD"},  // A surrogate.
  };
  Arena arena;
  for (const auto& [text, expected] : cases) {
    for (std::string padding; padding.size() < 70; padding += '.') {
      const auto padded = [&](const std::string& middle) {
        return fmt::format("{0}{1}{0}", padding, middle);
      };
      EXPECT_EQ(RepairUtf8(padded(text), arena), padded(expected));
    }
  }
}

}  // namespace
}  // namespace sakia::postgres
