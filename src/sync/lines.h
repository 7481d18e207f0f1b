// The lines of the sync protocol, as NDJSON.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rules/resolver.h"
#include "sync/session.h"
#include "sync/view.h"

namespace sakia {

// A bucket as a checkpoint announces it.
struct ListedBucket {
  std::string name;
  int priority = 0;
  std::vector<rules::Reason> reasons;
  BucketSummary summary;
};

struct CheckpointHeader {
  OpId last_op{};
  uint64_t write_checkpoint = 0;  // Zero for none.
};

Line CheckpointLine(const CheckpointHeader& header, std::span<const ListedBucket* const> buckets,
                    const rules::Plan& plan, std::span<const rules::ResolvedStream> streams);
Line DiffLine(const CheckpointHeader& header, std::span<const ListedBucket* const> updated,
              std::span<const std::string> removed);
// With a priority, a partial completion.
Line CompleteLine(OpId last_op, std::optional<int> priority);

// Everything that decides what a `data` line may say.
struct DataRequest {
  ChunkRange range;
  // REMOVEs through this are folded too, because the client has never had their PUTs.
  OpId fold_removes_through{};
  Encoding encoding{};

  friend bool operator==(const DataRequest&, const DataRequest&) = default;
  friend size_t hash_value(const DataRequest& request) {
    return hash_value(request.range.bucket) + (Number(request.range.after) * 31) +
           Number(request.range.through);
  }
};

struct DataLine {
  Line line;
  OpId next_after{};
  size_t ops = 0;
};

// The first line for `request`, from `chunks` as Snapshot::Chunks gave them. Its MOVEs, those of the hollow
// chunks that were left out included, become one op with their summed checksum, at the last one's id and
// place.
Result<DataLine> EncodeData(std::string_view bucket_name, const DataRequest& request,
                            std::span<const Chunk> chunks);

}  // namespace sakia
