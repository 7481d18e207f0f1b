#include "sync/view.h"

namespace sakia {
namespace {

constexpr size_t kSharedSummaries = 20'000;

Status Overtaken() { return Error(Code::kStale, "compaction has passed this checkpoint"); }

}  // namespace

Result<std::shared_ptr<const ServedConfig>> ServedConfig::Load(Snapshot& snapshot, StreamId stream,
                                                               ConfigId config,
                                                               std::string_view default_schema) {
  SAKIA_ASSIGN(const ConfigRecord record, snapshot.Config(stream, config));
  SAKIA_ASSIGN(auto plan, rules::CompilePlan(record.text, default_schema, "the stored sync config"));
  ServedConfig served{stream, config, plan};
  for (const rules::Definition& definition : plan->definitions()) {
    const DefinitionRecord* stored = record.Find(definition.fingerprint);
    if (stored == nullptr) {
      return Error(Code::kUnavailable,
                   "the stored data does not fit this release, and is being replicated again");
    }
    served.definitions.push_back(*stored);
  }
  return std::make_shared<const ServedConfig>(std::move(served));
}

Status View::CheckReachedBy(const StreamRecord& serving) const {
  if (std::tie(serving.id, serving.checkpoint.op) >= std::tie(config_->stream, checkpoint_.op)) return {};
  return Error(Code::kUnavailable,
               "the storage is behind a checkpoint that it once had. If it was restored from a backup, "
               "restart Sakia.");
}

Status ViewReader::Open() {
  if (snapshot_) return {};
  SAKIA_ASSIGN(auto snapshot, in_bulk_ ? store_.ReadInBulk() : store_.Read());
  SAKIA_ASSIGN(const std::vector<StreamRecord> streams, snapshot->Streams());
  const StreamRecord* serving = ServingStream(streams);
  if (serving == nullptr || serving->active != view_.config()->id) {
    return Error(Code::kStale, "another sync config has taken over");
  }
  SAKIA_TRY(view_.CheckReachedBy(*serving));
  snapshot_ = std::move(snapshot);
  return {};
}

Result<std::vector<BucketSummary>> ViewReader::Summaries(std::span<const BucketId> buckets) {
  std::vector<BucketSummary> summaries(buckets.size());
  std::vector<BucketId> missing;
  std::vector<size_t> places;
  {
    const std::scoped_lock lock(view_.mutex_);
    for (size_t i = 0; i < buckets.size(); ++i) {
      if (const auto found = view_.summaries_.find(buckets[i]); found != view_.summaries_.end()) {
        summaries[i] = found->second;
      } else {
        missing.push_back(buckets[i]);
        places.push_back(i);
      }
    }
  }
  if (missing.empty()) return summaries;

  SAKIA_ASSIGN(const std::vector<BucketSummary> read, ReadSummaries(missing));
  const std::scoped_lock lock(view_.mutex_);
  for (size_t i = 0; i < read.size(); ++i) {
    summaries[places[i]] = read[i];
    if (view_.summaries_.size() < kSharedSummaries) view_.summaries_.emplace(missing[i], read[i]);
  }
  return summaries;
}

Result<std::vector<BucketSummary>> ViewReader::ReadSummaries(std::span<const BucketId> buckets) {
  SAKIA_TRY(Open());
  SAKIA_ASSIGN(const std::vector<BucketHead> heads, snapshot_->Heads(buckets));
  SAKIA_ASSIGN(const std::vector<BucketUpkeep> upkeep, snapshot_->Upkeep(buckets));
  const OpId checkpoint = view_.checkpoint().op;

  std::vector<BucketSummary> summaries;
  ChunkReader reader;
  for (size_t i = 0; i < buckets.size(); ++i) {
    if (upkeep[i].valid_from > checkpoint) return Overtaken();
    BucketTotals totals{heads[i].last_op, heads[i].checksum, heads[i].ops};
    if (totals.last_op > checkpoint) {
      // The chunk with the first later op knows all that came before it.
      const ChunkRange next{buckets[i], checkpoint, After(checkpoint)};
      SAKIA_ASSIGN(const auto chunks, snapshot_->Directories({&next, 1}, 1));
      if (chunks[0].empty()) return Error(Code::kCorrupt, "a bucket lacks the ops that its head counts");
      SAKIA_TRY(reader.Open(chunks[0][0]));
      totals = reader.TotalsThrough(checkpoint);
    }
    const uint64_t folded = std::min(totals.ops, upkeep[i].moved_ops + upkeep[i].spent_removes);
    summaries.push_back({totals.last_op, totals.checksum, totals.ops - folded, upkeep[i].compacted_through});
  }
  return summaries;
}

Result<std::vector<std::vector<LookupRow>>> ViewReader::Lookups(std::span<const LookupQuery> queries,
                                                                size_t limit) {
  SAKIA_TRY(Open());
  SAKIA_ASSIGN(const std::optional<StreamUpkeep> upkeep, snapshot_->Upkeep(view_.config()->stream));
  if (!upkeep || upkeep->checkpoint_changes_invalid_before > view_.checkpoint().op) return Overtaken();
  return snapshot_->Lookups(queries, view_.checkpoint().op, limit);
}

Result<std::vector<std::vector<Chunk>>> ViewReader::Chunks(std::span<const ChunkRange> ranges,
                                                           size_t max_bytes) {
  SAKIA_TRY(Open());
  auto read = snapshot_->Chunks(ranges, max_bytes);
  while (read.status().code() == Code::kStale) {
    snapshot_.reset();
    SAKIA_TRY(Open());
    read = snapshot_->Chunks(ranges, max_bytes);
  }
  SAKIA_ASSIGN(auto chunks, std::move(read));
  std::vector<BucketId> buckets;
  for (const ChunkRange& range : ranges.first(chunks.size())) buckets.push_back(range.bucket);
  SAKIA_ASSIGN(const std::vector<BucketUpkeep> upkeep, snapshot_->Upkeep(buckets));
  for (size_t i = 0; i < buckets.size(); ++i) {
    // A row would be missing: its old op is a MOVE, and its new one lies past the view.
    if (upkeep[i].valid_from > ranges[i].through) return Overtaken();
  }
  return chunks;
}

Result<WriteCheckpoint> ViewReader::WriteCheckpointOf(const ClientId& client) {
  SAKIA_TRY(Open());
  return snapshot_->WriteCheckpointOf(client);
}

}  // namespace sakia
