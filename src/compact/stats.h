// What compaction has done, and how it gives way.
#pragma once

#include <cstdint>
#include <functional>

#include "base/status.h"

namespace sakia {

// Called between batches, with no snapshot open. It may sleep, to throttle, or return an error to end the
// run.
using Pace = std::function<Status()>;

struct ParameterStats {
  uint64_t scanned = 0;
  uint64_t deleted = 0;
};

struct BucketStats {
  uint64_t buckets_seen = 0;  // Found changed.
  uint64_t buckets_compacted = 0;
  uint64_t ops_scanned = 0;
  uint64_t rows_dropped = 0;  // Superseded PUTs.
  uint64_t chunks_replaced = 0;
  uint64_t chunks_written = 0;
  uint64_t bytes_replaced = 0;
  uint64_t bytes_written = 0;
  uint64_t objects_deleted = 0;

  BucketStats& operator+=(const BucketStats& more) {
    buckets_seen += more.buckets_seen;
    buckets_compacted += more.buckets_compacted;
    ops_scanned += more.ops_scanned;
    rows_dropped += more.rows_dropped;
    chunks_replaced += more.chunks_replaced;
    chunks_written += more.chunks_written;
    bytes_replaced += more.bytes_replaced;
    bytes_written += more.bytes_written;
    objects_deleted += more.objects_deleted;
    return *this;
  }
};

struct CleanupStats {
  uint64_t configs = 0;
  uint64_t checkpoint_requests = 0;
};

}  // namespace sakia
