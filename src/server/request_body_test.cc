#include "server/request_body.h"

#include "base/testing.h"

namespace sakia {
namespace {

using ::testing::HasSubstr;

TEST(SyncRequestBody, ReadsEveryField) {
  const SyncRequest request = Must(ParseSyncRequest(R"({
      "buckets": [{"name": "a", "after": "9223372036854775807"}], "raw_data": true, "client_id": "c", "new": 1,
      "parameters": {"n": 9007199254740993},
      "streams": {"include_defaults": false, "subscriptions": [
          {"stream": "s", "parameters": {"x": 1}, "override_priority": 0},
          {"stream": "s", "parameters": null, "override_priority": null}]}})"));
  EXPECT_EQ(request.buckets.at(0).name, "a");
  EXPECT_EQ(request.buckets.at(0).after, kLastOp);
  EXPECT_EQ(request.encoding, Encoding::kJsonRawRows);
  EXPECT_EQ(request.client_id, "c");
  EXPECT_EQ(request.rules.parameters, R"({"n":9007199254740993})");
  EXPECT_FALSE(request.rules.include_defaults);
  EXPECT_EQ(request.rules.subscriptions.at(0).parameters, R"({"x":1})");
  EXPECT_EQ(request.rules.subscriptions.at(0).priority, 0);
  EXPECT_EQ(request.rules.subscriptions.at(1).parameters, "{}");
  EXPECT_EQ(request.rules.subscriptions.at(1).priority, std::nullopt);
}

TEST(SyncRequestBody, TakesNullAsAbsent) {
  const SyncRequest request = Must(ParseSyncRequest(
      R"({"buckets":null,"parameters":null,"streams":null,"client_id":null,"raw_data":null})"));
  EXPECT_EQ(request.rules.parameters, "{}");
  EXPECT_TRUE(request.rules.include_defaults);
  EXPECT_EQ(request.encoding, Encoding::kJsonNestedRows);
}

TEST(SyncRequestBody, NamesTheWrongField) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "malformed JSON"},
      {"[]", "must be a JSON object"},
      {R"({"buckets":[1]})", "`buckets` must be a list of objects"},
      {R"({"buckets":[{"after":"1"}]})", "`buckets[].name`"},
      {R"({"buckets":[{"name":"a","after":"1x"}]})", "`buckets[].after`"},
      {R"({"buckets":[{"name":"a","after":"-1"}]})", "`buckets[].after`"},
      {R"({"buckets":[{"name":"a","after":"9223372036854775808"}]})", "`buckets[].after`"},
      {R"({"client_id":1})", "`client_id`"},
      {R"({"raw_data":"yes"})", "`raw_data`"},
      {R"({"parameters":[]})", "`parameters`"},
      {R"({"streams":{"subscriptions":[{}]}})", "subscriptions[].stream`"},
      {R"({"streams":{"subscriptions":[{"stream":"s","override_priority":-1}]}})", "from 0 to 3"},
      {std::string(kMaxBodyValues + 1, '['), "more than 1000000 values"}};
  for (const auto& [body, message] : cases) {
    EXPECT_THAT(std::string(ParseSyncRequest(body).status().message()), HasSubstr(message));
  }
}

TEST(CheckpointRequestBody, TakesAStringOrANumber) {
  const auto parse = [](std::string_view id) {
    return ParseCheckpointRequest(fmt::format(R"({{"client_id":"c","checkpoint_request_id":{}}})", id));
  };
  EXPECT_EQ(Must(parse("7")).number, 7);
  EXPECT_EQ(Must(parse(R"("9223372036854775807")")).number, INT64_MAX);
  for (const char* id : {"0", "1.5", "null", "true", "\"\"", "9223372036854775808"})
    EXPECT_FALSE(parse(id).ok()) << id;
  EXPECT_FALSE(ParseCheckpointRequest(R"({"checkpoint_request_id":1})").ok());
}

}  // namespace
}  // namespace sakia
