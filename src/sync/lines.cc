#include "sync/lines.h"

#include <array>

#include "base/json_writer.h"
#include "store/chunk.h"

namespace sakia {
namespace {

constexpr size_t kLineOps = 1000;
constexpr size_t kLineBytes = size_t{256} << 10;

Line Share(std::string text) { return std::make_shared<const std::string>(std::move(text)); }

void AppendId(std::string& out, uint64_t id) {
  out += '"';
  AppendInteger(out, static_cast<int64_t>(id));
  out += '"';
}

template <typename Items, typename AppendItem>
void AppendList(std::string& out, const Items& items, const AppendItem& append_item) {
  out += '[';
  for (const auto& item : items) {
    append_item(item);
    out += ',';
  }
  if (!items.empty()) out.pop_back();
  out += ']';
}

void AppendBuckets(std::string& out, std::span<const ListedBucket* const> buckets) {
  AppendList(out, buckets, [&](const ListedBucket* bucket) {
    AppendJsonString(out += R"({"bucket":)", bucket->name);
    AppendInteger(out += R"(,"checksum":)", static_cast<int32_t>(bucket->summary.checksum));
    AppendInteger(out += R"(,"count":)", static_cast<int64_t>(bucket->summary.count));
    AppendInteger(out += R"(,"priority":)", bucket->priority);
    AppendList(out += R"(,"subscriptions":)", bucket->reasons, [&](const rules::Reason& reason) {
      AppendInteger(out += reason.is_default ? R"({"default":)" : R"({"sub":)",
                    static_cast<int64_t>(reason.index));
      out += '}';
    });
    out += '}';
  });
}

std::string StartCheckpoint(std::string_view key, const CheckpointHeader& header) {
  constexpr size_t kUsualSize = 400;
  std::string out;
  out.reserve(kUsualSize);
  AppendId(out.append("{\"").append(key).append(R"(":{"last_op_id":)"), Number(header.last_op));
  if (header.write_checkpoint != 0) AppendId(out += R"(,"write_checkpoint":)", header.write_checkpoint);
  return out;
}

// Each op is followed by a comma.
void AppendOp(std::string& out, const Op& op, Encoding encoding) {
  constexpr std::array<std::string_view, 4> kKinds = {
      R"(","op":"PUT","checksum":)", R"(","op":"REMOVE","checksum":)", R"(","op":"MOVE","checksum":)",
      R"(","op":"CLEAR","checksum":)"};
  AppendInteger(out += R"({"op_id":")", static_cast<int64_t>(op.id));
  AppendInteger(out += kKinds.at(Number(op.kind)), op.checksum);
  if (op.has_row()) {
    AppendJsonString(out += R"(,"object_type":)", op.row.table);
    AppendJsonString(out += R"(,"object_id":)", op.row.id);
    AppendJsonString(out += R"(,"subkey":)", op.row.subkey);
    out += R"(,"data":)";
    if (op.kind == OpKind::kRemove) {
      out += "null";
    } else if (encoding == Encoding::kJsonNestedRows) {
      out += op.data;
    } else {
      AppendJsonString(out, op.data);
    }
  }
  out += "},";
}

// The ops of one `data` line. A CLEAR can only come first, so a fold never crosses one.
class OpList {
 public:
  OpList(const DataRequest& request, std::string& out) : request_(request), out_(out) {}

  bool HasRoomFor(const ChunkReader& chunk) const {
    return count_ == 0 || (count_ + chunk.ops().size() < kLineOps && out_.size() < kLineBytes);
  }

  Status Add(ChunkReader& chunk) {
    const BucketTotals& before = chunk.before();
    if (passed_ && passed_->last_op != before.last_op)
      Fold(before.last_op, before.checksum - passed_->checksum);
    if (std::ranges::any_of(chunk.ops(), [&](const Op& op) { return InRange(op) && !Folds(op); })) {
      SAKIA_TRY(chunk.LoadRows());
    }
    for (const Op& op : chunk.ops()) {
      if (!InRange(op)) continue;
      if (Folds(op)) {
        Fold(op.id, op.checksum);
      } else {
        AppendOp(out_, op, request_.encoding);
        ++count_;
      }
    }
    passed_ = chunk.TotalsThrough(request_.range.through);
    return {};
  }

  Result<DataLine> Finish() {
    if (move_.id != kNoOp) {
      std::string text;
      AppendOp(text, move_, request_.encoding);
      out_.insert(move_offset_, text);
      ++count_;
    }
    if (count_ == 0) return Error(Code::kCorrupt, "a bucket lacks the ops that its head counts");
    out_.pop_back();
    return DataLine{nullptr, passed_->last_op, count_};
  }

 private:
  bool InRange(const Op& op) const { return op.id > request_.range.after && op.id <= request_.range.through; }
  bool Folds(const Op& op) const {
    return op.kind == OpKind::kMove || (op.kind == OpKind::kRemove && op.id <= request_.fold_removes_through);
  }
  void Fold(OpId id, uint32_t checksum) {
    move_.id = id;
    move_.checksum += checksum;
    move_offset_ = out_.size();
  }

  const DataRequest& request_;
  std::string& out_;
  std::optional<BucketTotals> passed_;
  size_t count_ = 0;
  Op move_;
  size_t move_offset_ = 0;
};

}  // namespace

Line CheckpointLine(const CheckpointHeader& header, std::span<const ListedBucket* const> buckets,
                    const rules::Plan& plan, std::span<const rules::ResolvedStream> streams) {
  std::string out = StartCheckpoint("checkpoint", header);
  AppendBuckets(out += R"(,"buckets":)", buckets);
  AppendList(out += R"(,"streams":)", streams, [&](const rules::ResolvedStream& resolved) {
    const rules::Stream& stream = plan.streams()[resolved.stream];
    AppendJsonString(out += R"({"name":)", stream.name);
    out += stream.auto_subscribe ? R"(,"is_default":true)" : R"(,"is_default":false)";
    AppendList(out += R"(,"errors":)", resolved.errors, [&](const rules::SubscriptionError& error) {
      out += R"({"subscription":)";
      out += error.subscription ? std::to_string(*error.subscription) : R"("default")";
      AppendJsonString(out += R"(,"message":)", error.message);
      out += '}';
    });
    out += '}';
  });
  return Share(std::move(out += "}}\n"));
}

Line DiffLine(const CheckpointHeader& header, std::span<const ListedBucket* const> updated,
              std::span<const std::string> removed) {
  std::string out = StartCheckpoint("checkpoint_diff", header);
  AppendBuckets(out += R"(,"updated_buckets":)", updated);
  AppendList(out += R"(,"removed_buckets":)", removed,
             [&](const std::string& name) { AppendJsonString(out, name); });
  return Share(std::move(out += "}}\n"));
}

Line CompleteLine(OpId last_op, std::optional<int> priority) {
  std::string out = priority ? R"({"partial_checkpoint_complete":)" : R"({"checkpoint_complete":)";
  AppendId(out += R"({"last_op_id":)", Number(last_op));
  if (priority) AppendInteger(out += R"(,"priority":)", *priority);
  return Share(std::move(out += "}}\n"));
}

Result<DataLine> EncodeData(std::string_view bucket_name, const DataRequest& request,
                            std::span<const Chunk> chunks) {
  // Built in warm buffers, and then copied to a string of just its size.
  thread_local std::string out;
  thread_local ChunkReader reader;
  out.clear();
  AppendJsonString(out += R"({"data":{"bucket":)", bucket_name);
  AppendId(out += R"(,"after":)", Number(request.range.after));
  out += R"(,"data":[)";

  OpList ops(request, out);
  for (const Chunk& chunk : chunks) {
    SAKIA_TRY(reader.Open(chunk));
    if (!ops.HasRoomFor(reader)) break;
    SAKIA_TRY(ops.Add(reader));
  }
  SAKIA_ASSIGN(DataLine data, ops.Finish());

  AppendId(out += R"(],"next_after":)", Number(data.next_after));
  out += data.next_after < request.range.through ? ",\"has_more\":true}}\n" : ",\"has_more\":false}}\n";
  data.line = Share(out);
  return data;
}

}  // namespace sakia
