#include "sync/lines.h"

#include "sync/line_writer.h"

namespace sakia {
namespace {

void WriteHeader(auto& out, const CheckpointHeader& header) {
  out.Id("last_op_id", Number(header.last_op));
  if (header.write_checkpoint != 0) out.Id("write_checkpoint", header.write_checkpoint);
}

// A list of an object for each item.
void WriteEach(auto& out, std::string_view key, const auto& items, const auto& write_members) {
  out.List(key, [&] {
    for (const auto& item : items) out.Item([&] { write_members(item); });
  });
}

void WriteBuckets(auto& out, std::string_view key, std::span<const ListedBucket* const> buckets) {
  WriteEach(out, key, buckets, [&](const ListedBucket* bucket) {
    out.Text("bucket", bucket->name);
    out.Integer("checksum", static_cast<int32_t>(bucket->summary.checksum));
    out.Integer("count", static_cast<int64_t>(bucket->summary.count));
    out.Integer("priority", bucket->priority);
    WriteEach(out, "subscriptions", bucket->reasons, [&](const rules::Reason& reason) {
      out.Integer(reason.is_default ? "default" : "sub", static_cast<int64_t>(reason.index));
    });
  });
}

void WriteStreams(auto& out, const rules::Plan& plan, std::span<const rules::ResolvedStream> streams) {
  WriteEach(out, "streams", streams, [&](const rules::ResolvedStream& resolved) {
    const rules::Stream& stream = plan.streams()[resolved.stream];
    out.Text("name", stream.name);
    out.Flag("is_default", stream.auto_subscribe);
    WriteEach(out, "errors", resolved.errors, [&](const rules::SubscriptionError& error) {
      if (error.subscription) {
        out.Integer("subscription", static_cast<int64_t>(*error.subscription));
      } else {
        out.Text("subscription", "default");
      }
      out.Text("message", error.message);
    });
  });
}

}  // namespace

Line CheckpointLine(Encoding encoding, const CheckpointHeader& header,
                    std::span<const ListedBucket* const> buckets, const rules::Plan& plan,
                    std::span<const rules::ResolvedStream> streams) {
  return WriteLine(encoding, [&](auto& out) {
    out.Object("checkpoint", [&] {
      WriteHeader(out, header);
      WriteBuckets(out, "buckets", buckets);
      WriteStreams(out, plan, streams);
    });
  });
}

Line DiffLine(Encoding encoding, const CheckpointHeader& header, std::span<const ListedBucket* const> updated,
              std::span<const std::string> removed) {
  return WriteLine(encoding, [&](auto& out) {
    out.Object("checkpoint_diff", [&] {
      WriteHeader(out, header);
      WriteBuckets(out, "updated_buckets", updated);
      out.List("removed_buckets", [&] {
        for (const std::string& name : removed) out.TextItem(name);
      });
    });
  });
}

Line CompleteLine(Encoding encoding, OpId last_op, std::optional<int> priority) {
  return WriteLine(encoding, [&](auto& out) {
    out.Object(priority ? "partial_checkpoint_complete" : "checkpoint_complete", [&] {
      out.Id("last_op_id", Number(last_op));
      if (priority) out.Integer("priority", *priority);
    });
  });
}

Line KeepaliveLine(Encoding encoding, int64_t seconds_left) {
  return WriteLine(encoding, [&](auto& out) { out.Integer("token_expires_in", seconds_left); });
}

Line ErrorLine(Encoding encoding, std::string_view code, int status, std::string_view description,
               std::string_view name) {
  return WriteLine(encoding, [&](auto& out) {
    out.Object("error", [&] {
      out.Text("code", code);
      out.Integer("status", status);
      out.Text("description", description);
      out.Text("name", name);
    });
  });
}

}  // namespace sakia
