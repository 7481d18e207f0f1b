// The storage interface: a few batched primitives, with no rule of replication or compaction in them.
// contract_test.cc tests every implementation against what is promised here.
//
// Any call may fail with kUnavailable, after which a write may or may not have landed, or with kCorrupt.
// A write that returns OK is durable, and visible to every snapshot opened afterwards.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/status.h"
#include "store/records.h"

namespace sakia {

// Proof of holding a stream's lease. It is checked inside each write: a job can stall past its lease between
// any two lines, so an earlier check proves nothing.
struct Fence {
  StreamId stream{};
  uint64_t epoch = 0;
};

struct ChunkRange {
  BucketId bucket;
  OpId after{};
  OpId through{};

  friend bool operator==(const ChunkRange&, const ChunkRange&) = default;
};

struct BucketChange {
  BucketId bucket;
  OpId last_op{};
};

// All the source rows under a lookup, or one.
struct LookupQuery {
  LookupId lookup;
  std::optional<Digest> row;

  Digest first_row() const { return row.value_or(Digest()); }
  Digest last_row() const { return row.value_or(Digest{UINT64_MAX, UINT64_MAX}); }

  friend auto operator<=>(const LookupQuery&, const LookupQuery&) = default;
  friend size_t hash_value(const LookupQuery& query) {
    return hash_value(query.lookup) ^ query.first_row().low;
  }
};

struct LookupRow {
  Digest row;
  std::string values;

  friend bool operator==(const LookupRow&, const LookupRow&) = default;
};

struct ParameterChange {
  ParameterId id;
  bool tombstone = false;
  bool supersedes = true;  // As in ParameterEntry. A store that does not know says true.
};

// The entries of some source rows under one lookup, each below an op id.
struct ParameterHistory {
  struct Row {
    Digest row;
    OpId before{};
  };

  LookupId lookup;
  std::vector<Row> rows;
};

struct QueuedBucket {
  Time next_check;
  BucketId bucket;

  friend auto operator<=>(const QueuedBucket&, const QueuedBucket&) = default;
};

// The store at one moment, no later than its first read. It may pin a connection or old versions, so never
// hold one while waiting on a client. One thread at a time. Results are in the order of the arguments unless
// noted.
class Snapshot {
 public:
  virtual ~Snapshot() = default;

  // Ascending.
  virtual Result<std::vector<StreamRecord>> Streams() = 0;
  // Ascending.
  virtual Result<std::vector<ConfigRecord>> Configs(StreamId stream) = 0;
  // kStale if it has been deleted.
  Result<ConfigRecord> Config(StreamId stream, ConfigId id) {
    SAKIA_ASSIGN(std::vector<ConfigRecord> configs, Configs(stream));
    const auto found = std::ranges::find(configs, id, &ConfigRecord::id);
    if (found == configs.end()) return Error(Code::kStale, "sync config {} is no longer stored", Number(id));
    return std::move(*found);
  }
  virtual Result<std::vector<TableRecord>> Tables(StreamId stream) = 0;
  // Nothing once the stream has been purged.
  virtual Result<std::optional<StreamUpkeep>> Upkeep(StreamId stream) = 0;

  // An empty state for a row that has none. Once it has about `max_bytes` it gives nothing for the rest.
  virtual Result<std::vector<std::optional<std::string>>> Rows(StreamId stream, std::span<const RowId> rows,
                                                               size_t max_bytes) = 0;
  // Up to `limit` rows from `from` on, in key order. Large rows may cut it shorter; only none means the end.
  virtual Result<std::vector<RowRecord>> ScanRows(StreamId stream, RowId from, size_t limit) = 0;

  // Both are zero for a bucket that has no such record.
  virtual Result<std::vector<BucketHead>> Heads(std::span<const BucketId> buckets) = 0;
  virtual Result<std::vector<BucketUpkeep>> Upkeep(std::span<const BucketId> buckets) = 0;

  // Requires: the ranges' buckets ascend. For each, in order, the chunks that overlap it, less any hollow one
  // that is not the first: the chunks around those tell all that a reader needs, so dead history costs
  // nothing to pass. Stops once it has `max_bytes`, so the last list may be cut short, and later ranges left
  // out. kStale if their rows were kept elsewhere, and compaction has since replaced them: open another
  // snapshot.
  virtual Result<std::vector<std::vector<Chunk>>> Chunks(std::span<const ChunkRange> ranges,
                                                         size_t max_bytes) = 0;
  // The same, for a reader that will not load their rows. Never kStale.
  virtual Result<std::vector<std::vector<Chunk>>> Directories(std::span<const ChunkRange> ranges,
                                                              size_t max_bytes) {
    return Chunks(ranges, max_bytes);
  }

  // Up to `limit` of the stream's buckets whose last op is above `after`, in order of that op.
  virtual Result<std::vector<BucketChange>> ChangedBuckets(StreamId stream, OpId after, size_t limit) = 0;
  // Up to `limit` queued buckets after `after`, ascending.
  virtual Result<std::vector<QueuedBucket>> Queue(const QueuedBucket& after, size_t limit) = 0;

  // For each query, each source row's newest entry through `through`, less tombstones, in order of row.
  // kLimit past `limit` of them in all.
  virtual Result<std::vector<std::vector<LookupRow>>> Lookups(std::span<const LookupQuery> queries,
                                                              OpId through, size_t limit) = 0;
  virtual Result<std::vector<PartitionId>> Partitions(StreamId stream) = 0;
  // Up to `limit` entries with ids in (after, through], ascending.
  virtual Result<std::vector<ParameterChange>> ScanParameters(StreamId stream, PartitionId partition,
                                                              OpId after, OpId through, size_t limit) = 0;
  virtual Result<bool> HasParameters(std::span<const ParameterHistory> histories) = 0;

  // Zero for a client that has none.
  virtual Result<WriteCheckpoint> WriteCheckpointOf(const ClientId& client) = 0;
};

// All that one transaction of a replication job writes. Its views are borrowed for the call.
struct Commit {
  struct RowWrite {
    RowId id;
    std::string_view state;  // Empty deletes the row.
    bool is_new = false;     // Whether the store lacks it, which saves a store the search.
  };
  struct Append {
    BucketId bucket;
    BucketHead head;
    std::vector<Chunk> chunks;  // At least one. The first one's `after` is the old head's last op.
  };

  ResumePoint previous_resume;
  StreamRecord stream;
  std::vector<ConfigRecord> configs;
  std::vector<TableRecord> tables;
  std::vector<TableId> dropped_tables;
  // In any order, each at most once.
  std::vector<RowWrite> rows;
  std::vector<Append> buckets;
  std::vector<ParameterEntry> parameters;
  // These are for the listener only. No earlier commit of this stream holds an op above this.
  OpId follows = kLastOp;
  // When the source committed the oldest change that is new in this checkpoint.
  std::optional<PreciseTime> source_time;
};

// A write by compaction to one bucket, conditional on its upkeep record.
struct BucketEdit {
  // Swaps all chunks in (after, through], which are chunk boundaries, for others that cover the same ids.
  struct Replacement {
    OpId after{};
    OpId through{};
    std::vector<Chunk> chunks;
  };

  BucketId bucket;
  // Applies only if the stored version is `upkeep.version` - 1.
  BucketUpkeep upkeep;
  std::vector<Replacement> replacements;  // Disjoint.
};

// Told of changes, on any thread, with no lock of the store held.
class StoreListener {
 public:
  virtual ~StoreListener() = default;
  // This process has stored `commit`, which is borrowed for the call.
  virtual void OnCommit(const Commit& commit) = 0;
  // Another process may have moved a checkpoint, or made another config active.
  virtual void OnCheckpoint() = 0;
  virtual void OnWriteCheckpoints(std::span<const ClientId> clients) = 0;
  // Word from other processes was cut off for a time, and is back. Until the store notices such a cut it is
  // silent, so poll as well.
  virtual void OnReconnect() = 0;
};

enum class Claim : uint8_t {
  kOnceFree,  // Only if no lease is running.
  kAtOnce,    // From whoever has it.
};

// Estimates of bytes on disk, with indexes.
struct StoreSizes {
  uint64_t buckets = 0;
  uint64_t parameters = 0;
  uint64_t rows = 0;
};

// Safe to share between threads. Streams share no lock.
class Store {
 public:
  virtual ~Store() = default;

  virtual Result<std::unique_ptr<Snapshot>> Read() = 0;

  // The same promises, for reading many chunks or parameter entries. It may be slower, to spare the writers.
  virtual Result<std::unique_ptr<Snapshot>> ReadInBulk() { return Read(); }

  // Replaces the listener; null removes it. Call it while nothing writes.
  virtual void Listen(StoreListener* listener) = 0;

  // By the store's own clock, which all its users share.
  virtual Result<Time> Now() = 0;

  virtual Result<StoreSizes> Sizes() = 0;

  // ---- Replication ----
  // A call with a Fence returns kFenced, and changes nothing, once another holder has taken the lease.

  // A stream with no config. Its upkeep starts at the head of the op id sequence.
  virtual Result<StreamId> CreateStream() = 0;

  // kFenced while another holder's lease runs. Expiry only decides when a takeover may happen: the new epoch
  // is what keeps the old holder out.
  virtual Result<Fence> AcquireLease(StreamId stream, Duration duration, Claim claim = Claim::kOnceFree) = 0;
  // The lease now ends `duration` from now. Zero releases it.
  virtual Status RenewLease(const Fence& fence, Duration duration) = 0;

  // The first of `count` ids, which are above all reserved before.
  virtual Result<OpId> ReserveOpIds(const Fence& fence, uint64_t count) = 0;

  // Atomic. kStale, changing nothing, unless the stored resume point is `commit.previous_resume`.
  virtual Status Write(const Fence& fence, const Commit& commit) = 0;

  // ---- Compaction ----

  // Raises each stored field that is lower. Does nothing to a purged stream.
  virtual Status RaiseUpkeep(StreamId stream, const StreamUpkeep& upkeep) = 0;

  // Each edit, for a distinct bucket, is atomic. Says which applied: one does not if its version is wrong or
  // the bucket has been purged.
  virtual Result<std::vector<bool>> EditBuckets(std::span<const BucketEdit> edits) = 0;

  // Neither is atomic, nor keeps any order. Entries that are gone already are skipped.
  virtual Status DeleteParameters(StreamId stream, std::span<const ParameterId> entries) = 0;
  // Returns how many it deleted.
  virtual Result<uint64_t> DeleteParameters(StreamId stream, std::span<const ParameterHistory> histories) = 0;

  // For a store that keeps objects outside its transactions: deletes those of the stream that nothing names,
  // or ever will, and adds them to `deleted`.
  virtual Status CollectGarbage(StreamId /*stream*/, uint64_t& /*deleted*/) { return {}; }

  // These four take what replication will never write again, and do nothing to what is gone already.

  // Deletes a small part of its buckets, or index entries. True once nothing is left.
  virtual Result<bool> PurgeDefinition(StreamId stream, DefinitionId definition) = 0;
  // Deletes a small part of its rows, and its record last. True once nothing is left.
  virtual Result<bool> PurgeTable(StreamId stream, TableId table) = 0;
  virtual Status DeleteConfig(StreamId stream, ConfigId config) = 0;
  // Its own record, lease and upkeep.
  virtual Status DeleteStream(StreamId stream) = 0;

  // Deletes up to `limit` expiring write checkpoints last written before `time`, and returns how many.
  virtual Result<uint64_t> ExpireWriteCheckpoints(Time time, size_t limit) = 0;

  // ---- API ----

  // Applies the requests in order, tying new numbers to `position`, and returns each client's number.
  virtual Result<std::vector<uint64_t>> SaveWriteCheckpoints(std::span<const WriteCheckpointRequest> requests,
                                                             const Position& position) = 0;
};

}  // namespace sakia
