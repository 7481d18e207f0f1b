// All that compacting parameter entries asks of storage, so that it can also work on another program's.
#pragma once

#include "store/store.h"

namespace sakia {

// One stream's entries, for one pass. One thread. The calls promise what their namesakes in store.h do.
class ParameterIndexes {
 public:
  struct Page {
    std::vector<ParameterChange> entries;
    OpId through{};  // It holds all of the stream's up to here.
  };

  virtual ~ParameterIndexes() = default;

  virtual Result<std::optional<StreamUpkeep>> Upkeep() = 0;
  virtual Result<std::vector<PartitionId>> Partitions() = 0;
  // Reads up to `limit` entries. Each call for a partition goes on where the last one ended.
  virtual Result<Page> Scan(PartitionId partition, OpId after, OpId through, size_t limit) = 0;

  virtual Status RaiseUpkeep(const StreamUpkeep& upkeep) = 0;
  // These three take entries of the partition that was scanned last. Each history ends at one of that page.
  virtual Result<bool> Has(std::span<const ParameterHistory> histories) = 0;
  virtual Result<uint64_t> Delete(std::span<const ParameterHistory> histories) = 0;
  virtual Status Delete(std::span<const ParameterId> entries) = 0;
};

// The storage of another program, which may be running. One thread at a time.
class ForeignStore {
 public:
  struct Serving {
    StreamId stream{};
    OpId through{};  // The last op that may be compacted.
  };

  virtual ~ForeignStore() = default;

  // Nothing while no stream serves.
  virtual Result<std::optional<Serving>> Latest() = 0;
  // The store must outlive them.
  virtual Result<std::unique_ptr<ParameterIndexes>> IndexesOf(StreamId stream) = 0;
};

// `store` must outlive them.
std::unique_ptr<ParameterIndexes> IndexesOf(Store& store, StreamId stream);

}  // namespace sakia
