// What a store holds. Each record has one writer, so replication and compaction never conflict.
#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/hash.h"
#include "base/position.h"
#include "store/ids.h"

namespace sakia {

// ---- Written by replication ----

struct DefinitionRecord {
  DefinitionId id{};
  Digest fingerprint;  // Ties it to a definition of the compiled config.
  std::string label;   // Begins its buckets' names.

  friend bool operator==(const DefinitionRecord&, const DefinitionRecord&) = default;
};

// Immutable. Configs of one stream may share definitions.
struct ConfigRecord {
  ConfigId id{};
  std::string text;
  std::vector<DefinitionRecord> definitions;

  // Null if there is none, as when a later release compiles `text` differently.
  const DefinitionRecord* Find(const Digest& fingerprint) const {
    const auto found = std::ranges::find(definitions, fingerprint, &DefinitionRecord::fingerprint);
    return found == definitions.end() ? nullptr : &*found;
  }

  friend bool operator==(const ConfigRecord&, const ConfigRecord&) = default;
};

// Where reading the source goes on: the log from `position`, less the first `changes` of the transaction that
// begins at `transaction`.
struct ResumePoint {
  Position position;
  Position transaction;
  uint64_t changes = 0;

  friend bool operator==(const ResumePoint&, const ResumePoint&) = default;
};

// The stream's ops through `op` equal the source at `position`, a transaction boundary.
struct Checkpoint {
  OpId op{};
  Position position;

  friend bool operator==(const Checkpoint&, const Checkpoint&) = default;
};

struct StreamRecord {
  StreamId id{};
  // Stored before the source has such a log, so that a crash leaves none that nobody knows of.
  std::string log_name;
  std::string source_identity;

  // The config that it can serve.
  std::optional<ConfigId> active;
  // The config being made ready. Beside an active one, it shares the definitions that have not changed.
  std::optional<ConfigId> building;
  // It has no config left, and its log has been dropped. All that it stored may be deleted.
  bool retired = false;

  ResumePoint resume;
  // Some stored rows were read from the source as late as this, so no checkpoint may come before it.
  Position consistent_from;
  // Meaningful once there is an `active` config.
  Checkpoint checkpoint;

  std::optional<ConfigId> newest_config() const { return building ? building : active; }

  friend bool operator==(const StreamRecord&, const StreamRecord&) = default;
};

// The last of `streams`, which ascend, that has such a config. Null if there is none.
inline const StreamRecord* LastStreamWith(std::span<const StreamRecord> streams, auto config) {
  const auto found = std::ranges::find_if(streams.rbegin(), streams.rend(), [&](const auto& stream) {
    return std::invoke(config, stream).has_value();
  });
  return found == streams.rend() ? nullptr : &*found;
}
// The one that clients are served from.
inline const StreamRecord* ServingStream(std::span<const StreamRecord> streams) {
  return LastStreamWith(streams, &StreamRecord::active);
}
// The one with the config that was deployed last.
inline const StreamRecord* NewestStream(std::span<const StreamRecord> streams) {
  return LastStreamWith(streams, &StreamRecord::newest_config);
}

enum class BackfillPhase : uint8_t { kWaiting, kCopying, kDone };

struct ColumnRecord {
  std::string name;
  std::string signature;

  friend bool operator==(const ColumnRecord&, const ColumnRecord&) = default;
};

// One source table as it feeds some definitions. Those backfilled together have a record, and rows, of their
// own.
struct TableRecord {
  TableId id{};
  uint64_t source_id = 0;
  std::vector<DefinitionId> definitions;  // A deploy may have dropped some since.

  // What the source said of the table, and of the columns that those definitions read.
  std::string signature;
  std::string layout;
  std::vector<ColumnRecord> columns;

  // The latest backfill; see replicate/feed.h.
  BackfillPhase phase = BackfillPhase::kWaiting;
  uint64_t generation = 0;
  Position since;
  std::string cursor;
  bool needs_sweep = false;

  friend bool operator==(const TableRecord&, const TableRecord&) = default;
};

struct RowId {
  static constexpr size_t kMaxKeyBytes = 65;

  TableId table{};
  std::string_view key;

  friend auto operator<=>(const RowId&, const RowId&) = default;
  friend size_t hash_value(const RowId& row) { return FastDigest(row.key, Number(row.table)).low; }
};

// What the writer remembers of a source row, in a form that only it reads.
struct RowRecord {
  std::string key;
  std::string state;
};

// Running totals over all that replication ever appended to a bucket.
struct BucketHead {
  uint64_t live_rows() const { return ops - removes - superseding_ops; }

  OpId last_op{};
  uint32_t checksum = 0;
  uint64_t ops = 0;
  uint64_t removes = 0;
  uint64_t superseding_ops = 0;  // Every REMOVE, and each PUT of a row that was there already.
  uint64_t chunks = 0;
  uint64_t bytes = 0;
  std::string key;  // Cut short if long. For people only.

  friend bool operator==(const BucketHead&, const BucketHead&) = default;
};

// A bucket's ops with ids in (after, last_op], as store/chunk.h encodes them. Its chunks leave no gap: each
// one's `after` is the `last_op` of the one before.
struct Chunk {
  OpId after{};
  OpId last_op{};
  bool hollow = false;  // It holds only MOVEs.
  std::string bytes;

  friend bool operator==(const Chunk&, const Chunk&) = default;
};

struct ParameterId {
  LookupId lookup;
  Digest row;  // The source row.
  OpId op{};

  friend auto operator<=>(const ParameterId&, const ParameterId&) = default;
};

// What a source row gives under a lookup, from one op on. Empty `values` make a tombstone.
struct ParameterEntry {
  ParameterId id;
  std::string_view values;
  // False if the row had nothing under this lookup: no earlier entry, or a tombstone last.
  bool supersedes = true;
};

// ---- Written by compaction ----

struct BucketUpkeep {
  // Rises with each write. Zero while the bucket has no such record.
  uint64_t version = 0;
  // The newest op that made another a MOVE or CLEAR. The bucket cannot be served at an earlier checkpoint.
  OpId valid_from{};
  // Every op superseded by one at or below this is a MOVE, or gone.
  OpId compacted_through{};
  // What a download from the start folds away: the ops made MOVEs, and the REMOVEs through
  // `compacted_through`.
  uint64_t moved_ops = 0;
  uint64_t spent_removes = 0;
  // The head's `chunks` when the last pass ended.
  uint64_t chunks_seen = 0;

  // Set while the bucket is in the queue, which is ordered by `next_check`.
  std::optional<Time> next_check;
  Time queued_at;
  // A compactor is at work on it, and loses its lease at `next_check`.
  bool leased = false;

  friend bool operator==(const BucketUpkeep&, const BucketUpkeep&) = default;
};

// Each of these only rises.
struct StreamUpkeep {
  // Parameter entries below this have had what they supersede deleted.
  OpId compacted_before{};
  // The fence. Parameter entries may be gone that a reader at an earlier checkpoint would need.
  OpId checkpoint_changes_invalid_before{};
  // Buckets last changed at or below this have been considered for the queue.
  OpId queued_through{};

  friend bool operator==(const StreamUpkeep&, const StreamUpkeep&) = default;
};

// ---- Written by the API ----

// A checkpoint at or past `position` tells the client that its write number `number` has come back.
struct WriteCheckpoint {
  uint64_t number = 0;
  Position position;

  friend bool operator==(const WriteCheckpoint&, const WriteCheckpoint&) = default;
};

struct WriteCheckpointRequest {
  ClientId client;
  // Nothing adds one to the client's number. A value raises it to that; if it is as high already, the old
  // position stands. Only records last written in this second way expire: their clients know the number.
  std::optional<uint64_t> at_least;
  // With `at_least`: a client that has a record keeps it as it is, and a new record does not expire.
  bool only_if_new = false;
};

struct StoredWriteCheckpoint {
  void Apply(const WriteCheckpointRequest& request, const Position& position, Time now) {
    if (request.only_if_new && checkpoint.number != 0) return;
    const uint64_t number = request.at_least.value_or(checkpoint.number + 1);
    if (number > checkpoint.number) checkpoint = {number, position};
    expires_from = request.at_least && !request.only_if_new ? std::optional(now) : std::nullopt;
  }

  WriteCheckpoint checkpoint;
  std::optional<Time> expires_from;
};

}  // namespace sakia
