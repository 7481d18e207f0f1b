// One checkpoint of the config that is being served, shared by all the sessions that are at it.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "rules/plan.h"
#include "store/chunk.h"
#include "store/store.h"

namespace sakia {

struct ServedConfig {
  static Result<std::shared_ptr<const ServedConfig>> Load(Snapshot& snapshot, StreamId stream,
                                                          ConfigId config, std::string_view default_schema);

  StreamId stream{};
  ConfigId id{};
  std::shared_ptr<const rules::Plan> plan;
  std::vector<DefinitionRecord> definitions;  // In the plan's order.
};

// A bucket as of a checkpoint.
struct BucketSummary {
  OpId last_op{};
  uint32_t checksum = 0;
  uint64_t count = 0;  // Of the ops that a download from the start delivers.
  OpId compacted_through{};
};

// What the commit that made a checkpoint appended to one bucket.
struct BucketTail {
  OpId after() const { return chunks.front().after; }

  BucketTotals totals;  // Through its last op.
  uint64_t ops = 0;
  std::vector<Chunk> chunks;
};

// Safe to share between threads.
class View {
 public:
  using Tails = boost::unordered_flat_map<BucketId, BucketTail>;

  View(std::shared_ptr<const ServedConfig> config, Checkpoint checkpoint, PreciseTime source_time,
       Tails tails = {})
      : config_(std::move(config)),
        checkpoint_(std::move(checkpoint)),
        source_time_(source_time),
        tails_(std::move(tails)) {}

  const std::shared_ptr<const ServedConfig>& config() const { return config_; }
  const Checkpoint& checkpoint() const { return checkpoint_; }
  // As Commit::source_time or, if that is not known, when this process learned of the checkpoint.
  PreciseTime source_time() const { return source_time_; }

  // kUnavailable if `serving` was read from an older state of the store, as a deposed primary may give.
  Status CheckReachedBy(const StreamRecord& serving) const;

  // All of the bucket's ops past `after`, if the writer handed them over. They are as first written, so no
  // compaction can overtake them.
  const BucketTail* TailAfter(const BucketId& bucket, OpId after) const {
    const auto found = tails_.find(bucket);
    return found != tails_.end() && found->second.after() == after ? &found->second : nullptr;
  }

 private:
  friend class ViewReader;

  const std::shared_ptr<const ServedConfig> config_;
  const Checkpoint checkpoint_;
  const PreciseTime source_time_;
  const Tails tails_;
  // So that a bucket is read once however many sessions have it.
  mutable std::mutex mutex_;
  mutable boost::unordered_flat_map<BucketId, BucketSummary> summaries_;
};

// Reads the store as of a view, through one later snapshot that it opens on first need. Never keep one while
// waiting on a client. Each call returns kStale if the store no longer has that state, because compaction has
// passed it or another config has taken over: move to a newer view.
class ViewReader {
 public:
  ViewReader(Store& store, const View& view, bool in_bulk = false)
      : store_(store), view_(view), in_bulk_(in_bulk) {}

  const View& view() const { return view_; }

  // Each costs two records and at most one chunk.
  Result<std::vector<BucketSummary>> Summaries(std::span<const BucketId> buckets);
  Result<std::vector<std::vector<LookupRow>>> Lookups(std::span<const LookupQuery> queries, size_t limit);
  // As Snapshot::Chunks. Each range ends at its bucket's last op in the view.
  Result<std::vector<std::vector<Chunk>>> Chunks(std::span<const ChunkRange> ranges, size_t max_bytes);
  // The latest, which may be ahead of the view.
  Result<WriteCheckpoint> WriteCheckpointOf(const ClientId& client);

 private:
  Status Open();
  Result<std::vector<BucketSummary>> ReadSummaries(std::span<const BucketId> buckets);

  Store& store_;
  const View& view_;
  const bool in_bulk_;
  std::unique_ptr<Snapshot> snapshot_;
};

}  // namespace sakia
