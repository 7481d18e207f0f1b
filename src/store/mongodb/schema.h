// The collections of the MongoDB store. docs/storage.md describes them.
#pragma once

#include <string>

#include "mongodb/driver.h"
#include "store/keys.h"
#include "store/store.h"

namespace sakia::mongodb {

inline constexpr int64_t kStoreFormat = 1;

inline constexpr const char* kMeta = "sakia_meta";        // 1: format, last_op, last_stream
inline constexpr const char* kStreams = "sakia_streams";  // stream: epoch, resume, record, stamp, partitions
inline constexpr const char* kLeases = "sakia_leases";    // stream: epoch, ends, session
inline constexpr const char* kStreamUpkeep = "sakia_stream_upkeep";  // stream: the fields of StreamUpkeep
inline constexpr const char* kConfigs = "sakia_configs";             // stream, config: record
inline constexpr const char* kTables = "sakia_tables";               // stream, table: record
inline constexpr const char* kRows = "sakia_rows";                   // RowKey: s (state)
inline constexpr const char* kHeads = "sakia_heads";                 // bucket: stream, last_op, record
inline constexpr const char* kBucketUpkeep = "sakia_bucket_upkeep";  // bucket: record, due
inline constexpr const char* kChunks = "sakia_chunks";               // ChunkKey: b (bytes)
// client: record, expires_from, stamp
inline constexpr const char* kWriteCheckpoints = "sakia_write_checkpoints";

// One for each parameter index. op: l (lookup), k (source row), v (values), s (supersedes)
std::string ParameterCollection(DefinitionId index);
Result<std::vector<std::string>> ParameterCollections(Session& session);
inline Document ParameterIndex() { return {"l", 1, "k", 1, "_id", -1}; }
Status CreateParameterCollection(Session& session, DefinitionId index);

// Checks the server and the format, and with `create` makes what is missing. Safe in many processes at once.
Status EnsureSchema(Session& session, bool create);
Status DropSchema(Session& session);

// MongoDB sorts binary values by length first. So keys that are scanned have a fixed width, or are text.

// Text that sorts as the row's key does.
std::string RowKey(StreamId stream, const RowId& row);
// The row's key, from what follows its table's prefix.
std::string DecodeRowKey(std::string_view text);
// Those from `first` on that begin with `prefix`.
Document RowKeyRange(std::string_view first, std::string prefix);
inline std::string ChunkKey(const BucketId& bucket, bool hollow, OpId last_op) {
  return Joined(bucket, static_cast<uint8_t>(hollow), last_op);
}

template <typename Bound>
Document IdBetween(const Bound& first, const Bound& last) {
  return {"_id", Document("$gte", first, "$lte", last)};
}

// The configs or tables of a stream.
inline Document OfStream(StreamId stream) {
  return IdBetween(Joined(stream, uint64_t{0}), Joined(stream, UINT64_MAX));
}

// As a `limit` takes it.
inline int64_t AtMost(size_t limit) { return std::min<size_t>(limit, INT32_MAX); }

}  // namespace sakia::mongodb
