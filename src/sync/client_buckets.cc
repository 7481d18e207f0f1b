#include "sync/client_buckets.h"

#include <algorithm>

#include "store/bucket_name.h"

namespace sakia {
namespace {

// For one Download.
constexpr size_t kMaxBuckets = 64;
constexpr size_t kMaxStoredBytes = size_t{48} << 10;
constexpr size_t kMaxLineBytes = size_t{256} << 10;

}  // namespace

ClientBuckets::ClientBuckets(Hub& hub, Hub::Subscription& subscription,
                             std::vector<SyncRequest::HeldBucket> held, Encoding encoding)
    : hub_(hub), subscription_(subscription), encoding_(encoding) {
  for (SyncRequest::HeldBucket& bucket : held) held_[std::move(bucket.name)] = bucket.after;
}

ClientBuckets::~ClientBuckets() {
  for (const auto& [id, bucket] : buckets_) subscription_.Unwatch({&id, 1});
}

Result<ClientBuckets::Difference> ClientBuckets::Update(ViewReader& reader, const Changes& changes,
                                                        std::vector<rules::ResolvedBucket>* resolved) {
  const std::vector<DefinitionRecord>& definitions = reader.view().config()->definitions;
  std::vector<BucketId> ids;  // Of `resolved`.
  std::vector<BucketId> outdated;
  if (resolved != nullptr) {
    for (const rules::ResolvedBucket& bucket : *resolved) {
      const BucketId& id = ids.emplace_back(BucketId::Of(definitions[bucket.definition].id, bucket.key));
      if (changes.all_buckets || changes.buckets.contains(id) || !buckets_.contains(id))
        outdated.push_back(id);
    }
  } else if (changes.all_buckets) {
    for (const auto& [id, bucket] : buckets_) outdated.push_back(id);
  } else {
    std::ranges::copy_if(changes.buckets, std::back_inserter(outdated),
                         [&](const BucketId& id) { return buckets_.contains(id); });
  }
  SAKIA_ASSIGN(const std::vector<BucketSummary> summaries, reader.Summaries(outdated));

  Difference difference;
  std::vector<BucketId> updated;
  for (size_t i = 0; i < ids.size(); ++i) {
    rules::ResolvedBucket& wanted = (*resolved)[i];
    const auto [entry, is_new] = buckets_.try_emplace(ids[i]);
    ListedBucket& listed = entry->second.listed;
    if (is_new) {
      listed.name = BucketName(definitions[wanted.definition], wanted.key);
      if (const auto held = held_.find(listed.name); held != held_.end()) entry->second.after = held->second;
      subscription_.Watch({&ids[i], 1}, reader.view());
    } else if (listed.priority == wanted.priority && listed.reasons == wanted.reasons) {
      continue;
    }
    unfinished_.erase({listed.priority, ids[i]});
    listed.priority = wanted.priority;
    listed.reasons = std::move(wanted.reasons);
    updated.push_back(ids[i]);
  }
  if (resolved != nullptr) RemoveAllBut(std::move(ids), difference);
  held_.clear();

  for (size_t i = 0; i < outdated.size(); ++i) {
    Bucket& bucket = buckets_.at(outdated[i]);
    if (summaries[i].last_op == bucket.listed.summary.last_op) continue;
    bucket.listed.summary = summaries[i];
    if (bucket.after == kNoOp) bucket.fold_removes_through = summaries[i].compacted_through;
    updated.push_back(outdated[i]);
  }

  std::ranges::sort(updated);
  updated.erase(std::ranges::unique(updated).begin(), updated.end());
  for (const BucketId& id : updated) {
    const ListedBucket& listed = buckets_.at(id).listed;
    difference.updated.push_back(&listed);
    unfinished_.emplace(listed.priority, id);
  }
  return difference;
}

void ClientBuckets::RemoveAllBut(std::vector<BucketId> kept, Difference& difference) {
  if (kept.size() == buckets_.size()) return;
  std::ranges::sort(kept);
  std::erase_if(buckets_, [&](const auto& entry) {
    const auto& [id, bucket] = entry;
    if (std::ranges::binary_search(kept, id)) return false;
    difference.removed.push_back(bucket.listed.name);
    unfinished_.erase({bucket.listed.priority, id});
    subscription_.Unwatch({&id, 1});
    return true;
  });
}

std::optional<int> ClientBuckets::priority() const {
  return unfinished_.empty() ? std::nullopt : std::optional(unfinished_.begin()->first);
}

DataRequest ClientBuckets::RequestFor(const BucketId& id, const Bucket& bucket) const {
  const OpId fold = bucket.fold_removes_through > bucket.after ? bucket.fold_removes_through : kNoOp;
  return {{id, bucket.after, bucket.listed.summary.last_op}, fold, encoding_};
}

Result<size_t> ClientBuckets::Download(const View& view, std::vector<Line>& lines) {
  const int group = *priority();
  std::vector<std::pair<BucketId, DataLine>> ready;
  std::vector<ChunkRange> to_read;
  size_t bytes = 0;
  for (auto next = unfinished_.begin(); next != unfinished_.end() && next->first == group;) {
    const BucketId& id = next->second;
    const DataRequest request = RequestFor(id, buckets_.at(id));
    if (request.range.after >= request.range.through) {
      next = unfinished_.erase(next);
      continue;
    }
    if (std::optional<DataLine> cached = hub_.lines().Find(request)) {
      bytes += cached->line->size();
      ready.emplace_back(id, *std::move(cached));
    } else {
      to_read.push_back(request.range);
    }
    if (ready.size() + to_read.size() == kMaxBuckets || bytes >= kMaxLineBytes) break;
    ++next;
  }

  if (!to_read.empty() && bytes < kMaxLineBytes) {
    // A snapshot of its own, so that it is later than the compaction that `fold_removes_through` counts on.
    SAKIA_ASSIGN(const auto chunks, ViewReader(hub_.store(), view).Chunks(to_read, kMaxStoredBytes));
    for (size_t i = 0; i < chunks.size() && bytes < kMaxLineBytes; ++i) {
      const Bucket& bucket = buckets_.at(to_read[i].bucket);
      const DataRequest request = RequestFor(to_read[i].bucket, bucket);
      SAKIA_ASSIGN(DataLine data, EncodeData(bucket.listed.name, request, chunks[i]));
      hub_.lines().Add(request, data);
      bytes += data.line->size();
      ready.emplace_back(to_read[i].bucket, std::move(data));
    }
  }

  size_t ops = 0;
  for (auto& [id, data] : ready) {
    Bucket& bucket = buckets_.at(id);
    bucket.after = data.next_after;
    if (bucket.after >= bucket.listed.summary.last_op) unfinished_.erase({group, id});
    ops += data.ops;
    lines.push_back(std::move(data.line));
  }
  return ops;
}

}  // namespace sakia
