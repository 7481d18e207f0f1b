#include "sync/hub.h"

#include "base/log.h"

namespace sakia {
namespace {

template <typename Key, typename Visit>
void ForEachWatcher(const std::set<std::pair<Key, Hub::Subscription*>>& index, const Key& key,
                    const Visit& visit) {
  for (auto entry = index.lower_bound({key, nullptr}); entry != index.end() && entry->first == key; ++entry) {
    visit(*entry->second);
  }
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

Status Hub::Refresh() {
  const std::scoped_lock refreshing(refresh_mutex_);
  SAKIA_ASSIGN(const auto snapshot, store_.Read());
  SAKIA_ASSIGN(const std::vector<StreamRecord> streams, snapshot->Streams());
  const StreamRecord* serving = ServingStream(streams);
  if (serving == nullptr)
    return view_ ? Error(Code::kUnavailable, "the stored data has been deleted") : Status();

  if (!view_ || view_->config()->id != serving->active) {
    SAKIA_ASSIGN(auto config,
                 ServedConfig::Load(*snapshot, serving->id, *serving->active, options_.default_schema));
    Publish(std::make_shared<View>(std::move(config), serving->checkpoint), {.all_buckets = true});
  } else if (view_->checkpoint() != serving->checkpoint) {
    SAKIA_CHECK(view_->checkpoint().op <= serving->checkpoint.op);
    SAKIA_ASSIGN(const Changes changes,
                 ReadChanges(*snapshot, serving->id, view_->checkpoint().op, serving->checkpoint.op));
    Publish(std::make_shared<View>(view_->config(), serving->checkpoint), changes);
  }
  return {};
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
  SAKIA_ASSIGN(const std::vector<PartitionId> partitions, snapshot.Partitions(stream));
  for (size_t i = 0; i < partitions.size() && !changes.all_lookups; ++i) {
    SAKIA_ASSIGN(const auto entries, snapshot.ScanParameters(stream, partitions[i], from, to, lookup_limit));
    changes.all_lookups = entries.size() == lookup_limit;
    for (const ParameterChange& entry : entries) changes.lookups.insert(entry.id.lookup);
  }
  return changes;
}

void Hub::Publish(std::shared_ptr<const View> view, const Changes& changes) {
  const std::scoped_lock lock(mutex_);
  view_ = std::move(view);
  if (changes.all_buckets || changes.all_lookups) {
    for (const auto& [client, subscription] : clients_) {
      subscription->Note().Add({.all_buckets = changes.all_buckets, .all_lookups = changes.all_lookups});
    }
  }
  for (const BucketId& bucket : changes.buckets) {
    ForEachWatcher(buckets_, bucket, [&](Subscription& watcher) { watcher.Note().buckets.insert(bucket); });
  }
  for (const LookupId& lookup : changes.lookups) {
    ForEachWatcher(lookups_, lookup, [&](Subscription& watcher) { watcher.Note().lookups.insert(lookup); });
  }
  auto awaited = awaited_positions_.begin();
  for (; awaited != awaited_positions_.end() && awaited->first <= view_->checkpoint().position; ++awaited) {
    awaited->second->Note().write_checkpoint = true;
  }
  awaited_positions_.erase(awaited_positions_.begin(), awaited);
}

void Hub::OnCheckpoint() {
  if (const Status status = Refresh(); !status.ok())
    LogError("cannot read the latest checkpoint: {}", status.message());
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
    if (hub_.view_->checkpoint().op != as_of.checkpoint().op) Note().lookups.insert(lookup);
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
