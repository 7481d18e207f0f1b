#include "admin/largest_buckets.h"

#include <algorithm>

#include "store/bucket_name.h"

namespace sakia {
namespace {

constexpr size_t kShown = 10;
constexpr size_t kCandidates = 1000;
constexpr size_t kBatch = 5000;
constexpr int kBatchesPerCall = 10;

// Up to `count`, largest first.
std::vector<BucketId> Largest(const std::map<BucketId, BucketHead>& heads, size_t count) {
  std::vector<std::pair<uint64_t, BucketId>> ranked;
  ranked.reserve(heads.size());
  for (const auto& [bucket, head] : heads) ranked.emplace_back(head.live_rows(), bucket);
  std::ranges::sort(ranked, std::greater());
  std::vector<BucketId> largest(std::min(count, ranked.size()));
  for (size_t i = 0; i < largest.size(); ++i) largest[i] = ranked[i].second;
  return largest;
}

}  // namespace

Result<LargestBuckets::Ranking> LargestBuckets::Read(Store& store) {
  const std::scoped_lock lock(mutex_);
  SAKIA_ASSIGN(const auto snapshot, store.Read());
  SAKIA_ASSIGN(const std::vector<StreamRecord> streams, snapshot->Streams());
  const StreamRecord* serving = ServingStream(streams);
  if (serving == nullptr) return Ranking();
  SAKIA_ASSIGN(const ConfigRecord config, snapshot->Config(serving->id, *serving->active));
  if (std::exchange(config_, config.id) != config.id) {
    seen_through_ = kNoOp;
    candidates_.clear();
  }
  const auto definition_of = [&](const BucketId& bucket) {
    return std::ranges::find(config.definitions, bucket.definition, &DefinitionRecord::id);
  };

  Ranking ranking{.complete = false};
  for (int batch = 0; batch < kBatchesPerCall && !ranking.complete; ++batch) {
    SAKIA_ASSIGN(const auto changes, snapshot->ChangedBuckets(serving->id, seen_through_, kBatch));
    ranking.complete = changes.size() < kBatch;
    std::vector<BucketId> buckets;
    for (const BucketChange& change : changes) {
      if (definition_of(change.bucket) != config.definitions.end()) buckets.push_back(change.bucket);
    }
    SAKIA_ASSIGN(std::vector<BucketHead> heads, snapshot->Heads(buckets));
    for (size_t i = 0; i < buckets.size(); ++i) candidates_[buckets[i]] = std::move(heads[i]);
    if (!changes.empty()) seen_through_ = changes.back().last_op;
    std::map<BucketId, BucketHead> kept;
    for (const BucketId& bucket : Largest(candidates_, kCandidates)) kept.insert(candidates_.extract(bucket));
    candidates_ = std::move(kept);
  }
  for (const BucketId& bucket : Largest(candidates_, kShown)) {
    const BucketHead& head = candidates_.at(bucket);
    ranking.buckets.push_back({BucketName(*definition_of(bucket), head.key), head.live_rows(), head.ops});
  }
  return ranking;
}

}  // namespace sakia
