#include "testing/test_client.h"

#include "base/testing.h"

namespace sakia {
namespace {

std::string Text(const Json& object, std::string_view key) { return std::string(object.TextOf(key)); }

int64_t Integer(const Json& object, std::string_view key) { return std::stoll(Text(object, key)); }
OpId Id(const Json& object, std::string_view key) { return static_cast<OpId>(Integer(object, key)); }

}  // namespace

void TestClient::Connect(Hub& hub) {
  SyncRequest request{.rules = {.user_id = user_}, .client_id = "device"};
  for (const auto& [name, bucket] : buckets_) request.buckets.push_back({name, bucket.after});
  session_ = std::make_unique<Session>(hub, std::move(request), [this] {
    woken_ = true;
    ++wakes_;
  });
  step_ = Session::Step::kMore;
}

bool TestClient::Pull() {
  const bool woken = woken_.exchange(false);
  if (step_ != Session::Step::kMore && (step_ != Session::Step::kIdle || !woken)) return false;
  std::vector<Line> lines;
  step_ = Must(session_->Next(lines));
  if (step_ == Session::Step::kNewcomer) step_ = Session::Step::kMore;  // It has no write to wait for.
  for (const Line& line : lines) {
    EXPECT_EQ(line->find('\n'), line->size() - 1);
    Apply(Must(Json::Parse(*line)).children.at(0));
  }
  return true;
}

std::vector<std::string> TestClient::Sync() {
  keys_.clear();
  while (Pull()) {
  }
  return keys_;
}

int64_t TestClient::ops_announced() const {
  int64_t count = 0;
  for (const auto& [name, bucket] : buckets_) count += bucket.count;
  return count;
}

void TestClient::Apply(const Json& line) {
  keys_.push_back(line.key);
  if (line.key == "data") {
    AddData(line);
  } else if (line.key.ends_with("complete")) {
    Complete(line);
  } else {
    Announce(line);
  }
}

void TestClient::Announce(const Json& checkpoint) {
  const bool is_diff = checkpoint.key == "checkpoint_diff";
  const std::vector<Json>& entries = checkpoint.Find(is_diff ? "updated_buckets" : "buckets")->children;
  // Op ids are in order only within a replication stream, and no two of those share a bucket.
  bool same_stream = is_diff;
  std::map<std::string, Bucket> unlisted;
  if (!is_diff) unlisted.swap(buckets_);
  for (const Json& entry : entries) {
    const std::string name = Text(entry, "bucket");
    same_stream = buckets_.insert(unlisted.extract(name)).inserted || same_stream;
    Bucket& bucket = buckets_[name];
    bucket.priority = Integer(entry, "priority");
    bucket.count = Integer(entry, "count");
    bucket.announced_checksum = static_cast<uint32_t>(Integer(entry, "checksum"));
  }
  if (is_diff) {
    for (const Json& name : checkpoint.Find("removed_buckets")->children)
      EXPECT_EQ(buckets_.erase(name.text), 1U);
  }
  EXPECT_GE(Id(checkpoint, "last_op_id"), same_stream ? announced_ : kNoOp);
  announced_ = Id(checkpoint, "last_op_id");
  announced_write_ =
      checkpoint.Find("write_checkpoint") != nullptr ? Integer(checkpoint, "write_checkpoint") : 0;
}

void TestClient::AddData(const Json& data) {
  static const std::map<std::string, OpKind> kinds = {
      {"PUT", OpKind::kPut}, {"REMOVE", OpKind::kRemove}, {"MOVE", OpKind::kMove}, {"CLEAR", OpKind::kClear}};
  Bucket& bucket = buckets_.at(Text(data, "bucket"));
  EXPECT_FALSE(data.Find("data")->children.empty());
  for (const Json& op : data.Find("data")->children) {
    EXPECT_GT(Id(op, "op_id"), bucket.after);
    bucket.after = Id(op, "op_id");
    bucket.content.Apply(
        {bucket.after, kinds.at(Text(op, "op")), static_cast<uint32_t>(Integer(op, "checksum")),
         fmt::format("{} {} {}", Text(op, "object_type"), Text(op, "object_id"), Text(op, "subkey")),
         Text(op, "data")});
    ++ops_received_;
  }
  EXPECT_EQ(Id(data, "next_after"), bucket.after);
  EXPECT_LE(bucket.after, announced_);
}

void TestClient::Complete(const Json& completion) {
  EXPECT_EQ(Id(completion, "last_op_id"), announced_);
  const bool partial = completion.Find("priority") != nullptr;
  Rows rows;
  for (auto& [name, bucket] : buckets_) {
    if (partial && bucket.priority > Integer(completion, "priority")) continue;
    EXPECT_EQ(bucket.content.checksum, bucket.announced_checksum) << name;
    bucket.after = announced_;
    for (const auto& [row, data] : bucket.content.rows) rows.insert(row.substr(0, row.rfind(' ') + 1) + data);
  }
  if (partial) return;
  rows_ = std::move(rows);
  completed_ = announced_;
  write_checkpoint_ = announced_write_;
  check_(completed_, rows_);
}

}  // namespace sakia
