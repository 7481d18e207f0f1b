#include "sync/data_line.h"

#include <array>
#include <optional>

#include "store/chunk.h"
#include "sync/line_writer.h"

namespace sakia {
namespace {

constexpr size_t kLineOps = 1000;
constexpr size_t kLineRowBytes = size_t{128} << 10;

// What one line holds, as the chunks' directories tell it. A CLEAR can only come first, so a fold never
// crosses one.
class LinePlan {
 public:
  explicit LinePlan(const DataRequest& request) : request_(request) {}

  // False if the line has no room for the chunk.
  bool Add(const ChunkReader& chunk) {
    if (kept_ > 0 && (kept_ + chunk.ops().size() >= kLineOps || row_bytes_ >= kLineRowBytes)) return false;
    const BucketTotals& before = chunk.before();
    if (chunks_++ > 0 && passed_.last_op != before.last_op)
      Fold(before.last_op, before.checksum - passed_.checksum);
    for (const Op& op : chunk.ops()) {
      if (Keeps(op)) {
        ++kept_;
      } else if (InRange(op)) {
        Fold(op.id, op.checksum);
      }
    }
    row_bytes_ += chunk.row_bytes();
    passed_ = chunk.TotalsThrough(request_.range.through);
    return true;
  }

  bool Keeps(const Op& op) const {
    return InRange(op) && op.kind != OpKind::kMove &&
           (op.kind != OpKind::kRemove || op.id > request_.fold_removes_through);
  }

  size_t chunks() const { return chunks_; }
  size_t ops() const { return kept_ + (fold_ ? 1 : 0); }
  OpId last_op() const { return passed_.last_op; }
  const std::optional<Op>& fold() const { return fold_; }

 private:
  bool InRange(const Op& op) const { return op.id > request_.range.after && op.id <= request_.range.through; }
  void Fold(OpId id, uint32_t checksum) {
    fold_ = {id, OpKind::kMove, checksum + (fold_ ? fold_->checksum : 0)};
  }

  const DataRequest& request_;
  BucketTotals passed_;
  size_t chunks_ = 0;
  size_t kept_ = 0;
  size_t row_bytes_ = 0;
  std::optional<Op> fold_;
};

void WriteOp(auto& out, const Op& op, Encoding encoding) {
  static constexpr std::array<std::string_view, 4> kKinds = {"PUT", "REMOVE", "MOVE", "CLEAR"};
  out.Item([&] {
    out.Id("op_id", Number(op.id));
    out.Text("op", kKinds.at(Number(op.kind)));
    out.Integer("checksum", op.checksum);
    if (!op.has_row()) return;
    out.Text("object_type", op.row.table);
    out.Text("object_id", op.row.id);
    out.Text("subkey", op.row.subkey);
    if (op.kind == OpKind::kRemove) {
      out.Null("data");
    } else if (encoding == Encoding::kJsonNestedRows) {
      out.Json("data", op.data);
    } else {
      out.Text("data", op.data);
    }
  });
}

Status WriteOps(auto& out, const LinePlan& plan, std::span<const Chunk> chunks, ChunkReader& reader,
                Encoding encoding) {
  std::optional<Op> fold = plan.fold();
  const auto is_kept = [&](const Op& op) { return plan.Keeps(op); };
  for (const Chunk& chunk : chunks.first(plan.chunks())) {
    SAKIA_TRY(reader.Open(chunk));
    if (std::ranges::none_of(reader.ops(), is_kept)) continue;
    SAKIA_TRY(reader.LoadRows());
    for (const Op& op : reader.ops()) {
      if (!is_kept(op)) continue;
      if (fold && fold->id < op.id) WriteOp(out, *std::exchange(fold, std::nullopt), encoding);
      WriteOp(out, op, encoding);
    }
  }
  if (fold) WriteOp(out, *fold, encoding);
  return {};
}

}  // namespace

Result<DataLine> EncodeData(std::string_view bucket_name, const DataRequest& request,
                            std::span<const Chunk> chunks) {
  thread_local ChunkReader reader;  // For its warm buffers.
  LinePlan plan(request);
  for (const Chunk& chunk : chunks) {
    SAKIA_TRY(reader.Open(chunk));
    if (!plan.Add(reader)) break;
  }
  if (plan.ops() == 0) return Error(Code::kCorrupt, "a bucket lacks the ops that its head counts");

  Status status;
  Line line = WriteLine(request.encoding, [&](auto& out) {
    out.Object("data", [&] {
      out.Text("bucket", bucket_name);
      out.Id("after", Number(request.range.after));
      out.List("data", [&] { status = WriteOps(out, plan, chunks, reader, request.encoding); });
      out.Id("next_after", Number(plan.last_op()));
      out.Flag("has_more", plan.last_op() < request.range.through);
    });
  });
  SAKIA_TRY(status);
  return DataLine{std::move(line), plan.last_op(), plan.ops()};
}

}  // namespace sakia
