// Writes of the embedded store. One process owns the folder, so a mutex held from a check to the end of its
// write does what a transaction does elsewhere.
#include "store/rocksdb/embedded_store.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "store/adapter.h"
#include "store/rocksdb/embedded_snapshot.h"
#include "store/rocksdb/folder.h"
#include "store/rocksdb/purger.h"

namespace sakia {
namespace embedded {
namespace {

constexpr size_t kDeleteBatch = 10'000;

void AddAppends(StreamId stream, std::span<const Commit::Append> appends, Mutations& out) {
  std::string bucket;
  for (const Commit::Append& append : appends) {
    SAKIA_CHECK(!append.chunks.empty() && append.chunks.back().last_op == append.head.last_op);
    for (const Chunk& chunk : append.chunks) out.PutBorrowed(ChunkKey(append.bucket, chunk), chunk.bytes);
    out.Put(Key(kHeads, append.bucket), EncodeRecord(append.head));
    if (const OpId old = append.chunks[0].after; old != kNoOp) out.Delete(Key(kHeadsByOp, stream, old));
    bucket.clear();
    AppendPart(bucket, append.bucket);
    out.Put(Key(kHeadsByOp, stream, append.head.last_op), bucket);
  }
}

void AddParameters(StreamId stream, std::span<const ParameterEntry> entries, Mutations& out) {
  Key key(kParameters);
  std::string change;
  for (const auto& [id, values, supersedes] : entries) {
    out.PutBorrowed(key.Assign(kParameters, id.lookup, id.row, Newest(id.op)), values);
    change.clear();
    AppendPart(change, id.lookup);
    AppendPart(change, id.row);
    AppendFixed<uint8_t>(change, (values.empty() ? kTombstoneFlag : 0) | (supersedes ? kSupersedesFlag : 0));
    out.Put(key.Assign(kParametersByOp, stream, id.op), change);
  }
}

Mutations MutationsOf(const Commit& commit) {
  const StreamId stream = commit.stream.id;
  Mutations out;
  for (const ConfigRecord& config : commit.configs)
    out.Put(Key(kConfigs, stream, config.id), EncodeRecord(config));
  for (const TableRecord& table : commit.tables) out.Put(Key(kTables, stream, table.id), EncodeRecord(table));
  for (const TableId table : commit.dropped_tables) out.Delete(Key(kTables, stream, table));
  Key key(kRows);
  for (const auto& [row, state, is_new] : commit.rows) {
    key.Assign(kRows, stream, row.table, row.key);
    if (state.empty()) {
      out.Delete(key);
    } else {
      out.PutBorrowed(key, state);
    }
  }
  AddAppends(stream, commit.buckets, out);
  AddParameters(stream, commit.parameters, out);
  return out;
}

Status AddReplacement(View& view, const BucketId& bucket, const BucketEdit::Replacement& replacement,
                      Mutations& out) {
  const std::vector<Chunk>& chunks = replacement.chunks;
  SAKIA_CHECK(!chunks.empty() && chunks[0].after == replacement.after &&
              chunks.back().last_op == replacement.through);
  for (const Chunk& chunk : chunks) out.PutBorrowed(ChunkKey(bucket, chunk), chunk.bytes);
  for (const bool hollow : {false, true}) {
    const Space space = hollow ? kHollowChunks : kChunks;
    View::Scan& scan = view.Seek(Key(space, bucket), Key(space, bucket, After(replacement.after)));
    for (; scan.valid(); scan.Next()) {
      ByteReader key = scan.key();
      const auto last_op = ReadId<OpId>(key);
      if (last_op > replacement.through) break;
      const Chunk& next = *std::ranges::lower_bound(chunks, last_op, {}, &Chunk::last_op);
      const bool overwritten = next.last_op == last_op && next.hollow == hollow;
      if (!overwritten) out.Delete(Key(space, bucket, last_op));
    }
    SAKIA_TRY(scan.status());
  }
  return {};
}

class EmbeddedStore final : public Store {
 public:
  EmbeddedStore(FolderLock lock, std::unique_ptr<Database> database, const Clock& clock)
      : lock_(std::move(lock)), database_(std::move(database)), clock_(clock) {}

  Status LoadStreams() {
    SAKIA_ASSIGN(auto stored, EmbeddedSnapshot(*database_).ListRecords<StoredStream>(Key(kStreams)));
    for (StoredStream& stream : stored) AddSlot(std::move(stream));
    return {};
  }

  Result<std::unique_ptr<Snapshot>> Read() override { return std::make_unique<EmbeddedSnapshot>(*database_); }
  void Listen(StoreListener* listener) override { listener_ = listener; }
  Result<Time> Now() override { return clock_.Now(); }

  Result<StoreSizes> Sizes() override {
    return StoreSizes{database_->Size(Family::kChunks) + database_->Size(Family::kHeads),
                      database_->Size(Family::kParameters), database_->Size(Family::kRows)};
  }

  Result<StreamId> CreateStream() override {
    const std::scoped_lock lock(sequence_mutex_);
    EmbeddedSnapshot now(*database_);
    SAKIA_ASSIGN(const uint64_t last_stream, now.GetRecord<uint64_t>(Key(kStreamSequence)));
    SAKIA_ASSIGN(const OpId head, now.GetRecord<OpId>(Key(kOpSequence)));
    const StreamId id{last_stream + 1};
    StoredStream stream(0, {.id = id});

    Mutations out;
    out.Put(Key(kStreamSequence), EncodeRecord(id));
    out.Put(Key(kStreams, id), EncodeRecord(stream));
    out.Put(Key(kStreamUpkeep, id),
            EncodeRecord(StreamUpkeep{.compacted_before = After(head), .queued_through = head}));
    SAKIA_TRY(database_->Write(out));
    AddSlot(std::move(stream));
    return id;
  }

  Result<Fence> AcquireLease(StreamId stream, Duration duration, Claim claim) override {
    SAKIA_ASSIGN(const LockedSlot slot, LockSlot(stream));
    if (claim == Claim::kOnceFree && clock_.Now() < slot->lease_ends) return LeaseHeld(stream);
    // Read afresh, in case the last holder's final write landed but reported a failure.
    SAKIA_ASSIGN(const auto stored,
                 EmbeddedSnapshot(*database_).GetRecord<StoredStream>(Key(kStreams, stream)));
    ++slot->epoch;
    Mutations out;
    SAKIA_TRY(SaveStream(*slot.slot, std::get<StreamRecord>(stored), out));
    slot->lease_ends = clock_.Now() + duration;
    return Fence{stream, slot->epoch};
  }

  Status RenewLease(const Fence& fence, Duration duration) override {
    SAKIA_ASSIGN(const LockedSlot slot, LockSlot(fence));
    slot->lease_ends = clock_.Now() + duration;
    return {};
  }

  // It does not wait for the stream's commit. A takeover meanwhile only wastes the ids.
  Result<OpId> ReserveOpIds(const Fence& fence, uint64_t count) override {
    const std::shared_ptr<Slot> slot = FindSlot(fence.stream);
    if (!slot || slot->epoch != fence.epoch) return LeaseLost(fence.stream);
    const std::scoped_lock lock(sequence_mutex_);
    SAKIA_ASSIGN(const uint64_t last, EmbeddedSnapshot(*database_).GetRecord<uint64_t>(Key(kOpSequence)));
    Mutations out;
    out.Put(Key(kOpSequence), EncodeRecord(last + count));
    SAKIA_TRY(database_->Write(out));
    return OpId{last + 1};
  }

  Status Write(const Fence& fence, const Commit& commit) override {
    SAKIA_CHECK(commit.stream.id == fence.stream);
    Mutations out = MutationsOf(commit);
    {
      SAKIA_ASSIGN(const LockedSlot slot, LockSlot(fence));
      if (slot->record.resume != commit.previous_resume) return ResumePointMoved(fence.stream);
      SAKIA_TRY(SaveStream(*slot.slot, commit.stream, out));
    }
    if (listener_ != nullptr) listener_->OnCommit(commit);
    return {};
  }

  Status RaiseUpkeep(StreamId stream, const StreamUpkeep& upkeep) override {
    const std::scoped_lock lock(upkeep_mutex_);
    SAKIA_ASSIGN(const std::optional<StreamUpkeep> old, EmbeddedSnapshot(*database_).Upkeep(stream));
    if (!old) return {};
    const StreamUpkeep raised{
        std::max(old->compacted_before, upkeep.compacted_before),
        std::max(old->checkpoint_changes_invalid_before, upkeep.checkpoint_changes_invalid_before),
        std::max(old->queued_through, upkeep.queued_through)};
    Mutations out;
    out.Put(Key(kStreamUpkeep, stream), EncodeRecord(raised));
    return database_->Write(out);
  }

  Result<std::vector<bool>> EditBuckets(std::span<const BucketEdit> edits) override {
    std::vector<BucketId> buckets;
    for (const BucketEdit& edit : edits) buckets.push_back(edit.bucket);

    const std::scoped_lock lock(upkeep_mutex_);
    EmbeddedSnapshot now(*database_);
    SAKIA_ASSIGN(const std::vector<BucketHead> heads, now.Heads(buckets));
    SAKIA_ASSIGN(const std::vector<BucketUpkeep> stored, now.Upkeep(buckets));
    std::vector<bool> applied(edits.size());
    Mutations out;
    for (size_t i = 0; i < edits.size(); ++i) {
      const auto& [bucket, upkeep, replacements] = edits[i];
      applied[i] = heads[i].last_op != kNoOp && stored[i].version + 1 == upkeep.version;
      if (!applied[i]) continue;
      out.Put(Key(kBucketUpkeep, bucket), EncodeRecord(upkeep));
      if (stored[i].next_check != upkeep.next_check) {
        if (stored[i].next_check) out.Delete(Key(kQueue, *stored[i].next_check, bucket));
        if (upkeep.next_check) out.Put(Key(kQueue, *upkeep.next_check, bucket), {});
      }
      for (const auto& replacement : replacements)
        SAKIA_TRY(AddReplacement(now.view(), bucket, replacement, out));
    }
    SAKIA_TRY(database_->Write(out));
    return applied;
  }

  Status DeleteParameters(StreamId stream, std::span<const ParameterId> entries) override {
    Mutations out;
    Key key(kParameters);
    for (const ParameterId& entry : entries) {
      out.Delete(key.Assign(kParameters, entry.lookup, entry.row, Newest(entry.op)));
      out.Delete(key.Assign(kParametersByOp, stream, entry.op));
    }
    return database_->Write(out);
  }

  Result<uint64_t> DeleteParameters(StreamId stream, std::span<const ParameterHistory> histories) override {
    for (uint64_t deleted = 0;;) {
      SAKIA_ASSIGN(const auto entries, EmbeddedSnapshot(*database_).FindParameters(histories, kDeleteBatch));
      SAKIA_TRY(DeleteParameters(stream, entries));
      deleted += entries.size();
      if (entries.size() < kDeleteBatch) return deleted;
    }
  }

  Result<bool> PurgeDefinition(StreamId stream, DefinitionId definition) override {
    const std::scoped_lock lock(upkeep_mutex_);
    return purger_.Purge(*database_, stream, definition);
  }

  Result<bool> PurgeTable(StreamId stream, TableId table) override {
    Mutations out;
    out.DeletePrefix(Key(kRows, stream, table));
    out.Delete(Key(kTables, stream, table));
    SAKIA_TRY(database_->Write(out));
    return true;
  }

  Status DeleteConfig(StreamId stream, ConfigId config) override {
    Mutations out;
    out.Delete(Key(kConfigs, stream, config));
    return database_->Write(out);
  }

  Status DeleteStream(StreamId stream) override {
    const Result<LockedSlot> slot = LockSlot(stream);
    if (!slot.ok()) return {};
    const std::scoped_lock lock(upkeep_mutex_);
    Mutations out;
    for (const Space space : {kStreams, kStreamUpkeep}) out.Delete(Key(space, stream));
    SAKIA_TRY(database_->Write(out));
    const std::scoped_lock slots_lock(slots_mutex_);
    slots_.erase(stream);
    return {};
  }

  Result<uint64_t> ExpireWriteCheckpoints(Time time, size_t limit) override {
    const std::scoped_lock lock(write_checkpoint_mutex_);
    Mutations out;
    uint64_t count = 0;
    {
      View now(*database_);
      View::Scan& scan = now.Seek(Key(kExpiries));
      for (; scan.valid() && count < limit; scan.Next(), ++count) {
        ByteReader key = scan.key();
        const Time written = ReadTime(key);
        if (written >= time) break;
        const Digest client = ReadDigest(key);
        out.Delete(Key(kExpiries, written, client));
        out.Delete(Key(kWriteCheckpoints, client));
      }
      SAKIA_TRY(scan.status());
    }
    SAKIA_TRY(database_->Write(out));
    return count;
  }

  Result<std::vector<uint64_t>> SaveWriteCheckpoints(std::span<const WriteCheckpointRequest> requests,
                                                     const Position& position) override {
    SAKIA_ASSIGN(std::vector<uint64_t> numbers, ApplyWriteCheckpoints(requests, position));
    if (listener_ != nullptr) listener_->OnWriteCheckpoints(ClientsOf(requests));
    return numbers;
  }

 private:
  // A stream's record as stored, and its lease. The lease's end is not stored: a new process voids it.
  struct Slot {
    std::mutex mutex;
    std::atomic<uint64_t> epoch = 0;  // Changes under the mutex.
    StreamRecord record;
    Time lease_ends;
  };

  struct LockedSlot {
    Slot* operator->() const { return slot.get(); }

    std::shared_ptr<Slot> slot;
    std::unique_lock<std::mutex> lock;
  };

  void AddSlot(StoredStream stream) {
    auto slot = std::make_shared<Slot>();
    std::tie(slot->epoch, slot->record) = std::move(stream);
    const std::scoped_lock lock(slots_mutex_);
    slots_[slot->record.id] = slot;
  }

  std::shared_ptr<Slot> FindSlot(StreamId stream) {
    const std::scoped_lock lock(slots_mutex_);
    const auto found = slots_.find(stream);
    return found == slots_.end() ? nullptr : found->second;
  }

  Result<LockedSlot> LockSlot(StreamId stream) {
    if (const std::shared_ptr<Slot> slot = FindSlot(stream)) {
      LockedSlot locked{slot, std::unique_lock(slot->mutex)};
      if (FindSlot(stream)) return locked;  // Or it was purged while we waited.
    }
    return Error(Code::kFenced, "stream {} has been deleted", Number(stream));
  }

  Result<LockedSlot> LockSlot(const Fence& fence) {
    SAKIA_ASSIGN(LockedSlot slot, LockSlot(fence.stream));
    if (slot->epoch != fence.epoch) return LeaseLost(fence.stream);
    return slot;
  }

  // Writes `record` together with `out`.
  Status SaveStream(Slot& slot, const StreamRecord& record, Mutations& out) {
    out.Put(Key(kStreams, record.id), EncodeRecord(StoredStream(slot.epoch, record)));
    SAKIA_TRY(database_->Write(out));
    slot.record = record;
    return {};
  }

  Result<std::vector<uint64_t>> ApplyWriteCheckpoints(std::span<const WriteCheckpointRequest> requests,
                                                      const Position& position) {
    struct Change {
      StoredWriteCheckpoint before;
      StoredWriteCheckpoint after;
    };
    const std::scoped_lock lock(write_checkpoint_mutex_);
    EmbeddedSnapshot now(*database_);
    std::map<Digest, Change> changes;
    std::vector<uint64_t> numbers;
    for (const WriteCheckpointRequest& request : requests) {
      const ClientId& client = request.client;
      const auto [entry, first] = changes.try_emplace(client.digest);
      if (first) {
        SAKIA_ASSIGN(entry->second.before,
                     now.GetRecord<StoredWriteCheckpoint>(Key(kWriteCheckpoints, client.digest)));
        entry->second.after = entry->second.before;
      }
      entry->second.after.Apply(request, position, clock_.Now());
      numbers.push_back(entry->second.after.checkpoint.number);
    }

    Mutations out;
    for (const auto& [client, change] : changes) {
      out.Put(Key(kWriteCheckpoints, client), EncodeRecord(change.after));
      const std::optional<Time>& old_time = change.before.expires_from;
      const std::optional<Time>& new_time = change.after.expires_from;
      if (old_time == new_time) continue;
      if (old_time) out.Delete(Key(kExpiries, *old_time, client));
      if (new_time) out.Put(Key(kExpiries, *new_time, client), {});
    }
    SAKIA_TRY(database_->Write(out));
    return numbers;
  }

  const FolderLock lock_;
  const std::unique_ptr<Database> database_;
  const Clock& clock_;
  StoreListener* listener_ = nullptr;

  // A slot's mutex is taken before any of these.
  std::mutex sequence_mutex_;
  std::mutex upkeep_mutex_;
  std::mutex write_checkpoint_mutex_;
  std::mutex slots_mutex_;  // Never held across I/O.
  std::map<StreamId, std::shared_ptr<Slot>> slots_;
  Purger purger_;  // Under `upkeep_mutex_`.
};

}  // namespace
}  // namespace embedded

Result<std::unique_ptr<Store>> OpenEmbeddedStore(const std::filesystem::path& folder, const Clock& clock) {
  SAKIA_ASSIGN(embedded::FolderLock lock, embedded::FolderLock::Acquire(folder));
  SAKIA_ASSIGN(auto database, embedded::Database::Open(folder));
  auto store = std::make_unique<embedded::EmbeddedStore>(std::move(lock), std::move(database), clock);
  SAKIA_TRY(store->LoadStreams());
  return store;
}

Status DeleteEmbeddedStore(const std::filesystem::path& folder) {
  SAKIA_ASSIGN(const embedded::FolderLock lock, embedded::FolderLock::Acquire(folder));
  std::error_code error;
  for (const char* entry : {"rocksdb", "staging", "control.sock", "FORMAT"}) {
    std::filesystem::remove_all(folder / entry, error);
    if (error)
      return Error(Code::kMisconfigured, "cannot delete {}: {}", (folder / entry).string(), error.message());
  }
  std::filesystem::remove(folder, error);  // Unless it holds something else.
  return {};
}

}  // namespace sakia
