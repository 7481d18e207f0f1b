// Reads of the embedded store.
#pragma once

#include "store/record_codec.h"
#include "store/rocksdb/database.h"
#include "store/store.h"

namespace sakia::embedded {

class EmbeddedSnapshot final : public Snapshot {
 public:
  explicit EmbeddedSnapshot(Database& database) : view_(database) {}

  Result<std::vector<StreamRecord>> Streams() override;
  Result<std::vector<ConfigRecord>> Configs(StreamId stream) override;
  Result<std::vector<TableRecord>> Tables(StreamId stream) override;
  Result<std::optional<StreamUpkeep>> Upkeep(StreamId stream) override;
  Result<std::vector<std::optional<std::string>>> Rows(StreamId stream, std::span<const RowId> rows,
                                                       size_t max_bytes) override;
  Result<std::vector<RowRecord>> ScanRows(StreamId stream, RowId from, size_t limit) override;
  Result<std::vector<BucketHead>> Heads(std::span<const BucketId> buckets) override;
  Result<std::vector<BucketUpkeep>> Upkeep(std::span<const BucketId> buckets) override;
  Result<std::vector<std::vector<Chunk>>> Chunks(std::span<const ChunkRange> ranges,
                                                 size_t max_bytes) override;
  Result<std::vector<BucketChange>> ChangedBuckets(StreamId stream, OpId after, size_t limit) override;
  Result<std::vector<QueuedBucket>> Queue(const QueuedBucket& after, size_t limit) override;
  Result<std::vector<std::vector<LookupRow>>> Lookups(std::span<const LookupQuery> queries, OpId through,
                                                      size_t limit) override;
  Result<std::vector<PartitionId>> Partitions(StreamId stream) override;
  Result<std::vector<ParameterChange>> ScanParameters(StreamId stream, PartitionId partition, OpId after,
                                                      OpId through, size_t limit) override;
  Result<bool> HasParameters(std::span<const ParameterHistory> histories) override;
  Result<WriteCheckpoint> WriteCheckpointOf(const ClientId& client) override;

  // The rest serves the store's own writes.

  View& view() { return view_; }

  // Up to `limit` of the entries in `histories`.
  Result<std::vector<ParameterId>> FindParameters(std::span<const ParameterHistory> histories, size_t limit);

  // Zero if it is absent.
  template <typename Record>
  Result<Record> GetRecord(const Key& key) {
    SAKIA_ASSIGN(const std::string bytes, view_.Get(key));
    return bytes.empty() ? Record{} : DecodeRecord<Record>(bytes);
  }

  template <typename Record>
  Result<std::vector<Record>> ListRecords(const Key& prefix) {
    std::vector<Record> records;
    View::Scan& scan = view_.Seek(prefix);
    for (; scan.valid(); scan.Next()) {
      SAKIA_ASSIGN(records.emplace_back(), DecodeRecord<Record>(scan.value()));
    }
    SAKIA_TRY(scan.status());
    return records;
  }

 private:
  template <typename Record>
  Result<std::vector<Record>> BucketRecords(Space space, std::span<const BucketId> buckets);
  // Appends the chunks of `space` that overlap `range`, at least one, and takes their size from `budget`.
  Status ReadChunks(Space space, const ChunkRange& range, size_t& budget, std::vector<Chunk>& chunks);

  View view_;
};

}  // namespace sakia::embedded
