// Reads one bucket's chunks for a compaction pass, which mostly moves forward and sometimes jumps.
#pragma once

#include <vector>

#include "store/store.h"

namespace sakia {

// Holds a bounded buffer and no snapshot. It reads further ahead the longer the pass goes without a jump.
class ChunkCursor {
 public:
  // Reads chunks that begin below `through`. `version` is that of the bucket's upkeep record, as the caller
  // has last written it; both references must outlive the cursor. `at_hand` are chunks read at that version.
  ChunkCursor(Store& store, const BucketId& bucket, const uint64_t& version, OpId through,
              std::vector<Chunk> at_hand)
      : store_(store), bucket_(bucket), version_(version), through_(through), buffer_(std::move(at_hand)) {}

  // The first chunk with an op above `after`, though it may pass over hollow ones; null at the end. It lasts
  // until the next call. kStale if another compactor has written to the bucket.
  Result<const Chunk*> Next(OpId after);

 private:
  Status Fill(OpId after);

  Store& store_;
  const BucketId bucket_;
  const uint64_t& version_;
  const OpId through_;
  std::vector<Chunk> buffer_;
  size_t read_ahead_ = 0;
};

}  // namespace sakia
