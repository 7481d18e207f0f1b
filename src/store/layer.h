// Pass every call on to another store. A layer overrides those that it has a part in.
#pragma once

#include "store/store.h"

namespace sakia {

class SnapshotLayer : public Snapshot {
 public:
  explicit SnapshotLayer(std::unique_ptr<Snapshot> inner) : inner_(std::move(inner)) {}

  Result<std::vector<StreamRecord>> Streams() override { return inner_->Streams(); }
  Result<std::vector<ConfigRecord>> Configs(StreamId stream) override { return inner_->Configs(stream); }
  Result<std::vector<TableRecord>> Tables(StreamId stream) override { return inner_->Tables(stream); }
  Result<std::optional<StreamUpkeep>> Upkeep(StreamId stream) override { return inner_->Upkeep(stream); }
  Result<std::vector<std::optional<std::string>>> Rows(StreamId stream, std::span<const RowId> rows,
                                                       size_t max_bytes) override {
    return inner_->Rows(stream, rows, max_bytes);
  }
  Result<std::vector<RowRecord>> ScanRows(StreamId stream, RowId from, size_t limit) override {
    return inner_->ScanRows(stream, from, limit);
  }
  Result<std::vector<BucketHead>> Heads(std::span<const BucketId> buckets) override {
    return inner_->Heads(buckets);
  }
  Result<std::vector<BucketUpkeep>> Upkeep(std::span<const BucketId> buckets) override {
    return inner_->Upkeep(buckets);
  }
  Result<std::vector<std::vector<Chunk>>> Chunks(std::span<const ChunkRange> ranges,
                                                 size_t max_bytes) override {
    return inner_->Chunks(ranges, max_bytes);
  }
  Result<std::vector<std::vector<Chunk>>> Directories(std::span<const ChunkRange> ranges,
                                                      size_t max_bytes) override {
    return inner_->Directories(ranges, max_bytes);
  }
  Result<std::vector<BucketChange>> ChangedBuckets(StreamId stream, OpId after, size_t limit) override {
    return inner_->ChangedBuckets(stream, after, limit);
  }
  Result<std::vector<QueuedBucket>> Queue(const QueuedBucket& after, size_t limit) override {
    return inner_->Queue(after, limit);
  }
  Result<std::vector<std::vector<LookupRow>>> Lookups(std::span<const LookupQuery> queries, OpId through,
                                                      size_t limit) override {
    return inner_->Lookups(queries, through, limit);
  }
  Result<std::vector<PartitionId>> Partitions(StreamId stream) override { return inner_->Partitions(stream); }
  Result<std::vector<ParameterChange>> ScanParameters(StreamId stream, PartitionId partition, OpId after,
                                                      OpId through, size_t limit) override {
    return inner_->ScanParameters(stream, partition, after, through, limit);
  }
  Result<bool> HasParameters(std::span<const ParameterHistory> histories) override {
    return inner_->HasParameters(histories);
  }
  Result<WriteCheckpoint> WriteCheckpointOf(const ClientId& client) override {
    return inner_->WriteCheckpointOf(client);
  }

 private:
  const std::unique_ptr<Snapshot> inner_;
};

class StoreLayer : public Store {
 public:
  // `inner` must outlive it.
  explicit StoreLayer(Store& inner) : inner_(inner) {}

  Result<std::unique_ptr<Snapshot>> Read() override { return inner_.Read(); }
  Result<std::unique_ptr<Snapshot>> ReadInBulk() override { return inner_.ReadInBulk(); }
  void Listen(StoreListener* listener) override { inner_.Listen(listener); }
  Result<Time> Now() override { return inner_.Now(); }
  Result<StoreSizes> Sizes() override { return inner_.Sizes(); }
  Result<StreamId> CreateStream() override { return inner_.CreateStream(); }
  Result<Fence> AcquireLease(StreamId stream, Duration duration, Claim claim) override {
    return inner_.AcquireLease(stream, duration, claim);
  }
  Status RenewLease(const Fence& fence, Duration duration) override {
    return inner_.RenewLease(fence, duration);
  }
  Result<OpId> ReserveOpIds(const Fence& fence, uint64_t count) override {
    return inner_.ReserveOpIds(fence, count);
  }
  Status Write(const Fence& fence, const Commit& commit) override { return inner_.Write(fence, commit); }
  Status RaiseUpkeep(StreamId stream, const StreamUpkeep& upkeep) override {
    return inner_.RaiseUpkeep(stream, upkeep);
  }
  Result<std::vector<bool>> EditBuckets(std::span<const BucketEdit> edits) override {
    return inner_.EditBuckets(edits);
  }
  Status DeleteParameters(StreamId stream, std::span<const ParameterId> entries) override {
    return inner_.DeleteParameters(stream, entries);
  }
  Result<uint64_t> DeleteParameters(StreamId stream, std::span<const ParameterHistory> histories) override {
    return inner_.DeleteParameters(stream, histories);
  }
  Status CollectGarbage(StreamId stream, uint64_t& deleted) override {
    return inner_.CollectGarbage(stream, deleted);
  }
  Result<bool> PurgeDefinition(StreamId stream, DefinitionId definition) override {
    return inner_.PurgeDefinition(stream, definition);
  }
  Result<bool> PurgeTable(StreamId stream, TableId table) override {
    return inner_.PurgeTable(stream, table);
  }
  Status DeleteConfig(StreamId stream, ConfigId config) override {
    return inner_.DeleteConfig(stream, config);
  }
  Status DeleteStream(StreamId stream) override { return inner_.DeleteStream(stream); }
  Result<uint64_t> ExpireWriteCheckpoints(Time time, size_t limit) override {
    return inner_.ExpireWriteCheckpoints(time, limit);
  }
  Result<std::vector<uint64_t>> SaveWriteCheckpoints(std::span<const WriteCheckpointRequest> requests,
                                                     const Position& position) override {
    return inner_.SaveWriteCheckpoints(requests, position);
  }

 private:
  Store& inner_;
};

}  // namespace sakia
