#include "cli/replica.h"

#include <algorithm>
#include <charconv>
#include <span>

namespace sakia {
namespace {

Status Malformed(std::string_view field) {
  return Error(Code::kInvalid, "the server sent a line whose `{}` is missing or wrong", field);
}

Result<std::string> Text(const Json& object, std::string_view field) {
  const Json* member = object.Find(field);
  if (!member || member->kind != Json::Kind::kString) return Malformed(field);
  return member->text;
}

Result<uint64_t> Id(const Json& object, std::string_view field) {
  SAKIA_ASSIGN(const std::string digits, Text(object, field));
  uint64_t id = 0;
  const std::from_chars_result read = std::from_chars(digits.data(), digits.data() + digits.size(), id);
  if (read.ec != std::errc() || read.ptr != digits.data() + digits.size()) return Malformed(field);
  return id;
}

Result<int64_t> Integer(const Json& object, std::string_view field) {
  const Json* member = object.Find(field);
  const std::optional<int64_t> number = member ? member->AsInteger() : std::nullopt;
  if (!number) return Malformed(field);
  return *number;
}

Result<std::span<const Json>> List(const Json& object, std::string_view field) {
  const Json* member = object.Find(field);
  if (!member || member->kind != Json::Kind::kArray) return Malformed(field);
  return std::span(member->children);
}

}  // namespace

Result<std::optional<std::vector<Replica::Change>>> Replica::Apply(const Json& line) {
  if (line.kind != Json::Kind::kObject || line.children.size() != 1) {
    return Error(Code::kInvalid, "the server sent a line that is not an object with one key");
  }
  const Json& body = line.children[0];
  if (body.key == "checkpoint" || body.key == "checkpoint_diff") {
    SAKIA_TRY(Announce(body, body.key == "checkpoint_diff"));
  } else if (body.key == "data") {
    SAKIA_TRY(AddData(body));
  } else if (body.key == "partial_checkpoint_complete") {
    SAKIA_ASSIGN(const int64_t priority, Integer(body, "priority"));
    SAKIA_TRY(Verify(body, priority));
  } else if (body.key == "checkpoint_complete") {
    SAKIA_TRY(Verify(body, INT64_MAX));
    return Show();
  }
  return std::nullopt;
}

std::vector<std::pair<std::string, uint64_t>> Replica::Positions() const {
  std::vector<std::pair<std::string, uint64_t>> positions;
  positions.reserve(buckets_.size());
  for (const auto& [name, bucket] : buckets_) positions.emplace_back(name, bucket.position);
  return positions;
}

Status Replica::Announce(const Json& checkpoint, bool is_diff) {
  if (is_diff && !last_op_) return Error(Code::kInvalid, "the server sent a diff before any checkpoint");
  SAKIA_ASSIGN(last_op_, Id(checkpoint, "last_op_id"));
  std::set<std::string> removed;
  if (is_diff) {
    SAKIA_ASSIGN(const std::span<const Json> names, List(checkpoint, "removed_buckets"));
    for (const Json& name : names) removed.insert(name.text);
  } else {
    for (const auto& [name, bucket] : buckets_) removed.insert(name);
  }

  SAKIA_ASSIGN(const std::span<const Json> listed, List(checkpoint, is_diff ? "updated_buckets" : "buckets"));
  for (const Json& description : listed) {
    SAKIA_ASSIGN(const std::string name, Text(description, "bucket"));
    SAKIA_ASSIGN(const int64_t checksum, Integer(description, "checksum"));
    const Result<int64_t> priority = Integer(description, "priority");
    Bucket& bucket = buckets_[name];
    bucket.announced_checksum = static_cast<uint32_t>(checksum);
    bucket.priority = priority.ok() ? *priority : 3;
    if (!is_diff) removed.erase(name);
  }
  for (const std::string& name : removed) {
    if (auto node = buckets_.extract(name)) Empty(node.mapped());
  }
  return {};
}

Status Replica::AddData(const Json& data) {
  SAKIA_ASSIGN(const std::string name, Text(data, "bucket"));
  const auto bucket = buckets_.find(name);
  if (bucket == buckets_.end())
    return Error(Code::kInvalid, "the server sent data for unannounced bucket {}", name);
  SAKIA_ASSIGN(const std::span<const Json> ops, List(data, "data"));
  for (const Json& op : ops) SAKIA_TRY(AddOp(bucket->second, op));
  return {};
}

Status Replica::AddOp(Bucket& bucket, const Json& op) {
  SAKIA_ASSIGN(const uint64_t id, Id(op, "op_id"));
  SAKIA_ASSIGN(const std::string kind, Text(op, "op"));
  SAKIA_ASSIGN(const int64_t checksum, Integer(op, "checksum"));
  if (id <= bucket.position || id > *last_op_) {
    return Error(Code::kInvalid, "the server sent op {} where one in ({}, {}] was due", id, bucket.position,
                 *last_op_);
  }
  if (kind == "CLEAR") Empty(bucket);
  bucket.position = id;
  bucket.checksum += static_cast<uint32_t>(checksum);
  if (kind == "CLEAR" || kind == "MOVE") return {};
  if (kind != "PUT" && kind != "REMOVE") return Malformed("op");

  RowKey key;
  SAKIA_ASSIGN(key.first, Text(op, "object_type"));
  SAKIA_ASSIGN(key.second, Text(op, "object_id"));
  const Json* given = op.Find("subkey");
  std::string subkey = given && given->kind == Json::Kind::kString ? given->text : "null";
  std::vector<Put>& live = rows_[key].live;
  std::erase_if(live, [&](const Put& put) { return put.bucket == &bucket && put.subkey == subkey; });
  if (kind == "PUT") {
    SAKIA_ASSIGN(std::string data, Text(op, "data"));
    live.push_back({&bucket, std::move(subkey), id, std::make_shared<const std::string>(std::move(data))});
    bucket.rows.insert(key);
  } else if (std::ranges::find(live, &bucket, &Put::bucket) == live.end()) {
    bucket.rows.erase(key);
  }
  touched_.insert(std::move(key));
  return {};
}

void Replica::Empty(Bucket& bucket) {
  for (const RowKey& key : bucket.rows) {
    std::erase_if(rows_[key].live, [&](const Put& put) { return put.bucket == &bucket; });
  }
  touched_.merge(bucket.rows);
  bucket.rows.clear();
  bucket.checksum = 0;
}

Status Replica::Verify(const Json& completion, int64_t through_priority) {
  SAKIA_ASSIGN(const uint64_t last_op, Id(completion, "last_op_id"));
  if (last_op != last_op_)
    return Error(Code::kInvalid, "the server completed a checkpoint that it had not announced");
  for (auto& [name, bucket] : buckets_) {
    if (bucket.priority > through_priority) continue;
    if (bucket.checksum != bucket.announced_checksum) {
      return Error(Code::kCorrupt,
                   "checksum mismatch in bucket {} at checkpoint {}: its ops add up to {}, not {}", name,
                   last_op, bucket.checksum, bucket.announced_checksum);
    }
    bucket.position = last_op;
  }
  return {};
}

std::vector<Replica::Change> Replica::Show() {
  std::vector<Change> changes;
  for (const RowKey& key : std::exchange(touched_, {})) {
    const auto found = rows_.find(key);
    Row& row = found->second;
    const auto newest = row.live.empty() ? nullptr : std::ranges::max_element(row.live, {}, &Put::op)->data;
    if (newest && row.shown ? *newest != *row.shown : newest != row.shown) {
      changes.push_back({key.first, key.second, newest});
    }
    row.shown = newest;
    if (!newest) rows_.erase(found);
  }
  return changes;
}

}  // namespace sakia
