#include "sync/client_buckets.h"

#include <algorithm>
#include <functional>
#include <ranges>

#include "store/bucket_name.h"

namespace sakia {
namespace {

// For one read of the store.
constexpr size_t kMaxBuckets = 64;
constexpr size_t kMaxStoredBytes = size_t{192} << 10;
// A Download stops once its lines come to this.
constexpr size_t kMaxLineBytes = size_t{256} << 10;
// Of the lines that are encoded ahead, for several clients.
constexpr size_t kMaxSharedBytes = size_t{2} << 20;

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
                                                        rules::Resolution& resolution) {
  const std::vector<DefinitionRecord>& definitions = reader.view().config()->definitions;
  std::vector<BucketId> ids;  // Of the resolution's buckets.
  std::vector<BucketId> outdated;
  for (const rules::ResolvedBucket& bucket : resolution.buckets) {
    const BucketId& id = ids.emplace_back(BucketId::Of(definitions[bucket.definition].id, bucket.key));
    if (!bucket.reasons.empty() && !buckets_.contains(id)) outdated.push_back(id);
  }
  const std::vector<BucketId> lost = Lost(resolution, ids);
  const auto stays = [&](const BucketId& id) {
    return buckets_.contains(id) && !std::ranges::binary_search(lost, id);
  };
  if (changes.all_buckets) {
    std::ranges::copy_if(std::views::keys(buckets_), std::back_inserter(outdated), stays);
  } else {
    std::ranges::copy_if(changes.buckets, std::back_inserter(outdated), stays);
  }
  SAKIA_ASSIGN(const std::vector<BucketSummary> summaries, Summaries(reader, outdated));
  read_ahead_.clear();  // It was checked against the old view only.

  Difference difference;
  std::vector<BucketId> updated;
  for (size_t i = 0; i < ids.size(); ++i) {
    rules::ResolvedBucket& wanted = resolution.buckets[i];
    if (wanted.reasons.empty()) continue;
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
  for (const BucketId& id : lost) {
    ListedBucket listed = std::move(buckets_.extract(id).mapped().listed);
    difference.removed.push_back(std::move(listed.name));
    unfinished_.erase({listed.priority, id});
    subscription_.Unwatch({&id, 1});
  }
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

// Reorders `buckets`, so that those which need the store come first.
Result<std::vector<BucketSummary>> ClientBuckets::Summaries(ViewReader& reader,
                                                            std::vector<BucketId>& buckets) const {
  const auto tail_of = [&](const BucketId& id) {
    const auto held = buckets_.find(id);
    return held == buckets_.end() ? nullptr
                                  : reader.view().TailAfter(id, held->second.listed.summary.last_op);
  };
  const auto extended = std::ranges::partition(buckets, std::not_fn(tail_of));
  SAKIA_ASSIGN(std::vector<BucketSummary> summaries, reader.Summaries({buckets.begin(), extended.begin()}));
  for (const BucketId& id : extended) {
    const BucketSummary& old = buckets_.at(id).listed.summary;
    const BucketTail& tail = *tail_of(id);
    summaries.push_back(
        {tail.totals.last_op, tail.totals.checksum, old.count + tail.ops, old.compacted_through});
  }
  return summaries;
}

std::vector<BucketId> ClientBuckets::Lost(const rules::Resolution& resolution,
                                          std::vector<BucketId> ids) const {
  std::vector<BucketId> lost;
  if (resolution.whole) {
    std::ranges::sort(ids);
    std::ranges::set_difference(std::views::keys(buckets_), ids, std::back_inserter(lost));
    return lost;
  }
  for (size_t i = 0; i < ids.size(); ++i) {
    if (resolution.buckets[i].reasons.empty() && buckets_.contains(ids[i])) lost.push_back(ids[i]);
  }
  std::ranges::sort(lost);
  return lost;
}

std::vector<const ListedBucket*> ClientBuckets::All() const {
  std::vector<const ListedBucket*> all;
  all.reserve(buckets_.size());
  for (const auto& [id, bucket] : buckets_) all.push_back(&bucket.listed);
  return all;
}

bool ClientBuckets::HoldsOnlyStrangersTo(const ServedConfig& config) const {
  return !held_.empty() && std::ranges::none_of(config.definitions, [&](const DefinitionRecord& definition) {
    const std::string prefix = BucketName(definition, "");
    const auto first = held_.lower_bound(prefix);
    return first != held_.end() && first->first.starts_with(prefix);
  });
}

std::optional<int> ClientBuckets::priority() const {
  return unfinished_.empty() ? std::nullopt : std::optional(unfinished_.begin()->first);
}

DataRequest ClientBuckets::RequestFor(const BucketId& id, const Bucket& bucket) const {
  const OpId fold = bucket.fold_removes_through > bucket.after ? bucket.fold_removes_through : kNoOp;
  return {{id, bucket.after, bucket.listed.summary.last_op}, fold, encoding_};
}

std::span<const Chunk> ClientBuckets::ChunksAtHand(const View& view, const BucketId& id,
                                                   const Bucket& bucket) const {
  if (const BucketTail* tail = bucket.live ? view.TailAfter(id, bucket.after) : nullptr) return tail->chunks;
  const auto read = read_ahead_.find(id);
  if (read == read_ahead_.end()) return {};
  const std::vector<Chunk>& chunks = read->second;
  const auto next = std::ranges::upper_bound(chunks, bucket.after, {}, &Chunk::last_op);
  // A line cannot begin in a hollow chunk that the read passed over.
  if (next == chunks.end() || next->after > bucket.after) return {};
  return {next, chunks.end()};
}

Status ClientBuckets::ReadAhead(const View& view) {
  const int group = *priority();
  std::vector<ChunkRange> ranges;
  bool live = true;
  for (const auto& [priority, id] : unfinished_ | std::views::take(kMaxBuckets)) {
    const Bucket& bucket = buckets_.at(id);
    if (priority != group || bucket.after >= bucket.listed.summary.last_op) continue;
    ranges.push_back(RequestFor(id, bucket).range);
    live = live && bucket.live;
  }
  // A snapshot of its own, so that it is later than the compaction that `fold_removes_through` counts on.
  SAKIA_ASSIGN(auto chunks,
               ViewReader(hub_.store(), view, /*in_bulk=*/!live).Chunks(ranges, kMaxStoredBytes));
  read_ahead_.clear();
  for (size_t i = 0; i < chunks.size(); ++i) read_ahead_[ranges[i].bucket] = std::move(chunks[i]);
  return {};
}

Result<std::optional<DataLine>> ClientBuckets::NextLine(const View& view, const BucketId& id,
                                                        Bucket& bucket) {
  const DataRequest request = RequestFor(id, bucket);
  if (std::optional<DataLine> cached = hub_.lines().Find(request)) {
    bucket.in_company = true;
    return cached;
  }
  const std::span<const Chunk> chunks = ChunksAtHand(view, id, bucket);
  if (chunks.empty()) return std::nullopt;
  SAKIA_ASSIGN(DataLine data, EncodeData(bucket.listed.name, request, chunks));
  hub_.lines().Add(request, data);
  return data;
}

Result<DataLine> ClientBuckets::ReadLine(const View& view, const BucketId& id, Bucket& bucket) {
  SAKIA_TRY(ReadAhead(view));
  SAKIA_ASSIGN(std::optional<DataLine> data, NextLine(view, id, bucket));
  if (!data) return Error(Code::kCorrupt, "a bucket lacks the ops that its head counts");
  return *std::move(data);
}

Result<DataLine> ClientBuckets::ReadLinesForAll(const View& view, const BucketId& id, Bucket bucket) {
  const DataRequest request = RequestFor(id, bucket);
  return hub_.lines().InTurn(request, [&]() -> Result<DataLine> {
    if (std::optional<DataLine> cached = hub_.lines().Find(request)) return *std::move(cached);
    SAKIA_ASSIGN(DataLine first, ReadLine(view, id, bucket));
    size_t bytes = 0;
    for (std::optional<DataLine> data = first;
         data && data->next_after < request.range.through && bytes < kMaxSharedBytes;) {
      bytes += data->line->size();
      bucket.after = data->next_after;
      SAKIA_ASSIGN(data, NextLine(view, id, bucket));
    }
    return first;
  });
}

Result<size_t> ClientBuckets::Download(const View& view, std::vector<Line>& lines) {
  size_t ops = 0;
  size_t bytes = 0;
  for (const std::optional<int> group = priority(); priority() == group && bytes < kMaxLineBytes;) {
    const BucketId id = unfinished_.begin()->second;
    Bucket& bucket = buckets_.at(id);
    if (bucket.after < bucket.listed.summary.last_op) {
      SAKIA_ASSIGN(std::optional<DataLine> data, NextLine(view, id, bucket));
      if (!data) {
        if (bytes > 0) break;  // What is ready goes out before we wait for the store.
        SAKIA_ASSIGN(data,
                     bucket.in_company ? ReadLinesForAll(view, id, bucket) : ReadLine(view, id, bucket));
      }
      bucket.after = data->next_after;
      ops += data->ops;
      bytes += data->line->size();
      lines.push_back(std::move(data->line));
    }
    if (bucket.after < bucket.listed.summary.last_op) continue;
    bucket.live = true;
    bucket.in_company = false;
    read_ahead_.erase(id);
    unfinished_.erase(unfinished_.begin());
  }
  return ops;
}

}  // namespace sakia
