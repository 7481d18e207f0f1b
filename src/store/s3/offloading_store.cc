#include "store/s3/offloading_store.h"

#include <algorithm>
#include <map>

#include "base/random.h"
#include "store/chunk.h"
#include "store/keys.h"
#include "store/layer.h"
#include "store/s3/collector.h"
#include "store/s3/note.h"

namespace sakia {
namespace s3 {
namespace {

// A read asks the store for this share of its bytes, since most of them will come from objects.
constexpr size_t kBytesPerStoredByte = 4;

Digest RandomName() { return {RandomNumber(), RandomNumber()}; }

// What one write has to put in S3 first.
class Upload {
 public:
  Upload(ObjectStore& objects, size_t threshold) : objects_(objects), threshold_(threshold) {}

  // Swaps the rows of the large `chunks` for references. `stake` has what they replace.
  Status Take(DefinitionId definition, Stake stake, std::vector<Chunk>& chunks) {
    for (Chunk& chunk : chunks) {
      SAKIA_TRY(reader_.Open(chunk));
      const std::string_view rows = reader_.stored_rows();
      if (reader_.row_bytes() < threshold_ || rows.size() <= RowsReference::kBytes) continue;
      const RowsReference reference{RandomName(), FastDigest(rows), static_cast<uint32_t>(rows.size())};
      stake.objects.push_back(reference.object);
      rows_.emplace_back(ObjectName(definition, reference.object), rows);
      chunk.bytes = std::string(reader_.directory()) + reference.Encode();
    }
    if (!stake.objects.empty()) notes_[definition].push_back(std::move(stake));
    return {};
  }

  // Runs `write` once all is uploaded. `landed` says whether all of it did.
  template <typename Write, typename Landed>
  auto Around(const Write& write, const Landed& landed) -> decltype(write()) {
    SAKIA_TRY(PutNotes());
    SAKIA_TRY(objects_.ForEach(rows_.size(),
                               [&](size_t i) { return objects_.Put(rows_[i].first, rows_[i].second); }));
    auto outcome = write();
    // If we were overtaken, the notes may have been settled before these objects arrived.
    if (!landed(outcome)) std::ignore = PutNotes();
    return outcome;
  }

 private:
  Status PutNotes() {
    std::vector<std::pair<std::string, std::string>> notes;
    notes.reserve(notes_.size());
    for (const auto& [definition, note] : notes_)
      notes.emplace_back(NotesOf(definition) + Hex(Joined(RandomName())), EncodeRecord(note));
    return objects_.ForEach(notes.size(),
                            [&](size_t i) { return objects_.Put(notes[i].first, notes[i].second); });
  }

  ObjectStore& objects_;
  const size_t threshold_;
  ChunkReader reader_;
  std::map<DefinitionId, Note> notes_;
  std::vector<std::pair<std::string, std::string>> rows_;  // By their objects' names.
};

class FetchingSnapshot final : public SnapshotLayer {
 public:
  FetchingSnapshot(std::unique_ptr<Snapshot> inner, Store& store, ObjectStore& objects)
      : SnapshotLayer(std::move(inner)), store_(store), objects_(objects) {}

  Result<std::vector<std::vector<Chunk>>> Chunks(std::span<const ChunkRange> ranges,
                                                 size_t max_bytes) override {
    SAKIA_ASSIGN(auto lists,
                 SnapshotLayer::Chunks(ranges, std::max<size_t>(1, max_bytes / kBytesPerStoredByte)));
    std::vector<Wanted> wanted;
    ChunkReader reader;
    size_t bytes = 0;
    for (size_t i = 0; i < lists.size(); ++i) {
      size_t kept = 0;
      for (; kept < lists[i].size() && bytes < max_bytes; ++kept) {
        Chunk& chunk = lists[i][kept];
        if (chunk.hollow) continue;
        SAKIA_TRY(reader.Open(chunk));
        const std::optional<RowsReference> reference = reader.reference();
        bytes += chunk.bytes.size() + (reference ? reference->size : 0);
        if (reference) wanted.push_back({ranges[i].bucket, &chunk, *reference});
      }
      lists[i].resize(kept);
      if (bytes >= max_bytes) lists.resize(i + 1);
    }
    SAKIA_TRY(objects_.ForEach(wanted.size(), [&](size_t i) { return Fetch(wanted[i]); }));
    return lists;
  }

 private:
  struct Wanted {
    BucketId bucket;
    Chunk* chunk;
    RowsReference reference;
  };

  Status Fetch(const Wanted& wanted) {
    const auto& [bucket, chunk, reference] = wanted;
    const std::string name = ObjectName(bucket.definition, reference.object);
    SAKIA_ASSIGN(const std::optional<std::string> rows, objects_.Get(name));
    if (rows && FastDigest(*rows) == reference.content) {
      chunk->bytes.resize(chunk->bytes.size() - RowsReference::kBytes);
      chunk->bytes += *rows;
      return {};
    }
    SAKIA_ASSIGN(const auto now, store_.Read());
    SAKIA_ASSIGN(const std::set<Digest> named,
                 ObjectsNamedIn(*now, {{bucket, chunk->after, chunk->last_op}}));
    if (!named.contains(reference.object)) return Error(Code::kStale, "compaction has replaced a chunk");
    return Error(Code::kCorrupt,
                 "the object sakia/{} is {}. Check the object storage's `bucket` and `prefix`, and that no "
                 "rule expires "
                 "objects. If it is lost, call /api/admin/v1/reprocess.",
                 name, rows ? "damaged" : "missing");
  }

  Store& store_;
  ObjectStore& objects_;
};

class OffloadingStore final : public StoreLayer, private StoreListener {
 public:
  OffloadingStore(std::unique_ptr<Store> inner, std::unique_ptr<ObjectStore> objects, size_t threshold)
      : StoreLayer(*inner), objects_(std::move(objects)), threshold_(threshold), inner_(std::move(inner)) {}

  Result<std::unique_ptr<Snapshot>> Read() override { return Fetching(inner_->Read()); }
  Result<std::unique_ptr<Snapshot>> ReadInBulk() override { return Fetching(inner_->ReadInBulk()); }

  void Listen(StoreListener* listener) override {
    inner_->Listen(nullptr);
    listener_ = listener;
    if (listener != nullptr) inner_->Listen(this);
  }

  Status Write(const Fence& fence, const Commit& commit) override {
    Commit stored = commit;
    Upload upload(*objects_, threshold_);
    for (auto& [bucket, head, chunks] : stored.buckets)
      SAKIA_TRY(
          upload.Take(bucket.definition, {bucket.key, chunks.front().after, chunks.back().last_op}, chunks));
    return upload.Around([&] { return WriteInPlaceOf(commit, fence, stored); }, std::mem_fn(&Status::ok));
  }

  Result<std::vector<bool>> EditBuckets(std::span<const BucketEdit> edits) override {
    std::vector<BucketEdit> stored(edits.begin(), edits.end());
    Upload upload(*objects_, threshold_);
    // An edit applies only if its bucket has not changed since before this read.
    SAKIA_ASSIGN(auto snapshot, inner_->Read());
    for (auto& [bucket, upkeep, replacements] : stored) {
      for (auto& [after, through, chunks] : replacements) {
        SAKIA_ASSIGN(const std::set<Digest> old, ObjectsNamedIn(*snapshot, {{bucket, after, through}}));
        SAKIA_TRY(upload.Take(bucket.definition,
                              {bucket.key, after, through, upkeep.version, {old.begin(), old.end()}},
                              chunks));
      }
    }
    snapshot.reset();
    return upload.Around(
        [&] { return inner_->EditBuckets(stored); },
        [](const auto& applied) { return applied.ok() && std::ranges::count(*applied, false) == 0; });
  }

  Status CollectGarbage(StreamId stream, uint64_t& deleted) override {
    return Collect(*inner_, *objects_, stream, deleted);
  }

  Result<bool> PurgeDefinition(StreamId stream, DefinitionId definition) override {
    SAKIA_ASSIGN(const bool unnamed, inner_->PurgeDefinition(stream, definition));
    return unnamed ? Purge(*objects_, definition) : false;
  }

 private:
  Result<std::unique_ptr<Snapshot>> Fetching(Result<std::unique_ptr<Snapshot>> snapshot) {
    SAKIA_TRY(snapshot.status());
    return std::make_unique<FetchingSnapshot>(*std::move(snapshot), *inner_, *objects_);
  }

  // The listener serves clients from a commit's chunks, so it is given the one that has their rows.
  Status WriteInPlaceOf(const Commit& whole, const Fence& fence, const Commit& stored) {
    std::unique_lock lock(mutex_);
    originals_[&stored] = &whole;
    lock.unlock();
    Status status = inner_->Write(fence, stored);
    lock.lock();
    originals_.erase(&stored);
    return status;
  }

  void OnCommit(const Commit& stored) override {
    std::unique_lock lock(mutex_);
    const Commit& whole = *originals_.at(&stored);
    lock.unlock();
    listener_->OnCommit(whole);
  }
  void OnCheckpoint() override { listener_->OnCheckpoint(); }
  void OnWriteCheckpoints(std::span<const ClientId> clients) override {
    listener_->OnWriteCheckpoints(clients);
  }
  void OnReconnect() override { listener_->OnReconnect(); }

  const std::unique_ptr<ObjectStore> objects_;
  const size_t threshold_;
  StoreListener* listener_ = nullptr;
  std::mutex mutex_;
  std::map<const Commit*, const Commit*> originals_;
  const std::unique_ptr<Store> inner_;  // Last, since its threads call this object.
};

}  // namespace
}  // namespace s3

Result<std::unique_ptr<Store>> OffloadToS3(std::unique_ptr<Store> store, const S3Options& options) {
  SAKIA_ASSIGN(auto objects, ObjectStore::Make(options));
  SAKIA_TRY(objects->List(s3::kNotes).status());
  return std::make_unique<s3::OffloadingStore>(std::move(store), std::move(objects),
                                               options.inline_threshold_bytes);
}

Status DeleteFromS3(Store& store, const S3Options& options) {
  SAKIA_ASSIGN(const auto objects, ObjectStore::Make(options));
  SAKIA_ASSIGN(auto snapshot, store.Read());
  SAKIA_ASSIGN(const std::vector<StreamRecord> streams, snapshot->Streams());
  std::set<DefinitionId> definitions;
  for (const StreamRecord& stream : streams) {
    SAKIA_ASSIGN(const std::vector<ConfigRecord> configs, snapshot->Configs(stream.id));
    for (const ConfigRecord& config : configs) {
      for (const DefinitionRecord& definition : config.definitions) definitions.insert(definition.id);
    }
  }
  snapshot.reset();
  for (const DefinitionId definition : definitions) {
    for (bool done = false; !done;) {
      SAKIA_ASSIGN(done, s3::Purge(*objects, definition));
    }
  }
  return {};
}

}  // namespace sakia
