// Compacts one bucket, at a cost that follows its new ops and not its size.
//
// Each op names the PUT that it supersedes, so the pass needs no set of all rows. It takes the ops written
// since the last pass, a window at a time, collects the ids that they supersede, and then walks the bucket in
// ascending order, visiting only the chunks that it must:
//
//   - A leading run of MOVEs, REMOVEs and superseded PUTs becomes one CLEAR with their summed checksum.
//   - Any other superseded PUT becomes a MOVE with the same id and checksum.
//   - Small chunks in the window, or next to a rewritten one, are merged. With nothing superseded that
//     is all it does.
//
// Every id keeps its running checksum, so a client at any position still verifies the bucket. Each write
// leaves the bucket whole, and raises `valid_from` with it. Ascending order makes a killed pass safe to
// repeat: an op loses its pointer, by becoming a MOVE, only after the op that it points to has become one.
#pragma once

#include <functional>

#include "compact/stats.h"
#include "store/store.h"

namespace sakia {

// These bound a pass's memory, whatever the size of the bucket.
struct PassLimits {
  size_t window_ops = 2'000'000;
  size_t edit_bytes = size_t{1} << 20;
};

struct PlannedEdit {
  BucketEdit edit;
  BucketStats stats;  // What it does, if it applies.
};

// Stores one edit before the pass goes on. It may change the lease fields of the upkeep record.
// kStale if the edit did not apply.
using SaveEdit = std::function<Status(PlannedEdit)>;

// A bucket as one snapshot showed it.
struct BucketState {
  BucketId bucket;
  BucketHead head;
  BucketUpkeep upkeep;
  std::vector<Chunk> first_chunks;  // Any number of them, from its start, to save the pass a read.
};

// Compacts the ops through `target`, the op of a checkpoint. Returns the last edit unsaved, so that those of
// many small buckets can share a write. kStale if another compactor has written to the bucket.
Result<PlannedEdit> CompactBucket(Store& store, BucketState state, OpId target, const PassLimits& limits,
                                  const SaveEdit& save);

}  // namespace sakia
