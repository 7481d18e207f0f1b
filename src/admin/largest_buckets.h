// Finds the buckets with the most rows. No index has them in that order, so it reads every head once, a slice
// at each call, and from then on only those that have changed.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "store/store.h"

namespace sakia {

// Safe to share between threads.
class LargestBuckets {
 public:
  struct Bucket {
    std::string name;  // A long key is cut short.
    uint64_t rows = 0;
    uint64_t ops = 0;  // Ever written.
  };
  struct Ranking {
    std::vector<Bucket> buckets;  // Ten at most, largest first.
    bool complete = true;         // Whether every bucket has been seen.
  };

  Result<Ranking> Read(Store& store);

 private:
  std::mutex mutex_;
  std::optional<ConfigId> config_;
  OpId seen_through_{};
  // Far more than are shown, so that others are at hand when those shrink.
  std::map<BucketId, BucketHead> candidates_;
};

}  // namespace sakia
