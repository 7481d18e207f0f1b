#include "testing/memory_store.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "store/adapter.h"

namespace sakia {
namespace {

struct Stream {
  StreamRecord record;
  uint64_t epoch = 0;
  Time lease_ends;
  StreamUpkeep upkeep;
  std::map<ConfigId, ConfigRecord> configs;
  std::map<TableId, TableRecord> tables;
  std::map<std::pair<TableId, std::string>, std::string> rows;
};

struct Bucket {
  StreamId stream{};
  BucketHead head;
  BucketUpkeep upkeep;
  std::map<OpId, Chunk> chunks;
};

struct Parameter {
  StreamId stream{};
  std::string values;
};

struct State {
  uint64_t last_op = 0;
  uint64_t last_stream = 0;
  std::map<StreamId, Stream> streams;
  std::map<BucketId, Bucket> buckets;
  std::map<ParameterId, Parameter> parameters;
  std::map<ClientId, StoredWriteCheckpoint> clients;
};

template <typename Map>
const typename Map::mapped_type& Get(const Map& map, const typename Map::key_type& key) {
  static const typename Map::mapped_type kZero{};
  const auto found = map.find(key);
  return found == map.end() ? kZero : found->second;
}

template <typename Item, typename Order>
std::vector<Item> First(std::vector<Item> items, size_t limit, Order order) {
  std::ranges::sort(items, {}, order);
  items.resize(std::min(limit, items.size()));
  return items;
}

std::vector<ParameterId> EntriesIn(const State& state, std::span<const ParameterHistory> histories) {
  std::vector<ParameterId> ids;
  for (const auto& [lookup, rows] : histories) {
    for (const auto& [row, before] : rows) {
      const auto end = state.parameters.lower_bound({lookup, row, before});
      for (auto entry = state.parameters.lower_bound({lookup, row}); entry != end; ++entry)
        ids.push_back(entry->first);
    }
  }
  return ids;
}

class MemorySnapshot final : public Snapshot {
 public:
  MemorySnapshot(std::shared_ptr<const State> state, std::mutex& mutex)
      : state_(std::move(state)), mutex_(mutex) {}
  ~MemorySnapshot() override {
    const std::scoped_lock lock(mutex_);  // The store writes in place once nobody else has its state.
    state_.reset();
  }

  Result<std::vector<StreamRecord>> Streams() override {
    std::vector<StreamRecord> records;
    for (const auto& [id, stream] : state_->streams) records.push_back(stream.record);
    return records;
  }

  Result<std::vector<ConfigRecord>> Configs(StreamId stream) override {
    std::vector<ConfigRecord> records;
    for (const auto& [id, config] : Get(state_->streams, stream).configs) records.push_back(config);
    return records;
  }

  Result<std::vector<TableRecord>> Tables(StreamId stream) override {
    std::vector<TableRecord> records;
    for (const auto& [id, table] : Get(state_->streams, stream).tables) records.push_back(table);
    return records;
  }

  Result<std::optional<StreamUpkeep>> Upkeep(StreamId stream) override {
    if (!state_->streams.contains(stream)) return std::nullopt;
    return state_->streams.at(stream).upkeep;
  }

  Result<std::vector<std::optional<std::string>>> Rows(StreamId stream, std::span<const RowId> rows,
                                                       size_t max_bytes) override {
    std::vector<std::optional<std::string>> states(rows.size());
    for (size_t i = 0, bytes = 0; i < rows.size() && bytes < max_bytes; bytes += states[i++]->size()) {
      states[i] = Get(Get(state_->streams, stream).rows, {rows[i].table, std::string(rows[i].key)});
    }
    return states;
  }

  Result<std::vector<RowRecord>> ScanRows(StreamId stream, RowId from, size_t limit) override {
    constexpr size_t kShortPage = 5;  // So that small tables take several.
    std::vector<RowRecord> records;
    for (const auto& [id, state] : Get(state_->streams, stream).rows) {
      if (id.first == from.table && id.second >= from.key) records.push_back({id.second, state});
    }
    return First(std::move(records), std::min(limit, kShortPage), &RowRecord::key);
  }

  Result<std::vector<BucketHead>> Heads(std::span<const BucketId> buckets) override {
    std::vector<BucketHead> heads;
    for (const BucketId& bucket : buckets) heads.push_back(Get(state_->buckets, bucket).head);
    return heads;
  }

  Result<std::vector<BucketUpkeep>> Upkeep(std::span<const BucketId> buckets) override {
    std::vector<BucketUpkeep> upkeep;
    for (const BucketId& bucket : buckets) upkeep.push_back(Get(state_->buckets, bucket).upkeep);
    return upkeep;
  }

  Result<std::vector<std::vector<Chunk>>> Chunks(std::span<const ChunkRange> ranges,
                                                 size_t max_bytes) override {
    std::vector<std::vector<Chunk>> lists;
    size_t bytes = 0;
    for (const ChunkRange& range : ranges) {
      std::vector<Chunk>& list = lists.emplace_back();
      for (const auto& [last_op, chunk] : Get(state_->buckets, range.bucket).chunks) {
        if (last_op <= range.after || chunk.after >= range.through || (chunk.hollow && !list.empty()))
          continue;
        list.push_back(chunk);
        bytes += chunk.bytes.size();
        if (bytes >= max_bytes) return lists;
      }
    }
    return lists;
  }

  Result<std::vector<BucketChange>> ChangedBuckets(StreamId stream, OpId after, size_t limit) override {
    std::vector<BucketChange> changes;
    for (const auto& [id, bucket] : state_->buckets) {
      if (bucket.stream == stream && bucket.head.last_op > after)
        changes.push_back({id, bucket.head.last_op});
    }
    return First(std::move(changes), limit, &BucketChange::last_op);
  }

  Result<std::vector<QueuedBucket>> Queue(const QueuedBucket& after, size_t limit) override {
    std::vector<QueuedBucket> queue;
    for (const auto& [id, bucket] : state_->buckets) {
      const std::optional<Time>& time = bucket.upkeep.next_check;
      if (time && QueuedBucket{*time, id} > after) queue.push_back({*time, id});
    }
    return First(std::move(queue), limit, std::identity());
  }

  Result<std::vector<std::vector<LookupRow>>> Lookups(std::span<const LookupQuery> queries, OpId through,
                                                      size_t limit) override {
    std::vector<std::vector<LookupRow>> results;
    size_t found = 0;
    for (const auto& [lookup, only] : queries) {
      std::map<Digest, std::string> newest;
      for (const auto& [id, parameter] : state_->parameters) {
        if (id.lookup == lookup && id.row == only.value_or(id.row) && id.op <= through)
          newest[id.row] = parameter.values;
      }
      std::vector<LookupRow>& rows = results.emplace_back();
      for (const auto& [row, values] : newest) {
        if (!values.empty()) rows.push_back({row, values});
      }
      found += rows.size();
    }
    if (found > limit) return Error(Code::kLimit, "too many lookup results");
    return results;
  }

  Result<std::vector<PartitionId>> Partitions(StreamId stream) override {
    std::set<PartitionId> partitions;
    for (const auto& [id, parameter] : state_->parameters) {
      if (parameter.stream == stream) partitions.insert(PartitionOf(id));
    }
    return std::vector(partitions.begin(), partitions.end());
  }

  Result<std::vector<ParameterChange>> ScanParameters(StreamId stream, PartitionId partition, OpId after,
                                                      OpId through, size_t limit) override {
    std::vector<ParameterChange> changes;
    for (const auto& [id, parameter] : state_->parameters) {
      if (parameter.stream != stream || PartitionOf(id) != partition || id.op <= after || id.op > through)
        continue;
      changes.push_back({id, parameter.values.empty()});
    }
    return First(std::move(changes), limit, [](const ParameterChange& change) { return change.id.op; });
  }

  Result<bool> HasParameters(std::span<const ParameterHistory> histories) override {
    return !EntriesIn(*state_, histories).empty();
  }

  Result<WriteCheckpoint> WriteCheckpointOf(const ClientId& client) override {
    return Get(state_->clients, client).checkpoint;
  }

 private:
  static PartitionId PartitionOf(const ParameterId& id) { return PartitionId{Number(id.lookup.definition)}; }

  std::shared_ptr<const State> state_;
  std::mutex& mutex_;
};

class MemoryStore final : public Store {
 public:
  explicit MemoryStore(const Clock& clock) : clock_(clock) {}

  Result<std::unique_ptr<Snapshot>> Read() override {
    const std::scoped_lock lock(mutex_);
    return std::make_unique<MemorySnapshot>(state_, mutex_);
  }

  void Listen(StoreListener* listener) override { listener_ = listener; }
  Result<Time> Now() override { return clock_.Now(); }
  Result<StoreSizes> Sizes() override { return StoreSizes(); }  // Nothing is on a disk.

  Result<StreamId> CreateStream() override {
    const auto lock = Edit();
    const StreamId id{++state_->last_stream};
    const OpId head{state_->last_op};
    state_->streams[id] = {.record = {id},
                           .upkeep = {.compacted_before = After(head), .queued_through = head}};
    return id;
  }

  Result<Fence> AcquireLease(StreamId id, Duration duration, Claim claim) override {
    const auto lock = Edit();
    SAKIA_ASSIGN(Stream* const stream, Fenced({id, Get(state_->streams, id).epoch}));
    if (claim == Claim::kOnceFree && clock_.Now() < stream->lease_ends) return LeaseHeld(id);
    stream->lease_ends = clock_.Now() + duration;
    return Fence{id, ++stream->epoch};
  }

  Status RenewLease(const Fence& fence, Duration duration) override {
    const auto lock = Edit();
    SAKIA_ASSIGN(Stream* const stream, Fenced(fence));
    stream->lease_ends = clock_.Now() + duration;
    return {};
  }

  Result<OpId> ReserveOpIds(const Fence& fence, uint64_t count) override {
    const auto lock = Edit();
    SAKIA_TRY(Fenced(fence).status());
    return OpId{std::exchange(state_->last_op, state_->last_op + count) + 1};
  }

  Status Write(const Fence& fence, const Commit& commit) override {
    auto lock = Edit();
    SAKIA_ASSIGN(Stream* const stream, Fenced(fence));
    if (stream->record.resume != commit.previous_resume)
      return Error(Code::kStale, "the stream has moved on");
    stream->record = commit.stream;
    for (const ConfigRecord& config : commit.configs) stream->configs[config.id] = config;
    for (const TableRecord& table : commit.tables) stream->tables[table.id] = table;
    for (const TableId table : commit.dropped_tables) stream->tables.erase(table);
    for (const auto& [row, state, is_new] : commit.rows) {
      const bool added = stream->rows.insert_or_assign({row.table, std::string(row.key)}, state).second;
      SAKIA_CHECK(added == is_new);
    }
    std::erase_if(stream->rows, [](const auto& row) { return row.second.empty(); });
    for (const Commit::Append& append : commit.buckets) {
      Bucket& bucket = state_->buckets[append.bucket];
      SAKIA_CHECK(append.chunks[0].after == bucket.head.last_op);
      bucket.stream = fence.stream;
      bucket.head = append.head;
      for (const Chunk& chunk : append.chunks) bucket.chunks[chunk.last_op] = chunk;
    }
    // It forgets `supersedes`, as a store may, so that compaction is tested both ways.
    for (const auto& [id, values, supersedes] : commit.parameters)
      state_->parameters[id] = {fence.stream, std::string(values)};
    lock.unlock();
    if (listener_ != nullptr) listener_->OnCommit(commit);
    return {};
  }

  Status RaiseUpkeep(StreamId stream, const StreamUpkeep& upkeep) override {
    const auto lock = Edit();
    if (!state_->streams.contains(stream)) return {};
    for (const auto field :
         {&StreamUpkeep::compacted_before, &StreamUpkeep::checkpoint_changes_invalid_before,
          &StreamUpkeep::queued_through}) {
      OpId& stored = state_->streams.at(stream).upkeep.*field;
      stored = std::max(stored, upkeep.*field);
    }
    return {};
  }

  Result<std::vector<bool>> EditBuckets(std::span<const BucketEdit> edits) override {
    const auto lock = Edit();
    std::vector<bool> applied;
    for (const BucketEdit& edit : edits) {
      const auto found = state_->buckets.find(edit.bucket);
      applied.push_back(found != state_->buckets.end() &&
                        found->second.upkeep.version + 1 == edit.upkeep.version);
      if (!applied.back()) continue;
      found->second.upkeep = edit.upkeep;
      std::map<OpId, Chunk>& chunks = found->second.chunks;
      for (const BucketEdit::Replacement& swap : edit.replacements) {
        SAKIA_CHECK(chunks.upper_bound(swap.after)->second.after == swap.after &&
                    chunks.contains(swap.through));
        chunks.erase(chunks.upper_bound(swap.after), chunks.upper_bound(swap.through));
        for (const Chunk& chunk : swap.chunks) chunks[chunk.last_op] = chunk;
      }
    }
    return applied;
  }

  Status DeleteParameters(StreamId /*stream*/, std::span<const ParameterId> entries) override {
    const auto lock = Edit();
    for (const ParameterId& id : entries) state_->parameters.erase(id);
    return {};
  }

  Result<uint64_t> DeleteParameters(StreamId /*stream*/,
                                    std::span<const ParameterHistory> histories) override {
    const auto lock = Edit();
    const std::vector<ParameterId> entries = EntriesIn(*state_, histories);
    for (const ParameterId& id : entries) state_->parameters.erase(id);
    return entries.size();
  }

  Result<bool> PurgeDefinition(StreamId /*stream*/, DefinitionId definition) override {
    const auto lock = Edit();
    std::erase_if(state_->buckets, [&](const auto& entry) { return entry.first.definition == definition; });
    std::erase_if(state_->parameters,
                  [&](const auto& entry) { return entry.first.lookup.definition == definition; });
    return true;
  }

  Result<bool> PurgeTable(StreamId stream, TableId table) override {
    const auto lock = Edit();
    if (!state_->streams.contains(stream)) return true;
    std::erase_if(state_->streams[stream].rows, [&](const auto& row) { return row.first.first == table; });
    state_->streams[stream].tables.erase(table);
    return true;
  }

  Status DeleteConfig(StreamId stream, ConfigId config) override {
    const auto lock = Edit();
    if (state_->streams.contains(stream)) state_->streams[stream].configs.erase(config);
    return {};
  }

  Status DeleteStream(StreamId stream) override {
    const auto lock = Edit();
    state_->streams.erase(stream);
    return {};
  }

  Result<uint64_t> ExpireWriteCheckpoints(Time time, size_t limit) override {
    const auto lock = Edit();
    size_t count = 0;
    return std::erase_if(state_->clients, [&](const auto& client) {
      return client.second.expires_from && *client.second.expires_from < time && count++ < limit;
    });
  }

  Result<std::vector<uint64_t>> SaveWriteCheckpoints(std::span<const WriteCheckpointRequest> requests,
                                                     const Position& position) override {
    auto lock = Edit();
    std::vector<uint64_t> numbers;
    for (const WriteCheckpointRequest& request : requests) {
      StoredWriteCheckpoint& stored = state_->clients[request.client];
      stored.Apply(request, position, clock_.Now());
      numbers.push_back(stored.checkpoint.number);
    }
    lock.unlock();
    if (listener_ != nullptr) listener_->OnWriteCheckpoints(ClientsOf(requests));
    return numbers;
  }

 private:
  std::unique_lock<std::mutex> Edit() {
    std::unique_lock lock(mutex_);
    if (state_.use_count() > 1) state_ = std::make_shared<State>(*state_);
    return lock;
  }

  Result<Stream*> Fenced(const Fence& fence) {
    const auto found = state_->streams.find(fence.stream);
    if (found == state_->streams.end() || found->second.epoch != fence.epoch)
      return Error(Code::kFenced, "fenced");
    return &found->second;
  }

  const Clock& clock_;
  StoreListener* listener_ = nullptr;
  std::mutex mutex_;
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace

std::unique_ptr<Store> MakeMemoryStore(const Clock& clock) { return std::make_unique<MemoryStore>(clock); }

}  // namespace sakia
