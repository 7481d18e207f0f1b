// Reads each checkpoint's changes once, and wakes only the sessions that they affect.
#pragma once

#include <boost/unordered/unordered_flat_set.hpp>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "base/alerts.h"
#include "rules/resolver.h"
#include "sync/line_cache.h"
#include "sync/view.h"

namespace sakia {

// What may differ between one view and a later one.
struct Changes {
  boost::unordered_flat_set<BucketId> buckets;
  boost::unordered_flat_set<LookupQuery> lookups;
  bool all_buckets = false;
  bool all_lookups = false;
  bool write_checkpoint = false;

  bool any() const {
    return !buckets.empty() || !lookups.empty() || all_buckets || all_lookups || write_checkpoint;
  }
  void Add(Changes&& more);
  // Past a limit, all lookups count as changed instead.
  void Add(const LookupQuery& lookup);
};

// One for each process. It has no thread: it works on whichever one tells it of a change. Safe to share.
class Hub final : public StoreListener {
 public:
  struct Options {
    std::string default_schema;
    rules::Limits limits;
  };

  class Subscription;

  // `store` must outlive it. The caller makes it the store's listener, and calls Refresh now and then.
  Hub(Store& store, Options options) : store_(store), options_(std::move(options)) {}

  // Moves to the store's latest checkpoint. See View::source_time.
  Status Refresh(PreciseTime source_time = PreciseNow());

  void OnCommit(const Commit& commit) override;
  void OnCheckpoint() override;
  void OnReconnect() override;
  void OnWriteCheckpoints(std::span<const ClientId> clients) override;

  Store& store() { return store_; }
  const rules::Limits& limits() const { return options_.limits; }
  LineCache& lines() { return lines_; }

 private:
  template <typename Key>
  using Index = std::set<std::pair<Key, Subscription*>>;

  Status ReadLatest(PreciseTime source_time);
  void RefreshOrAlert(PreciseTime source_time);
  // False if `commit` alone does not tell what has changed.
  bool FollowDirectly(const Commit& commit, PreciseTime source_time);
  Result<Changes> ReadChanges(Snapshot& snapshot, StreamId stream, OpId from, OpId to);
  void Publish(std::shared_ptr<const View> view, const Changes& changes);

  Store& store_;
  const Options options_;
  LineCache lines_;
  Alerts alerts_;

  std::mutex refresh_mutex_;  // Held across reads of the store, unlike the next. `view_` changes under both.
  std::atomic<uint64_t> refreshes_begun_ = 0;
  uint64_t last_good_refresh_ = 0;
  std::mutex mutex_;
  std::shared_ptr<const View> view_;
  Index<ClientId> clients_;
  Index<BucketId> buckets_;
  Index<LookupId> lookups_;
  Index<Position> awaited_positions_;
};

// One session's interests, and the changes to them that it has not taken yet. Those are sets, so what a
// session holds is bounded however far it falls behind.
class Hub::Subscription {
 public:
  // `wake` is called, with the hub locked, when there comes to be something to take.
  Subscription(Hub& hub, const ClientId& client, std::function<void()> wake);
  ~Subscription();
  Subscription(const Subscription&) = delete;
  Subscription& operator=(const Subscription&) = delete;

  // The newest view, null if no config is active. Adds to `changes` what has changed since the last call.
  std::shared_ptr<const View> Take(Changes& changes);

  // Whether Take would add anything. If not, `wake` is called when it would.
  bool HasChanges();

  // `as_of` is the view at which the caller reads them. If the hub has moved on, they count as changed.
  void Watch(std::span<const BucketId> buckets, const View& as_of);
  void Watch(std::span<const LookupId> lookups, const View& as_of);
  // Required for each, before destruction.
  void Unwatch(std::span<const BucketId> buckets);
  void Unwatch(std::span<const LookupId> lookups);

  // The write checkpoint counts as changed once the hub reaches `position`. Replaces an earlier call.
  void AwaitPosition(const Position& position);

 private:
  friend class Hub;

  // Wakes the session, unless that is pending already, and gives the changes to add to. Requires the hub's
  // lock.
  Changes& Note();

  Hub& hub_;
  const ClientId client_;
  const std::function<void()> wake_;
  Changes changes_;
  bool woken_ = false;
  Position awaited_;
};

}  // namespace sakia
