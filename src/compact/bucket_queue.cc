#include "compact/bucket_queue.h"

#include <algorithm>

#include "store/chunk.h"

namespace sakia {

BucketQueue::BucketQueue(Store& store, const CompactionTarget& target, const BucketOptions& options,
                         const Pace& pace, BucketStats& stats)
    : store_(store), target_(target), options_(options), pace_(pace), stats_(stats) {}

Status BucketQueue::Discover() {
  SAKIA_ASSIGN(auto snapshot, store_.Read());
  SAKIA_ASSIGN(const std::optional<StreamUpkeep> upkeep, snapshot->Upkeep(target_.stream));
  if (!upkeep) return {};

  bool all_settled = true;
  // Not only up to the target: a bucket that never stops changing is always past it. A bounded number of
  // batches past it, though, or heavy replication could keep us here for ever. The next run goes on from
  // there.
  constexpr int kBatchesPastTarget = 100;
  int batches_past_target = 0;
  for (OpId position = upkeep->queued_through;;) {
    SAKIA_ASSIGN(const auto changes,
                 snapshot->ChangedBuckets(target_.stream, position, options_.discovery_batch));
    if (changes.empty()) return {};
    stats_.buckets_seen += changes.size();
    SAKIA_ASSIGN(const std::set<BucketId> unsettled, Enqueue(std::move(snapshot), changes));

    // The stored position stops short of a bucket that we had to leave, so that the next run meets it again.
    OpId settled_through = kNoOp;
    for (const BucketChange& change : changes) {
      all_settled = all_settled && !unsettled.contains(change.bucket);
      if (all_settled) settled_through = change.last_op;
    }
    if (settled_through != kNoOp)
      SAKIA_TRY(store_.RaiseUpkeep(target_.stream, {.queued_through = settled_through}));

    position = changes.back().last_op;
    batches_past_target += position > target_.checkpoint ? 1 : 0;
    if (changes.size() < options_.discovery_batch || batches_past_target == kBatchesPastTarget) return {};
    SAKIA_TRY(pace_());
    SAKIA_ASSIGN(snapshot, store_.Read());
  }
}

Result<std::set<BucketId>> BucketQueue::Enqueue(std::unique_ptr<Snapshot> snapshot,
                                                std::span<const BucketChange> changes) {
  std::vector<BucketId> buckets;
  for (const BucketChange& change : changes) buckets.push_back(change.bucket);
  SAKIA_ASSIGN(std::vector<BucketHead> all_heads, snapshot->Heads(buckets));
  std::vector<BucketHead> heads;
  buckets.clear();
  for (size_t i = 0; i < changes.size(); ++i) {
    if (Schedule::IsPristine(all_heads[i])) continue;
    buckets.push_back(changes[i].bucket);
    heads.push_back(std::move(all_heads[i]));
  }
  SAKIA_ASSIGN(const std::vector<BucketUpkeep> stored, snapshot->Upkeep(buckets));
  snapshot.reset();
  SAKIA_ASSIGN(now_, store_.Now());

  std::set<BucketId> unsettled;
  std::vector<BucketEdit> edits;
  for (size_t i = 0; i < buckets.size(); ++i) {
    if (heads[i].last_op <= stored[i].compacted_through) continue;
    // Its compactor may have read an older head, and be about to take it off the queue.
    if (stored[i].leased) {
      unsettled.insert(buckets[i]);
      continue;
    }
    BucketUpkeep upkeep = stored[i];
    if (!upkeep.next_check) upkeep.queued_at = now_;
    upkeep.next_check = options_.schedule.NextCheck(heads[i], upkeep);
    ++upkeep.version;
    if (!stored[i].next_check || upkeep.next_check < stored[i].next_check)
      edits.push_back({buckets[i], upkeep});
  }
  if (edits.empty()) return unsettled;

  SAKIA_ASSIGN(const std::vector<bool> applied, store_.EditBuckets(edits));
  for (size_t i = 0; i < edits.size(); ++i) {
    if (!applied[i]) unsettled.insert(edits[i].bucket);
  }
  return unsettled;
}

Status BucketQueue::Drain(Take take) {
  SAKIA_ASSIGN(started_, store_.Now());
  for (QueuedBucket position;;) {
    SAKIA_ASSIGN(auto snapshot, store_.Read());
    SAKIA_ASSIGN(std::vector<QueuedBucket> queued, snapshot->Queue(position, options_.lease_batch));
    snapshot.reset();
    if (take == Take::kDue)
      std::erase_if(queued, [&](const QueuedBucket& entry) { return entry.next_check > started_; });
    if (queued.empty()) return {};
    position = queued.back();

    std::vector<BucketId> buckets;
    for (const QueuedBucket& entry : queued) {
      // Others belong to a stream that is on its way out.
      if (std::ranges::count(target_.definitions, entry.bucket.definition, &DefinitionRecord::id) != 0) {
        buckets.push_back(entry.bucket);
      }
    }
    SAKIA_TRY(CompactBatch(buckets, take));
  }
}

Status BucketQueue::Compact(std::span<const BucketId> buckets) {
  SAKIA_ASSIGN(started_, store_.Now());
  return CompactBatch(buckets, Take::kAll);
}

bool BucketQueue::MayTake(const BucketUpkeep& upkeep, Take take) const {
  if (!upkeep.leased && upkeep.compacted_through >= target_.checkpoint) return false;
  if (upkeep.next_check <= now_) return true;
  if (!upkeep.leased) return take != Take::kDue;
  // Never one that was leased since we started, or two runs could take it from each other for ever.
  return take == Take::kAll && upkeep.next_check <= started_ + options_.lease;
}

Status BucketQueue::CompactBatch(std::span<const BucketId> buckets, Take take) {
  SAKIA_ASSIGN(std::vector<BucketState> leased, Lease(buckets, take));
  std::vector<PlannedEdit> finished;
  size_t bytes = 0;
  for (size_t i = 0, read_through = 0; i < leased.size(); ++i) {
    if (i == read_through) {
      SAKIA_ASSIGN(const size_t read, ReadSmallBuckets(std::span(leased).subspan(i)));
      read_through += read;
    }
    const Status status = CompactLeased(std::move(leased[i]), finished);
    if (status.code() == Code::kStale) continue;
    SAKIA_TRY(status);
    bytes += finished.back().stats.bytes_replaced;
    if (bytes < options_.limits.edit_bytes) continue;
    SAKIA_TRY(Save(finished).status());
    bytes = 0;
  }
  return Save(finished).status();
}

Result<size_t> BucketQueue::ReadSmallBuckets(std::span<BucketState> leased) {
  std::vector<size_t> places;
  std::vector<BucketId> buckets;
  std::vector<ChunkRange> ranges;
  for (size_t i = 0; i < leased.size(); ++i) {
    const auto& [bucket, head, upkeep, chunks] = leased[i];
    if (head.ops - upkeep.moved_ops - upkeep.spent_removes > ChunkWriter::kMaxOps) continue;
    places.push_back(i);
    buckets.push_back(bucket);
    ranges.push_back({bucket, kNoOp, std::min(head.last_op, target_.checkpoint)});
  }
  if (ranges.empty()) return leased.size();

  SAKIA_ASSIGN(const auto snapshot, store_.ReadInBulk());
  SAKIA_ASSIGN(const std::vector<BucketUpkeep> stored, snapshot->Upkeep(buckets));
  auto read = snapshot->Chunks(ranges, 4 * options_.limits.edit_bytes);
  if (read.status().code() == Code::kStale) return leased.size();  // Each pass then reads for itself.
  SAKIA_ASSIGN(auto chunks, std::move(read));
  for (size_t i = 0; i < chunks.size(); ++i) {
    BucketState& state = leased[places[i]];
    if (stored[i].version == state.upkeep.version) state.first_chunks = std::move(chunks[i]);
  }
  return chunks.size() == ranges.size() ? leased.size() : places[chunks.size()];
}

Result<std::vector<BucketState>> BucketQueue::Lease(std::span<const BucketId> buckets, Take take) {
  SAKIA_ASSIGN(now_, store_.Now());
  SAKIA_ASSIGN(auto snapshot, store_.Read());
  SAKIA_ASSIGN(std::vector<BucketUpkeep> stored, snapshot->Upkeep(buckets));
  snapshot.reset();

  std::vector<BucketEdit> edits;
  for (size_t i = 0; i < buckets.size(); ++i) {
    BucketUpkeep& upkeep = stored[i];
    if (!MayTake(upkeep, take)) continue;
    ++upkeep.version;
    upkeep.leased = true;
    upkeep.next_check = now_ + options_.lease;
    edits.push_back({buckets[i], upkeep});
  }
  std::vector<BucketState> leased;
  if (edits.empty()) return leased;
  std::ranges::sort(edits, {}, &BucketEdit::bucket);
  SAKIA_ASSIGN(const std::vector<bool> applied, store_.EditBuckets(edits));

  // Only now, so that they hold every change that Discover has taken as covered by the queue.
  std::vector<BucketId> ours;
  for (size_t i = 0; i < edits.size(); ++i) {
    if (!applied[i]) continue;
    ours.push_back(edits[i].bucket);
    leased.push_back({edits[i].bucket, {}, edits[i].upkeep});
  }
  SAKIA_ASSIGN(snapshot, store_.Read());
  SAKIA_ASSIGN(std::vector<BucketHead> heads, snapshot->Heads(ours));
  for (size_t i = 0; i < heads.size(); ++i) leased[i].head = std::move(heads[i]);
  return leased;
}

Status BucketQueue::CompactLeased(BucketState state, std::vector<PlannedEdit>& finished) {
  const BucketHead head = state.head;
  const SaveEdit save = [&](PlannedEdit planned) { return SaveMidway(std::move(planned), finished); };
  SAKIA_ASSIGN(PlannedEdit last,
               CompactBucket(store_, std::move(state), target_.checkpoint, options_.limits, save));
  BucketUpkeep& upkeep = last.edit.upkeep;
  upkeep.leased = false;
  upkeep.queued_at = now_;
  upkeep.next_check.reset();
  if (head.last_op > upkeep.compacted_through) upkeep.next_check = options_.schedule.NextCheck(head, upkeep);
  finished.push_back(std::move(last));
  return {};
}

Status BucketQueue::SaveMidway(PlannedEdit planned, std::vector<PlannedEdit>& finished) {
  SAKIA_ASSIGN(now_, store_.Now());
  planned.edit.upkeep.next_check = now_ + options_.lease;
  finished.push_back(std::move(planned));
  SAKIA_ASSIGN(const bool applied, Save(finished));
  return applied ? Status() : Error(Code::kStale, "another compactor has taken the bucket");
}

Result<bool> BucketQueue::Save(std::vector<PlannedEdit>& edits) {
  std::vector<bool> applied = {true};
  if (!edits.empty()) {
    std::vector<BucketEdit> writes;
    writes.reserve(edits.size());
    for (PlannedEdit& planned : edits) writes.push_back(std::move(planned.edit));
    SAKIA_ASSIGN(applied, store_.EditBuckets(writes));
  }
  for (size_t i = 0; i < edits.size(); ++i) {
    if (applied[i]) stats_ += edits[i].stats;
  }
  edits.clear();
  SAKIA_TRY(pace_());
  return static_cast<bool>(applied.back());
}

}  // namespace sakia
