// Wraps a store to count what is asked of it, to break its writes, and to run other code between its calls.
#pragma once

#include <atomic>
#include <functional>
#include <random>

#include "store/layer.h"

namespace sakia {

enum class Fault : uint8_t {
  kWriteLost,  // The write does not land.
  kReplyLost,  // It lands, but the caller is told of a failure.
  kTorn,       // A random part of it lands, where the contract does not promise atomicity.
};

class FaultyStore final : public StoreLayer {
 public:
  explicit FaultyStore(Store& store, uint64_t seed = 0) : StoreLayer(store), store_(store), random_(seed) {}

  // Write number `write`, counting from now and from zero, meets `fault`. All later ones are lost, as in a
  // crash.
  void CrashAt(uint64_t write, Fault fault) {
    crash_at_ = writes_ + write;
    fault_ = fault;
  }
  // Runs before each read snapshot and each write.
  void BeforeEachCall(std::function<void()> hook) { hook_ = std::move(hook); }

  uint64_t writes() const { return writes_; }
  // Every record asked for or returned, and one for a scan that finds none.
  uint64_t records_read() const { return records_read_; }

  Result<std::unique_ptr<Snapshot>> Read() override;
  Result<std::unique_ptr<Snapshot>> ReadInBulk() override { return Read(); }
  Result<StreamId> CreateStream() override;
  Result<Fence> AcquireLease(StreamId stream, Duration duration, Claim claim) override;
  Result<OpId> ReserveOpIds(const Fence& fence, uint64_t count) override;
  Status Write(const Fence& fence, const Commit& commit) override;
  Status RaiseUpkeep(StreamId stream, const StreamUpkeep& upkeep) override;
  Result<std::vector<bool>> EditBuckets(std::span<const BucketEdit> edits) override;
  Status DeleteParameters(StreamId stream, std::span<const ParameterId> entries) override;
  Result<uint64_t> DeleteParameters(StreamId stream, std::span<const ParameterHistory> histories) override;
  Result<bool> PurgeDefinition(StreamId stream, DefinitionId definition) override;
  Result<bool> PurgeTable(StreamId stream, TableId table) override;
  Status DeleteConfig(StreamId stream, ConfigId config) override;
  Status DeleteStream(StreamId stream) override;
  Result<uint64_t> ExpireWriteCheckpoints(Time time, size_t limit) override;
  Result<std::vector<uint64_t>> SaveWriteCheckpoints(std::span<const WriteCheckpointRequest> requests,
                                                     const Position& position) override;

 private:
  template <typename Whole>
  auto Attempt(const Whole& whole, const std::function<void()>& part = [] {}) -> decltype(whole());
  template <typename Item>
  std::vector<Item> SomeOf(std::span<const Item> items);

  Store& store_;
  std::mt19937_64 random_;
  std::function<void()> hook_ = [] {};
  std::atomic<uint64_t> writes_ = 0;
  std::atomic<uint64_t> records_read_ = 0;
  uint64_t crash_at_ = UINT64_MAX;
  Fault fault_{};
};

}  // namespace sakia
