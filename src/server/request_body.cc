#include "server/request_body.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <span>

namespace sakia {
namespace {

using Kind = Json::Kind;

Status Wrong(std::string_view field, std::string_view expected) {
  return Error(Code::kInvalid, "`{}` must be {}", field, expected);
}

// `field` is a path for messages. Its last part is the member of `object` to read. Null if it is absent.
const Json* Member(const Json& object, std::string_view field) {
  const Json* member = object.Find(field.substr(field.rfind('.') + 1));
  return member && member->kind != Kind::kNull ? member : nullptr;
}

Result<std::string> RequiredString(const Json& object, std::string_view field) {
  const Json* member = Member(object, field);
  if (!member || member->kind != Kind::kString) return Wrong(field, "a string");
  return member->text;
}

Result<bool> Boolean(const Json& object, std::string_view field, bool if_absent) {
  const Json* member = Member(object, field);
  if (!member) return if_absent;
  if (member->kind != Kind::kTrue && member->kind != Kind::kFalse) return Wrong(field, "true or false");
  return member->kind == Kind::kTrue;
}

Result<const Json*> Object(const Json& object, std::string_view field) {
  static const Json kEmpty{.kind = Kind::kObject};
  const Json* member = Member(object, field);
  if (member && member->kind != Kind::kObject) return Wrong(field, "an object");
  return member ? member : &kEmpty;
}

Result<std::span<const Json>> Objects(const Json& object, std::string_view field) {
  const Json* member = Member(object, field);
  if (!member) return std::span<const Json>();
  const auto is_object = [](const Json& item) { return item.kind == Kind::kObject; };
  if (member->kind != Kind::kArray || !std::ranges::all_of(member->children, is_object)) {
    return Wrong(field, "a list of objects");
  }
  return std::span(member->children);
}

// From a string of digits or a number.
Result<uint64_t> Whole(const Json& object, std::string_view field, uint64_t least, uint64_t most) {
  if (const Json* member = Member(object, field)) {
    uint64_t number = 0;
    const char* const end = member->text.data() + member->text.size();
    const std::from_chars_result read = std::from_chars(member->text.data(), end, number);
    if (read.ec == std::errc() && read.ptr == end && number >= least && number <= most) return number;
  }
  return Wrong(field, fmt::format("a whole number from {} to {}", least, most));
}

Result<rules::Subscription> ReadSubscription(const Json& json) {
  constexpr std::string_view kPriority = "streams.subscriptions[].override_priority";
  rules::Subscription subscription;
  SAKIA_ASSIGN(subscription.stream, RequiredString(json, "streams.subscriptions[].stream"));
  SAKIA_ASSIGN(const Json* parameters, Object(json, "streams.subscriptions[].parameters"));
  subscription.parameters = parameters->Dump();
  if (Member(json, kPriority)) {
    SAKIA_ASSIGN(const uint64_t priority, Whole(json, kPriority, 0, 3));
    subscription.priority = static_cast<int>(priority);
  }
  return subscription;
}

}  // namespace

Result<Json> ParseObject(std::string_view body) {
  const auto values = std::ranges::count_if(body, [](char c) { return c == ',' || c == '[' || c == '{'; });
  if (static_cast<size_t>(values) > kMaxBodyValues) {
    return Error(Code::kInvalid, "the body has more than {} values", kMaxBodyValues);
  }
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  SAKIA_ASSIGN(Json json,
               Json::Parse(body.substr(body.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0)));
  if (json.kind != Kind::kObject) return Error(Code::kInvalid, "the body must be a JSON object");
  return json;
}

Result<SyncRequest> ParseSyncRequest(std::string_view body) {
  SAKIA_ASSIGN(const Json json, ParseObject(body));
  SyncRequest request;
  if (Member(json, "client_id")) {
    SAKIA_ASSIGN(request.client_id, RequiredString(json, "client_id"));
  }
  SAKIA_ASSIGN(const bool raw, Boolean(json, "raw_data", false));
  request.encoding = raw ? Encoding::kJsonRawRows : Encoding::kJsonNestedRows;
  SAKIA_ASSIGN(const Json* parameters, Object(json, "parameters"));
  request.rules.parameters = parameters->Dump();
  SAKIA_ASSIGN(const Json* metadata, Object(json, "app_metadata"));
  request.app_metadata = metadata->Dump();

  SAKIA_ASSIGN(const std::span<const Json> buckets, Objects(json, "buckets"));
  request.buckets.reserve(buckets.size());
  for (const Json& bucket : buckets) {
    SAKIA_ASSIGN(std::string name, RequiredString(bucket, "buckets[].name"));
    SAKIA_ASSIGN(const uint64_t after, Whole(bucket, "buckets[].after", 0, Number(kLastOp)));
    request.buckets.push_back({std::move(name), OpId{after}});
  }

  SAKIA_ASSIGN(const Json* streams, Object(json, "streams"));
  SAKIA_ASSIGN(request.rules.include_defaults, Boolean(*streams, "streams.include_defaults", true));
  SAKIA_ASSIGN(const std::span<const Json> subscriptions, Objects(*streams, "streams.subscriptions"));
  for (const Json& subscription : subscriptions) {
    SAKIA_ASSIGN(request.rules.subscriptions.emplace_back(), ReadSubscription(subscription));
  }
  return request;
}

Result<std::string> ParseTextField(std::string_view body, std::string_view field) {
  SAKIA_ASSIGN(const Json json, ParseObject(body));
  return RequiredString(json, field);
}

Result<CheckpointRequest> ParseCheckpointRequest(std::string_view body) {
  SAKIA_ASSIGN(const Json json, ParseObject(body));
  CheckpointRequest request;
  SAKIA_ASSIGN(request.client_id, RequiredString(json, "client_id"));
  SAKIA_ASSIGN(request.number, Whole(json, "checkpoint_request_id", 1, INT64_MAX));
  return request;
}

}  // namespace sakia
