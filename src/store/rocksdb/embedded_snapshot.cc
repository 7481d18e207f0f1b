#include "store/rocksdb/embedded_snapshot.h"

#include <algorithm>

#include "store/adapter.h"
#include "store/chunk.h"

namespace sakia::embedded {

Result<std::vector<StreamRecord>> EmbeddedSnapshot::Streams() {
  SAKIA_ASSIGN(auto stored, ListRecords<StoredStream>(Key(kStreams)));
  std::vector<StreamRecord> streams;
  streams.reserve(stored.size());
  for (auto& [epoch, stream] : stored) streams.push_back(std::move(stream));
  return streams;
}

Result<std::vector<ConfigRecord>> EmbeddedSnapshot::Configs(StreamId stream) {
  return ListRecords<ConfigRecord>(Key(kConfigs, stream));
}

Result<std::vector<TableRecord>> EmbeddedSnapshot::Tables(StreamId stream) {
  return ListRecords<TableRecord>(Key(kTables, stream));
}

Result<std::optional<StreamUpkeep>> EmbeddedSnapshot::Upkeep(StreamId stream) {
  SAKIA_ASSIGN(const std::string bytes, view_.Get(Key(kStreamUpkeep, stream)));
  if (bytes.empty()) return std::nullopt;
  SAKIA_ASSIGN(const StreamUpkeep upkeep, DecodeRecord<StreamUpkeep>(bytes));
  return upkeep;
}

Result<std::vector<std::optional<std::string>>> EmbeddedSnapshot::Rows(StreamId stream,
                                                                       std::span<const RowId> rows,
                                                                       size_t max_bytes) {
  std::vector<Key> keys;
  keys.reserve(rows.size());
  for (const RowId& row : rows) keys.emplace_back(kRows, stream, row.table, row.key);
  return view_.Get(keys, max_bytes);
}

Result<std::vector<RowRecord>> EmbeddedSnapshot::ScanRows(StreamId stream, RowId from, size_t limit) {
  constexpr size_t kMaxBytes = size_t{4} << 20;
  std::vector<RowRecord> rows;
  View::Scan& scan = view_.Seek(Key(kRows, stream, from.table), Key(kRows, stream, from.table, from.key));
  for (size_t bytes = 0; scan.valid() && rows.size() < limit && bytes < kMaxBytes; scan.Next()) {
    rows.push_back({std::string(scan.key().rest()), std::string(scan.value())});
    bytes += scan.value().size();
  }
  SAKIA_TRY(scan.status());
  return rows;
}

template <typename Record>
Result<std::vector<Record>> EmbeddedSnapshot::BucketRecords(Space space, std::span<const BucketId> buckets) {
  std::vector<Key> keys;
  keys.reserve(buckets.size());
  for (const BucketId& bucket : buckets) keys.emplace_back(space, bucket);
  SAKIA_ASSIGN(const auto values, view_.Get(keys, SIZE_MAX));
  std::vector<Record> records(buckets.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i]->empty()) continue;
    SAKIA_ASSIGN(records[i], DecodeRecord<Record>(*values[i]));
  }
  return records;
}

Result<std::vector<BucketHead>> EmbeddedSnapshot::Heads(std::span<const BucketId> buckets) {
  return BucketRecords<BucketHead>(kHeads, buckets);
}

Result<std::vector<BucketUpkeep>> EmbeddedSnapshot::Upkeep(std::span<const BucketId> buckets) {
  return BucketRecords<BucketUpkeep>(kBucketUpkeep, buckets);
}

Status EmbeddedSnapshot::ReadChunks(Space space, const ChunkRange& range, size_t& budget,
                                    std::vector<Chunk>& chunks) {
  View::Scan& scan = view_.Seek(Key(space, range.bucket), Key(space, range.bucket, After(range.after)));
  for (; scan.valid(); scan.Next()) {
    ByteReader key = scan.key();
    Chunk chunk = StoredChunk(ReadId<OpId>(key), space.tag == kHollowChunks.tag, scan.value());
    if (chunk.after >= range.through) break;
    budget -= std::min(budget, chunk.bytes.size());
    chunks.push_back(std::move(chunk));
    if (budget == 0 || chunks.back().last_op >= range.through) break;
  }
  return scan.status();
}

Result<std::vector<std::vector<Chunk>>> EmbeddedSnapshot::Chunks(std::span<const ChunkRange> ranges,
                                                                 size_t max_bytes) {
  std::vector<std::vector<Chunk>> lists;
  for (const ChunkRange& range : ranges) {
    std::vector<Chunk>& chunks = lists.emplace_back();
    SAKIA_TRY(ReadChunks(kChunks, range, max_bytes, chunks));
    if (chunks.empty() || chunks[0].after > range.after) {
      size_t only_one = 0;
      std::vector<Chunk> hollow;
      SAKIA_TRY(ReadChunks(kHollowChunks, range, only_one, hollow));
      chunks.insert(chunks.begin(), hollow.begin(), hollow.end());
    }
    if (max_bytes == 0) break;
  }
  return lists;
}

Result<std::vector<BucketChange>> EmbeddedSnapshot::ChangedBuckets(StreamId stream, OpId after,
                                                                   size_t limit) {
  std::vector<BucketChange> changes;
  View::Scan& scan = view_.Seek(Key(kHeadsByOp, stream), Key(kHeadsByOp, stream, After(after)));
  for (; scan.valid() && changes.size() < limit; scan.Next()) {
    ByteReader key = scan.key();
    ByteReader value(scan.value());
    changes.push_back({ReadId<BucketId>(value), ReadId<OpId>(key)});
  }
  SAKIA_TRY(scan.status());
  return changes;
}

Result<std::vector<QueuedBucket>> EmbeddedSnapshot::Queue(const QueuedBucket& after, size_t limit) {
  std::vector<QueuedBucket> queue;
  View::Scan& scan = view_.Seek(Key(kQueue), Key(kQueue, after.next_check, after.bucket));
  for (; scan.valid() && queue.size() < limit; scan.Next()) {
    ByteReader key = scan.key();
    const QueuedBucket entry{ReadTime(key), ReadId<BucketId>(key)};
    if (entry != after) queue.push_back(entry);
  }
  SAKIA_TRY(scan.status());
  return queue;
}

Result<std::vector<std::vector<LookupRow>>> EmbeddedSnapshot::Lookups(std::span<const LookupQuery> queries,
                                                                      OpId through, size_t limit) {
  std::vector<std::vector<LookupRow>> results;
  size_t found = 0;
  for (const LookupQuery& query : queries) {
    std::vector<LookupRow>& rows = results.emplace_back();
    std::optional<Digest> settled_row;
    View::Scan& scan =
        view_.Seek(Key(kParameters, query.lookup), Key(kParameters, query.lookup, query.first_row()));
    for (; scan.valid(); scan.Next()) {
      ByteReader key = scan.key();
      const Digest row = ReadDigest(key);
      if (row > query.last_row()) break;
      if (row == settled_row || Newest(ReadId<OpId>(key)) > through) continue;
      settled_row = row;
      if (scan.value().empty()) continue;
      if (++found > limit) return TooManyResults(limit);
      rows.push_back({row, std::string(scan.value())});
    }
    SAKIA_TRY(scan.status());
  }
  return results;
}

Result<std::vector<PartitionId>> EmbeddedSnapshot::Partitions(StreamId /*stream*/) {
  return std::vector{PartitionId{}};
}

Result<std::vector<ParameterChange>> EmbeddedSnapshot::ScanParameters(StreamId stream,
                                                                      PartitionId /*partition*/, OpId after,
                                                                      OpId through, size_t limit) {
  std::vector<ParameterChange> changes;
  View::Scan& scan = view_.Seek(Key(kParametersByOp, stream), Key(kParametersByOp, stream, After(after)));
  for (; scan.valid() && changes.size() < limit; scan.Next()) {
    ByteReader key = scan.key();
    const auto op = ReadId<OpId>(key);
    if (op > through) break;
    ByteReader value(scan.value());
    const ParameterId id{ReadId<LookupId>(value), ReadDigest(value), op};
    const auto flags = value.Fixed<uint8_t>();
    changes.push_back({id, (flags & kTombstoneFlag) != 0, (flags & kSupersedesFlag) != 0});
  }
  SAKIA_TRY(scan.status());
  return changes;
}

Result<std::vector<ParameterId>> EmbeddedSnapshot::FindParameters(std::span<const ParameterHistory> histories,
                                                                  size_t limit) {
  std::vector<ParameterId> entries;
  for (const auto& [lookup, rows] : histories) {
    for (const auto& [row, before] : rows) {
      View::Scan& scan =
          view_.Seek(Key(kParameters, lookup, row), Key(kParameters, lookup, row, Newest(Before(before))));
      for (; scan.valid(); scan.Next()) {
        ByteReader key = scan.key();
        entries.push_back({lookup, row, Newest(ReadId<OpId>(key))});
        if (entries.size() == limit) return entries;
      }
      SAKIA_TRY(scan.status());
    }
  }
  return entries;
}

Result<bool> EmbeddedSnapshot::HasParameters(std::span<const ParameterHistory> histories) {
  SAKIA_ASSIGN(const std::vector<ParameterId> entries, FindParameters(histories, 1));
  return !entries.empty();
}

Result<WriteCheckpoint> EmbeddedSnapshot::WriteCheckpointOf(const ClientId& client) {
  SAKIA_ASSIGN(auto stored, GetRecord<StoredWriteCheckpoint>(Key(kWriteCheckpoints, client.digest)));
  return std::move(stored.checkpoint);
}

}  // namespace sakia::embedded
