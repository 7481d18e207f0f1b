// Reads of the MongoDB store.
#pragma once

#include <map>

#include "store/mongodb/schema.h"
#include "store/record_codec.h"

namespace sakia::mongodb {

// Reads through a session: one snapshot, or the session's open transaction. It holds nothing on the server.
class MongoSnapshot final : public Snapshot {
 public:
  MongoSnapshot(std::shared_ptr<Session> session, bool bulk) : session_(std::move(session)), bulk_(bulk) {}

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

  // Calls `visit` for each entry in `histories`, until it returns false.
  Status FindParameters(std::span<const ParameterHistory> histories,
                        const std::function<bool(const ParameterId&)>& visit);

  // The `record` of each document that `command` finds.
  template <typename Record>
  Result<std::vector<Record>> ListRecords(Document command) {
    std::vector<Record> records;
    SAKIA_TRY(VisitRecords<Record>(std::move(command),
                                   [&](Fields, Record record) { records.push_back(std::move(record)); }));
    return records;
  }

  // Zero for an id that has none.
  template <typename Record, typename Id>
  Result<std::vector<Record>> RecordsOf(const char* collection, std::span<const Id> ids) {
    std::map<Id, Record> found;
    for (size_t first = 0; first < ids.size(); first += kIdsPerQuery) {
      List some;
      for (size_t i = first; i < std::min(ids.size(), first + kIdsPerQuery); ++i) some.Add(ids[i]);
      SAKIA_TRY(VisitRecords<Record>(Find(collection, Document("_id", Document("$in", some))),
                                     [&](Fields stored, Record record) {
                                       found.emplace(ReadId<Id>(stored.Bytes("_id")), std::move(record));
                                     }));
    }
    std::vector<Record> records;
    records.reserve(ids.size());
    for (const Id& id : ids) records.push_back(found[id]);
    return records;
  }

 private:
  static constexpr size_t kIdsPerQuery = 10'000;

  template <typename Record>
  Status VisitRecords(Document command, const std::function<void(Fields, Record)>& visit) {
    Status decoded;
    SAKIA_TRY(session_->Find(std::move(command), [&](Fields stored) {
      Result<Record> record = DecodeRecord<Record>(stored.Bytes("record"));
      decoded = record.status();
      if (record.ok()) visit(stored, *std::move(record));
      return decoded.ok();
    }));
    return decoded;
  }

  const std::shared_ptr<Session> session_;
  const bool bulk_;
  // The last op of each partition, which the streams' documents hold. Nothing until those have been read.
  std::optional<std::map<StreamId, std::map<PartitionId, OpId>>> partitions_;
};

}  // namespace sakia::mongodb
