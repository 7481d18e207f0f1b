#include "store/parameter_indexes.h"

namespace sakia {
namespace {

class StoredIndexes final : public ParameterIndexes {
 public:
  StoredIndexes(Store& store, StreamId stream) : store_(store), stream_(stream) {}

  Result<std::optional<StreamUpkeep>> Upkeep() override {
    SAKIA_ASSIGN(const auto snapshot, store_.Read());
    return snapshot->Upkeep(stream_);
  }

  Result<std::vector<PartitionId>> Partitions() override {
    SAKIA_ASSIGN(const auto snapshot, store_.Read());
    return snapshot->Partitions(stream_);
  }

  Result<Page> Scan(PartitionId partition, OpId after, OpId through, size_t limit) override {
    SAKIA_ASSIGN(const auto snapshot, store_.ReadInBulk());
    SAKIA_ASSIGN(auto entries, snapshot->ScanParameters(stream_, partition, after, through, limit));
    if (entries.size() == limit) through = entries.back().id.op;
    return Page{std::move(entries), through};
  }

  Status RaiseUpkeep(const StreamUpkeep& upkeep) override { return store_.RaiseUpkeep(stream_, upkeep); }

  Result<bool> Has(std::span<const ParameterHistory> histories) override {
    SAKIA_ASSIGN(const auto snapshot, store_.Read());
    return snapshot->HasParameters(histories);
  }

  Result<uint64_t> Delete(std::span<const ParameterHistory> histories) override {
    return store_.DeleteParameters(stream_, histories);
  }

  Status Delete(std::span<const ParameterId> entries) override {
    return store_.DeleteParameters(stream_, entries);
  }

 private:
  Store& store_;
  const StreamId stream_;
};

}  // namespace

std::unique_ptr<ParameterIndexes> IndexesOf(Store& store, StreamId stream) {
  return std::make_unique<StoredIndexes>(store, stream);
}

}  // namespace sakia
