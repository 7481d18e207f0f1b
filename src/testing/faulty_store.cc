#include "testing/faulty_store.h"

#include <algorithm>

#include "base/testing.h"
#include "testing/inspect.h"

namespace sakia {
namespace {

class CountingSnapshot final : public Snapshot {
 public:
  CountingSnapshot(std::unique_ptr<Snapshot> inner, std::atomic<uint64_t>& count)
      : inner_(std::move(inner)), count_(count) {}

  Result<std::vector<StreamRecord>> Streams() override { return Counted(inner_->Streams()); }
  Result<std::vector<ConfigRecord>> Configs(StreamId stream) override {
    return Counted(inner_->Configs(stream));
  }
  Result<std::vector<TableRecord>> Tables(StreamId stream) override {
    return Counted(inner_->Tables(stream));
  }
  Result<std::optional<StreamUpkeep>> Upkeep(StreamId stream) override {
    return Counted(inner_->Upkeep(stream));
  }
  Result<std::vector<std::optional<std::string>>> Rows(StreamId stream, std::span<const RowId> rows,
                                                       size_t max_bytes) override {
    return Counted(inner_->Rows(stream, rows, max_bytes));
  }
  Result<std::vector<RowRecord>> ScanRows(StreamId stream, RowId from, size_t limit) override {
    return Counted(inner_->ScanRows(stream, from, limit));
  }
  Result<std::vector<BucketHead>> Heads(std::span<const BucketId> buckets) override {
    return Counted(inner_->Heads(buckets));
  }
  Result<std::vector<BucketUpkeep>> Upkeep(std::span<const BucketId> buckets) override {
    return Counted(inner_->Upkeep(buckets));
  }
  Result<std::vector<std::vector<Chunk>>> Chunks(std::span<const ChunkRange> ranges,
                                                 size_t max_bytes) override {
    return Counted(inner_->Chunks(ranges, max_bytes));
  }
  Result<std::vector<BucketChange>> ChangedBuckets(StreamId stream, OpId after, size_t limit) override {
    return Counted(inner_->ChangedBuckets(stream, after, limit));
  }
  Result<std::vector<QueuedBucket>> Queue(const QueuedBucket& after, size_t limit) override {
    return Counted(inner_->Queue(after, limit));
  }
  Result<std::vector<std::vector<LookupRow>>> Lookups(std::span<const LookupQuery> queries, OpId through,
                                                      size_t limit) override {
    return Counted(inner_->Lookups(queries, through, limit));
  }
  Result<std::vector<PartitionId>> Partitions(StreamId stream) override {
    return Counted(inner_->Partitions(stream));
  }
  Result<std::vector<ParameterChange>> ScanParameters(StreamId stream, PartitionId partition, OpId after,
                                                      OpId through, size_t limit) override {
    return Counted(inner_->ScanParameters(stream, partition, after, through, limit));
  }
  Result<bool> HasParameters(std::span<const ParameterHistory> histories) override {
    for (const ParameterHistory& history : histories) count_ += history.rows.size();
    return inner_->HasParameters(histories);
  }
  Result<WriteCheckpoint> WriteCheckpointOf(const ClientId& client) override {
    return Counted(inner_->WriteCheckpointOf(client));
  }

 private:
  template <typename T>
  static uint64_t Records(const T& /*record*/) {
    return 1;
  }
  template <typename T>
  static uint64_t Records(const std::vector<T>& records) {
    uint64_t count = 0;
    for (const T& record : records) count += Records(record);
    return std::max<uint64_t>(count, 1);
  }
  template <typename T>
  Result<T> Counted(Result<T> result) {
    if (result.ok()) count_ += Records(*result);
    return result;
  }

  const std::unique_ptr<Snapshot> inner_;
  std::atomic<uint64_t>& count_;
};

}  // namespace

template <typename Whole>
auto FaultyStore::Attempt(const Whole& whole, const std::function<void()>& part) -> decltype(whole()) {
  hook_();
  const uint64_t write = writes_++;
  if (write < crash_at_) return whole();
  if (write == crash_at_ && fault_ == Fault::kReplyLost) std::ignore = whole();
  if (write == crash_at_ && fault_ == Fault::kTorn) part();
  return Error(Code::kUnavailable, "crashed at write {}", crash_at_);
}

template <typename Item>
std::vector<Item> FaultyStore::SomeOf(std::span<const Item> items) {
  std::vector<Item> some;
  std::ranges::copy_if(items, std::back_inserter(some), [&](const Item&) { return random_() % 2 == 0; });
  return some;
}

Result<std::unique_ptr<Snapshot>> FaultyStore::Read() {
  hook_();
  SAKIA_ASSIGN(auto snapshot, store_.Read());
  return std::make_unique<CountingSnapshot>(std::move(snapshot), records_read_);
}

Result<StreamId> FaultyStore::CreateStream() {
  return Attempt([&] { return store_.CreateStream(); });
}

Result<Fence> FaultyStore::AcquireLease(StreamId stream, Duration duration, Claim claim) {
  return Attempt([&] { return store_.AcquireLease(stream, duration, claim); });
}

Result<OpId> FaultyStore::ReserveOpIds(const Fence& fence, uint64_t count) {
  return Attempt([&] { return store_.ReserveOpIds(fence, count); });
}

Status FaultyStore::Write(const Fence& fence, const Commit& commit) {
  return Attempt([&] { return store_.Write(fence, commit); });
}

Status FaultyStore::RaiseUpkeep(StreamId stream, const StreamUpkeep& upkeep) {
  return Attempt([&] { return store_.RaiseUpkeep(stream, upkeep); });
}

Result<std::vector<bool>> FaultyStore::EditBuckets(std::span<const BucketEdit> edits) {
  return Attempt([&] { return store_.EditBuckets(edits); }, [&] { Must(store_.EditBuckets(SomeOf(edits))); });
}

Status FaultyStore::DeleteParameters(StreamId stream, std::span<const ParameterId> entries) {
  return Attempt([&] { return store_.DeleteParameters(stream, entries); },
                 [&] { Must(store_.DeleteParameters(stream, SomeOf(entries))); });
}

Result<uint64_t> FaultyStore::DeleteParameters(StreamId stream, std::span<const ParameterHistory> histories) {
  const auto delete_some = [&] {
    std::vector<ParameterId> covered;
    for (const ParameterChange& entry : AllParameters(store_, stream)) {
      for (const auto& [lookup, rows] : histories) {
        for (const auto& [row, before] : rows) {
          if (entry.id.lookup == lookup && entry.id.row == row && entry.id.op < before)
            covered.push_back(entry.id);
        }
      }
    }
    Must(store_.DeleteParameters(stream, SomeOf<ParameterId>(covered)));
  };
  for (const ParameterHistory& history : histories) records_read_ += history.rows.size();
  return Attempt([&] { return store_.DeleteParameters(stream, histories); }, delete_some);
}

Result<bool> FaultyStore::PurgeDefinition(StreamId stream, DefinitionId definition) {
  return Attempt([&] { return store_.PurgeDefinition(stream, definition); });
}

Result<bool> FaultyStore::PurgeTable(StreamId stream, TableId table) {
  return Attempt([&] { return store_.PurgeTable(stream, table); });
}

Status FaultyStore::DeleteConfig(StreamId stream, ConfigId config) {
  return Attempt([&] { return store_.DeleteConfig(stream, config); });
}

Status FaultyStore::DeleteStream(StreamId stream) {
  return Attempt([&] { return store_.DeleteStream(stream); });
}

Result<uint64_t> FaultyStore::ExpireWriteCheckpoints(Time time, size_t limit) {
  return Attempt([&] { return store_.ExpireWriteCheckpoints(time, limit); });
}

Result<std::vector<uint64_t>> FaultyStore::SaveWriteCheckpoints(
    std::span<const WriteCheckpointRequest> requests, const Position& position) {
  return Attempt([&] { return store_.SaveWriteCheckpoints(requests, position); });
}

}  // namespace sakia
