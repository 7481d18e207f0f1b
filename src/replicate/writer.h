// Turns changes of rows into ops and index entries, and commits them in batches. This is the only writer, for
// every store and source.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include <future>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/arena.h"
#include "replicate/op_ids.h"
#include "replicate/row_state.h"
#include "store/chunk.h"
#include "store/store.h"

namespace sakia {

// A batch is built in memory, with no transaction open, and stored by one fenced write. Reads see the batch.
// After any error the writer is finished: its job starts again from what the store holds. One thread.
class Writer {
 public:
  // `resume` is the stream's stored resume point.
  Writer(Store& store, const Fence& fence, ResumePoint resume);

  OpIdAllocator& ids() { return ids_; }

  // Reads these rows, or as many as is reasonable, in one round trip, so that Find need not.
  Status Prefetch(std::span<const RowId> rows);
  // Valid until the next Find or Flush.
  Result<RowState> Find(const RowId& row);
  // Stored rows from `from` on; none at the end. Requires: none of those has changed since the last Flush.
  Result<std::vector<RowRecord>> Scan(const RowId& from);

  // Takes a row from `old`, which is its present state, to `now`: emits what differs and nothing else.
  // A zero generation forgets the row. Copies what it keeps, and sets the op ids in `now`.
  Status Change(const RowId& row, const RowState& old, const RowState& now);

  // Whether all is stored, or on its way.
  bool empty() const { return changed_rows_ == 0; }
  // Roughly the memory that the batch holds.
  size_t pending_bytes() const;

  // Stores the batch together with the records in `commit`, whose stream holds the new resume point.
  Status Flush(Commit commit);
  // The same, but the store takes it while the next batch is built. A failure comes out of a later call.
  Status FlushAside(Commit commit, std::launch launch);
  // Notes how that ended, if it has.
  Status Poll();

  // As far as is known to be stored.
  const ResumePoint& durable() const { return durable_; }

 private:
  struct CachedRow {
    std::string_view state;
    bool changed = false;
    bool is_new = false;  // If changed: whether the store lacks it.
  };
  struct PendingBucket {
    BucketId id;
    std::string_view key;
    uint32_t ops = 0;
  };
  struct PendingOp {
    Op op;
    uint32_t bucket;  // Into `buckets_`.
  };

  using Rows = boost::unordered_flat_map<RowId, CachedRow>;
  // A batch on its way to the store. Only `outcome` changes.
  struct Sent {
    Arena arena;
    Rows rows;
    Commit commit;
    std::future<Status> outcome;  // Last, since its destructor waits for the write.
  };

  Status Await();
  // Either of `old` and `now` may be null.
  Status Emit(const RowId& row, const Placement* old, Placement* now);
  void EmitOp(const RowId& row, OpId id, const Placement* old, const Placement* now);
  std::string_view Subkey(const RowId& row, std::string_view client_id);
  std::string_view KeepUnlessSame(std::string_view bytes, std::string_view& last_kept);
  Result<std::vector<Commit::Append>> BuildAppends();
  Status LoadHeads();

  Store& store_;
  const Fence fence_;
  ResumePoint durable_;
  OpIdAllocator ids_;
  OpId flushed_through_ = kLastOp;  // Unknown at first.

  // The batch.
  Arena arena_;     // For its rows and index entries.
  Arena op_arena_;  // For its ops, which are needed only until they are in chunks.
  Rows rows_;
  size_t changed_rows_ = 0;
  boost::unordered_flat_map<BucketId, uint32_t> bucket_numbers_;
  std::vector<PendingBucket> buckets_;
  std::vector<PendingOp> ops_;
  std::vector<ParameterEntry> parameters_;
  Op last_kept_;  // Neighbouring ops mostly have the same table and subkey, and a row's ops the same data.

  // Nobody else writes heads while we hold the lease, so recent ones need not be read again.
  boost::unordered_flat_map<BucketId, BucketHead> heads_;

  RowStateBuffer found_;
  std::string scratch_;
  ChunkWriter chunk_writer_;
  std::unique_ptr<Sent> sent_;
};

}  // namespace sakia
