// The stored queue of buckets to compact: filling it from what has changed, and working it off.
//
// Replication keeps no compaction state. Changed buckets are found through the index on their last op, from a
// stored position. Finished work leaves the queue, so a killed run resumes where it was.
//
// A compactor leases a bucket before it starts, which only saves others the effort. What keeps the data right
// is that every write is conditional on the version of the bucket's upkeep record.
#pragma once

#include <set>

#include "compact/bucket_pass.h"
#include "compact/schedule.h"
#include "compact/target.h"

namespace sakia {

struct BucketOptions {
  Schedule schedule;
  PassLimits limits;
  size_t discovery_batch = 10'000;
  size_t lease_batch = 256;
  Duration lease = std::chrono::minutes(1);
};

// One thread at a time; any number of them, in any processes, may share a store.
class BucketQueue {
 public:
  enum class Take : uint8_t {
    kDue,       // Buckets whose time has come, or whose lease has run out.
    kUnleased,  // All that nobody is working on.
    kAll,       // Those too: their compactor may be dead, or throttled.
  };

  // The references must outlive it.
  BucketQueue(Store& store, const CompactionTarget& target, const BucketOptions& options, const Pace& pace,
              BucketStats& stats);

  // Queues the buckets that have changed, or brings their checks forward.
  Status Discover();
  // Compacts queued buckets, each at most once.
  Status Drain(Take take);
  // Compacts these, queued or not.
  Status Compact(std::span<const BucketId> buckets);

 private:
  // Returns the buckets that it could not settle.
  Result<std::set<BucketId>> Enqueue(std::unique_ptr<Snapshot> snapshot,
                                     std::span<const BucketChange> changes);
  Status CompactBatch(std::span<const BucketId> buckets, Take take);
  bool MayTake(const BucketUpkeep& upkeep, Take take) const;
  // In ascending order.
  Result<std::vector<BucketState>> Lease(std::span<const BucketId> buckets, Take take);
  // Fills in the chunks of small buckets, with one read, and returns how many of `leased` it got through.
  Result<size_t> ReadSmallBuckets(std::span<BucketState> leased);
  Status CompactLeased(BucketState state, std::vector<PlannedEdit>& finished);
  Status SaveMidway(PlannedEdit planned, std::vector<PlannedEdit>& finished);
  // Empties `edits`, and says whether the last one applied.
  Result<bool> Save(std::vector<PlannedEdit>& edits);

  Store& store_;
  const CompactionTarget& target_;
  const BucketOptions& options_;
  const Pace& pace_;
  BucketStats& stats_;
  // By the store's clock.
  Time started_;
  Time now_;
};

}  // namespace sakia
