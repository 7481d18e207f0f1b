#include "compact/cleanup.h"

namespace sakia {

Status CleanUp(Store& store, Duration request_retention, const Pace& pace, CleanupStats& stats) {
  SAKIA_ASSIGN(auto snapshot, store.Read());
  SAKIA_ASSIGN(const std::vector<StreamRecord> streams, snapshot->Streams());
  snapshot.reset();
  for (const StreamRecord& stream : streams) {
    for (bool gone = !stream.retired; !gone;) {
      SAKIA_ASSIGN(gone, store.PurgeStream(stream.id));
      stats.streams += gone ? 1 : 0;
      SAKIA_TRY(pace());
    }
  }

  constexpr size_t kBatch = 1000;
  SAKIA_ASSIGN(const Time now, store.Now());
  while (true) {
    SAKIA_ASSIGN(const uint64_t expired, store.ExpireWriteCheckpoints(now - request_retention, kBatch));
    stats.checkpoint_requests += expired;
    if (expired < kBatch) return {};
    SAKIA_TRY(pace());
  }
}

}  // namespace sakia
