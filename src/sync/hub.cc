#include "sync/hub.h"

#include "base/metrics.h"

namespace sakia {
namespace {

template <typename Key, typename Visit>
void ForEachWatcher(const std::set<std::pair<Key, Hub::Subscription*>>& index, const Key& key,
                    const Visit& visit) {
  for (auto entry = index.lower_bound({key, nullptr}); entry != index.end() && entry->first == key; ++entry) {
    visit(*entry->second);
  }
}

// Copies those of a small commit, and some of a large one.
View::Tails TailsOf(const Commit& commit) {
  constexpr size_t kMaxBytes = size_t{128} << 10;
  View::Tails tails;
  ChunkReader reader;
  size_t bytes = 0;
  for (const auto& [bucket, head, chunks] : commit.buckets) {
    for (const Chunk& chunk : chunks) bytes += sizeof(BucketTail) + chunk.bytes.size();
    if (bytes > kMaxBytes) break;
    if (head.last_op > commit.stream.checkpoint.op || !reader.Open(chunks.front()).ok()) continue;
    tails[bucket] = {{head.last_op, head.checksum, head.ops}, head.ops - reader.before().ops, chunks};
  }
  return tails;
}

}  // namespace

void Changes::Add(Changes&& more) {
  if (buckets.empty()) buckets.swap(more.buckets);
  if (lookups.empty()) lookups.swap(more.lookups);
  buckets.insert(more.buckets.begin(), more.buckets.end());
  lookups.insert(more.lookups.begin(), more.lookups.end());
  all_buckets = all_buckets || more.all_buckets;
  all_lookups = all_lookups || more.all_lookups;
  write_checkpoint = write_checkpoint || more.write_checkpoint;
}

void Changes::Add(const LookupQuery& lookup) {
  constexpr size_t kMostLookups = 10'000;
  all_lookups = all_lookups || lookups.size() >= kMostLookups;
  if (!all_lookups) lookups.insert(lookup);
}

Status Hub::Refresh(PreciseTime source_time) {
  const uint64_t too_early = refreshes_begun_;
  const std::scoped_lock refreshing(refresh_mutex_);
  if (last_good_refresh_ > too_early) return {};  // Callers that waited together share one read.
  const uint64_t number = ++refreshes_begun_;
  SAKIA_TRY(ReadLatest(source_time));
  last_good_refresh_ = number;
  return {};
}

Status Hub::ReadLatest(PreciseTime source_time) {
  SAKIA_ASSIGN(const auto snapshot, store_.Read());
  SAKIA_ASSIGN(const std::vector<StreamRecord> streams, snapshot->Streams());
  const StreamRecord* serving = ServingStream(streams);
  if (serving == nullptr)
    return view_ ? Error(Code::kUnavailable, "the stored data has been deleted") : Status();

  if (view_) SAKIA_TRY(view_->CheckReachedBy(*serving));
  if (!view_ || view_->config()->id != serving->active) {
    SAKIA_ASSIGN(auto config,
                 ServedConfig::Load(*snapshot, serving->id, *serving->active, options_.default_schema));
    Publish(std::make_shared<View>(std::move(config), serving->checkpoint, source_time),
            {.all_buckets = true, .all_lookups = true});
  } else if (view_->checkpoint() != serving->checkpoint) {
    SAKIA_ASSIGN(const Changes changes,
                 ReadChanges(*snapshot, serving->id, view_->checkpoint().op, serving->checkpoint.op));
    Publish(std::make_shared<View>(view_->config(), serving->checkpoint, source_time), changes);
  }
  return {};
}

bool Hub::FollowDirectly(const Commit& commit, PreciseTime source_time) {
  const std::scoped_lock refreshing(refresh_mutex_);
  if (!view_ || view_->config()->id != commit.stream.active) return false;
  const Checkpoint& from = view_->checkpoint();
  const Checkpoint& to = commit.stream.checkpoint;
  if (std::tie(to.op, to.position) <= std::tie(from.op, from.position)) return true;
  if (commit.follows > from.op) return false;

  Changes changes;
  for (const Commit::Append& append : commit.buckets) changes.buckets.insert(append.bucket);
  for (const ParameterEntry& entry : commit.parameters)
    changes.lookups.insert({entry.id.lookup, entry.id.row});
  Publish(std::make_shared<View>(view_->config(), to, source_time, TailsOf(commit)), changes);
  return true;
}

Result<Changes> Hub::ReadChanges(Snapshot& snapshot, StreamId stream, OpId from, OpId to) {
  Changes changes;
  if (from == to) return changes;

  // Past these, it is less work for the sessions to check all that they have.
  constexpr size_t kAlwaysRead = 1000;
  std::unique_lock lock(mutex_);
  const size_t bucket_limit = kAlwaysRead + buckets_.size();
  const size_t lookup_limit = kAlwaysRead + (10 * lookups_.size());
  lock.unlock();

  // This includes buckets that changed only after `to`, which cannot be told from those that changed twice.
  SAKIA_ASSIGN(const auto buckets, snapshot.ChangedBuckets(stream, from, bucket_limit));
  changes.all_buckets = buckets.size() == bucket_limit;
  for (const BucketChange& change : buckets) changes.buckets.insert(change.bucket);

  // Below the fence, a tombstone that we have not seen may have been deleted, and with it all trace of a
  // revocation.
  SAKIA_ASSIGN(const std::optional<StreamUpkeep> upkeep, snapshot.Upkeep(stream));
  changes.all_lookups = !upkeep || from < upkeep->checkpoint_changes_invalid_before;
  if (changes.all_lookups) Count(Counter::kFenceInvalidations);
  SAKIA_ASSIGN(const std::vector<PartitionId> partitions, snapshot.Partitions(stream));
  for (size_t i = 0; i < partitions.size() && !changes.all_lookups; ++i) {
    SAKIA_ASSIGN(const auto entries, snapshot.ScanParameters(stream, partitions[i], from, to, lookup_limit));
    changes.all_lookups = entries.size() == lookup_limit;
    for (const ParameterChange& entry : entries) changes.lookups.insert({entry.id.lookup, entry.id.row});
  }
  return changes;
}

void Hub::Publish(std::shared_ptr<const View> view, const Changes& changes) {
  const std::scoped_lock lock(mutex_);
  view_ = std::move(view);
  if (changes.all_buckets || changes.all_lookups) {
    for (const auto& [client, subscription] : clients_) {
      subscription->Note().Add(
          Changes{.all_buckets = changes.all_buckets, .all_lookups = changes.all_lookups});
    }
  }
  for (const BucketId& bucket : changes.buckets) {
    ForEachWatcher(buckets_, bucket, [&](Subscription& watcher) { watcher.Note().buckets.insert(bucket); });
  }
  for (const LookupQuery& changed : changes.lookups) {
    ForEachWatcher(lookups_, changed.lookup, [&](Subscription& watcher) { watcher.Note().Add(changed); });
  }
  auto awaited = awaited_positions_.begin();
  for (; awaited != awaited_positions_.end() && awaited->first <= view_->checkpoint().position; ++awaited) {
    awaited->second->Note().write_checkpoint = true;
  }
  awaited_positions_.erase(awaited_positions_.begin(), awaited);
}

void Hub::OnCommit(const Commit& commit) {
  const PreciseTime source_time = commit.source_time.value_or(PreciseNow());
  if (commit.stream.active && !FollowDirectly(commit, source_time)) RefreshOrAlert(source_time);
}

void Hub::OnReconnect() {
  OnCheckpoint();
  const std::scoped_lock lock(mutex_);
  for (const auto& [client, subscription] : clients_) subscription->Note().write_checkpoint = true;
}

void Hub::OnCheckpoint() { RefreshOrAlert(PreciseNow()); }

void Hub::RefreshOrAlert(PreciseTime source_time) {
  if (const Status status = Refresh(source_time); status.ok()) {
    alerts_.Clear();
  } else {
    alerts_.Set(LogLevel::kError, fmt::format("cannot read the latest checkpoint: {}", status.message()));
  }
}

void Hub::OnWriteCheckpoints(std::span<const ClientId> clients) {
  const std::scoped_lock lock(mutex_);
  for (const ClientId& client : clients) {
    ForEachWatcher(clients_, client, [](Subscription& watcher) { watcher.Note().write_checkpoint = true; });
  }
}

Hub::Subscription::Subscription(Hub& hub, const ClientId& client, std::function<void()> wake)
    : hub_(hub), client_(client), wake_(std::move(wake)) {
  const std::scoped_lock lock(hub_.mutex_);
  hub_.clients_.emplace(client_, this);
}

Hub::Subscription::~Subscription() {
  const std::scoped_lock lock(hub_.mutex_);
  hub_.clients_.erase({client_, this});
  hub_.awaited_positions_.erase({awaited_, this});
}

Changes& Hub::Subscription::Note() {
  if (!std::exchange(woken_, true)) wake_();
  return changes_;
}

std::shared_ptr<const View> Hub::Subscription::Take(Changes& changes) {
  const std::scoped_lock lock(hub_.mutex_);
  changes.Add(std::exchange(changes_, {}));
  woken_ = false;
  return hub_.view_;
}

bool Hub::Subscription::HasChanges() {
  const std::scoped_lock lock(hub_.mutex_);
  return woken_;
}

void Hub::Subscription::Watch(std::span<const BucketId> buckets, const View& as_of) {
  for (const BucketId& bucket : buckets) {
    const std::scoped_lock lock(hub_.mutex_);  // Each time, so that a large client does not hold up commits.
    hub_.buckets_.emplace(bucket, this);
    if (hub_.view_->checkpoint().op != as_of.checkpoint().op) Note().buckets.insert(bucket);
  }
}

void Hub::Subscription::Watch(std::span<const LookupId> lookups, const View& as_of) {
  for (const LookupId& lookup : lookups) {
    const std::scoped_lock lock(hub_.mutex_);
    hub_.lookups_.emplace(lookup, this);
    if (hub_.view_->checkpoint().op != as_of.checkpoint().op) Note().Add(LookupQuery{lookup});
  }
}

void Hub::Subscription::Unwatch(std::span<const BucketId> buckets) {
  for (const BucketId& bucket : buckets) {
    const std::scoped_lock lock(hub_.mutex_);
    hub_.buckets_.erase({bucket, this});
  }
}

void Hub::Subscription::Unwatch(std::span<const LookupId> lookups) {
  for (const LookupId& lookup : lookups) {
    const std::scoped_lock lock(hub_.mutex_);
    hub_.lookups_.erase({lookup, this});
  }
}

void Hub::Subscription::AwaitPosition(const Position& position) {
  const std::scoped_lock lock(hub_.mutex_);
  hub_.awaited_positions_.erase({awaited_, this});
  awaited_ = position;
  if (position <= hub_.view_->checkpoint().position) {
    Note().write_checkpoint = true;
  } else {
    hub_.awaited_positions_.emplace(position, this);
  }
}

}  // namespace sakia
