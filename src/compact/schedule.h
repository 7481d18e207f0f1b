// When a bucket is worth compacting.
#pragma once

#include <algorithm>

#include "base/clock.h"
#include "store/records.h"

namespace sakia {

struct Schedule {
  // A bucket waits `min_wait` once it has as much waste as live ops, twice that at half as much, and so on.
  // So a busy bucket is not rewritten over and over, and a quiet one still loses its deleted rows within
  // `max_wait`.
  Duration min_wait = std::chrono::seconds(30);
  Duration max_wait = std::chrono::hours(1);

  // Most buckets of most stores never get past this, and so never get an upkeep record.
  static bool IsPristine(const BucketHead& head) { return head.superseding_ops == 0 && head.chunks <= 1; }

  Time NextCheck(const BucketHead& head, const BucketUpkeep& upkeep) const {
    // Reading one more chunk costs a download about as much as this many ops.
    constexpr uint64_t kOpsPerChunk = 4;
    const uint64_t waste =
        head.superseding_ops - upkeep.moved_ops + (kOpsPerChunk * (head.chunks - upkeep.chunks_seen));
    if (waste == 0) return upkeep.queued_at + max_wait;
    const auto wait =
        min_wait * std::max(1.0, static_cast<double>(head.live_rows()) / static_cast<double>(waste));
    return upkeep.queued_at + (wait < max_wait ? std::chrono::floor<Duration>(wait) : max_wait);
  }
};

}  // namespace sakia
