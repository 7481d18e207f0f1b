// Writes of the MongoDB store.
//
// A commit first updates its stream's document, conditional on the epoch. A takeover writes that document
// too, so the two conflict; had the commit only read it, they would not. Renewals go to a document of their
// own, since they would otherwise abort their own job's commits.
#include "store/mongodb/mongodb_store.h"

#include <map>
#include <mutex>
#include <set>

#include "store/adapter.h"
#include "store/mongodb/change_stream.h"
#include "store/mongodb/commit.h"
#include "store/mongodb/mongodb_snapshot.h"

namespace sakia {
namespace mongodb {
namespace {

using SessionPtr = std::shared_ptr<Session>;

constexpr size_t kDeleteBatch = 5000;

Result<uint64_t> UpdateOne(Session& session, const char* collection, const Document& filter,
                           const Document& change) {
  return session.Write(Verb::kUpdate, collection, List::Of(Update(filter, change)));
}

Result<uint64_t> DeleteAll(Session& session, std::string_view collection, const Document& filter) {
  return session.Write(Verb::kDelete, collection, List::Of(Delete(filter)));
}

Status Insert(Session& session, const char* collection, const Document& document) {
  return session.Write(Verb::kInsert, collection, List::Of(document)).status();
}

// Where a stream's document has the last op of an index.
std::string PartitionField(DefinitionId index) { return "partitions." + Hex(Joined(index)); }

// Gives the meta document as it was before.
Result<Document> Advance(Session& session, const char* counter, uint64_t count) {
  SAKIA_ASSIGN(Document reply,
               session.Write(Document("findAndModify", Text{kMeta}, "query", Document("_id", 1), "update",
                                      Document("$inc", Document(counter, count)))));
  if (reply.fields().Child("value").empty()) return NotSetUp();
  return reply;
}

// Deletes a batch of the documents in a range of ids. False if there were none.
Result<bool> DeleteSome(Session& session, const char* collection, const Document& range) {
  const Document by_id("_id", 1);
  Document command = Find(collection, range);
  command.Add("sort", by_id, "projection", by_id, "skip", kDeleteBatch - 1, "limit", 1);
  SAKIA_ASSIGN(const Document reply, session.Run(command));
  List conditions = List::Of(range);
  for (const Fields last : reply.fields().Children("cursor.firstBatch")) {
    conditions.Add(Document("_id", Document("$lte", last.Get("_id"))));
  }
  SAKIA_ASSIGN(const uint64_t deleted, DeleteAll(session, collection, Document("$and", conditions)));
  return deleted != 0;
}

Result<uint64_t> SizeOf(Session& session, const std::vector<std::string>& collections) {
  uint64_t bytes = 0;
  for (const std::string& collection : collections) {
    SAKIA_ASSIGN(const Document stats, session.Run(Document("collStats", Text{collection})));
    bytes += stats.fields().Integer("totalSize");
  }
  return bytes;
}

class MongoStore final : public Store {
 public:
  MongoStore(std::unique_ptr<Database> database, const Clock* clock)
      : database_(std::move(database)),
        clock_(clock),
        signals_([this](const std::stop_token&) { return WatchStamps(*database_); },
                 [this] { return MayBeServing(); }) {}

  Result<std::unique_ptr<Snapshot>> Read() override { return Open(/*bulk=*/false); }
  Result<std::unique_ptr<Snapshot>> ReadInBulk() override { return Open(/*bulk=*/true); }
  void Listen(StoreListener* listener) override { signals_.Listen(listener); }

  Result<Time> Now() override {
    if (clock_ != nullptr) return clock_->Now();
    SAKIA_ASSIGN(const SessionPtr session, Start());
    SAKIA_ASSIGN(const Document reply, session->Run(Document("hello", 1)));
    return Time(Duration(reply.fields().Integer("localTime")));
  }

  Result<StoreSizes> Sizes() override {
    SAKIA_ASSIGN(const SessionPtr session, Start());
    StoreSizes sizes;
    SAKIA_ASSIGN(const std::vector<std::string> indexes, ParameterCollections(*session));
    SAKIA_ASSIGN(sizes.parameters, SizeOf(*session, indexes));
    SAKIA_ASSIGN(sizes.buckets, SizeOf(*session, {kChunks, kHeads}));
    SAKIA_ASSIGN(sizes.rows, SizeOf(*session, {kRows}));
    return sizes;
  }

  Result<StreamId> CreateStream() override {
    SAKIA_ASSIGN(const SessionPtr session, Start());
    SAKIA_ASSIGN(const Document meta, Advance(*session, "last_stream", 1));
    const StreamRecord stream{StreamId{meta.fields().Integer("value.last_stream") + 1}};
    const OpId head{meta.fields().Integer("value.last_op")};
    SAKIA_TRY(session->Transact([&]() -> Status {
      SAKIA_TRY(Insert(*session, kStreams,
                       Document("_id", stream.id, "epoch", 0, "resume", EncodeRecord(stream.resume), "record",
                                EncodeRecord(stream))));
      SAKIA_TRY(Insert(*session, kLeases, Document("_id", stream.id, "epoch", 0, "ends", 0)));
      return Insert(*session, kStreamUpkeep,
                    Document("_id", stream.id, "compacted_before", After(head), "queued_through", head));
    }));
    return stream.id;
  }

  Result<Fence> AcquireLease(StreamId stream, Duration duration, Claim claim) override {
    SAKIA_ASSIGN(const Time now, Now());
    const auto holder = std::make_shared<Holder>();
    SAKIA_ASSIGN(holder->session, Start());
    Session& session = *holder->session;
    Document free("_id", stream);
    if (claim == Claim::kOnceFree) free.Add("ends", Document("$lte", now));
    const Document take("$inc", Document("epoch", 1), "$set",
                        Document("ends", now + duration, "session", session.id()));
    SAKIA_ASSIGN(const Document reply,
                 session.Write(Document("findAndModify", Text{kLeases}, "query", free, "update", take)));
    const Fields old = reply.fields().Child("value");
    if (old.empty()) return LeaseHeld(stream);
    const Fence fence{stream, old.Integer("epoch") + 1};

    // The last holder may have stalled inside a commit, which would keep the next update waiting for a
    // minute.
    if (const Fields stalled = old.Child("session");
        !stalled.empty() && stalled.bson() != session.id().bson()) {
      SAKIA_TRY(session.Run(Document("killSessions", List::Of(stalled)), /*as_admin=*/true).status());
    }
    const Document older("_id", stream, "epoch", Document("$lt", fence.epoch));
    SAKIA_ASSIGN(const uint64_t raised,
                 UpdateOne(session, kStreams, older, Document("$set", Document("epoch", fence.epoch))));
    if (raised == 0) return LeaseHeld(stream);

    holder->epoch = fence.epoch;
    const std::scoped_lock lock(holders_mutex_);
    holders_[stream] = holder;
    return fence;
  }

  Status RenewLease(const Fence& fence, Duration duration) override {
    SAKIA_ASSIGN(const Time now, Now());
    SAKIA_ASSIGN(const SessionPtr session, Start());
    SAKIA_ASSIGN(const uint64_t matched,
                 UpdateOne(*session, kLeases, Document("_id", fence.stream, "epoch", fence.epoch),
                           Document("$set", Document("ends", now + duration))));
    return matched == 0 ? LeaseLost(fence.stream) : Status();
  }

  // A takeover between the two steps only wastes the ids: their holder can no longer write.
  Result<OpId> ReserveOpIds(const Fence& fence, uint64_t count) override {
    SAKIA_ASSIGN(const SessionPtr session, Start());
    SAKIA_TRY(CheckFence(*session, fence));
    SAKIA_ASSIGN(const Document meta, Advance(*session, "last_op", count));
    return OpId{meta.fields().Integer("value.last_op") + 1};
  }

  Status Write(const Fence& fence, const Commit& commit) override {
    SAKIA_CHECK(commit.stream.id == fence.stream);
    const std::shared_ptr<Holder> holder = HolderOf(fence);
    if (!holder) return LeaseLost(fence.stream);
    SAKIA_TRY(WriteAs(*holder, fence, commit));
    signals_.Committed(commit);
    if (commit.stream.active) Announce(fence.stream);
    return {};
  }

  Status RaiseUpkeep(StreamId stream, const StreamUpkeep& upkeep) override {
    const Document fields("compacted_before", upkeep.compacted_before, "checkpoint_changes_invalid_before",
                          upkeep.checkpoint_changes_invalid_before, "queued_through", upkeep.queued_through);
    SAKIA_ASSIGN(const SessionPtr session, Start());
    return UpdateOne(*session, kStreamUpkeep, Document("_id", stream), Document("$max", fields)).status();
  }

  Result<std::vector<bool>> EditBuckets(std::span<const BucketEdit> edits) override {
    std::vector<BucketId> buckets;
    for (const BucketEdit& edit : edits) buckets.push_back(edit.bucket);
    std::vector<bool> applied(edits.size());
    SAKIA_ASSIGN(const SessionPtr session, Start());
    SAKIA_TRY(session->Transact([&]() -> Status {
      MongoSnapshot now(session, /*bulk=*/false);
      SAKIA_ASSIGN(const std::vector<BucketHead> heads, now.Heads(buckets));
      SAKIA_ASSIGN(const std::vector<BucketUpkeep> stored, now.Upkeep(buckets));
      std::vector<const BucketEdit*> fitting;
      for (size_t i = 0; i < edits.size(); ++i) {
        applied[i] = heads[i].last_op != kNoOp && stored[i].version + 1 == edits[i].upkeep.version;
        if (applied[i]) fitting.push_back(&edits[i]);
      }
      return WriteEdits(*session, fitting);
    }));
    return applied;
  }

  Status DeleteParameters(StreamId /*stream*/, std::span<const ParameterId> entries) override {
    std::map<DefinitionId, std::vector<List>> batches;
    for (const ParameterId& entry : entries) {
      std::vector<List>& lists = batches[entry.lookup.definition];
      if (lists.empty() || lists.back().size() == 2 * kDeleteBatch) lists.emplace_back();
      lists.back().Add(entry.op);
    }
    SAKIA_ASSIGN(const SessionPtr session, Start());
    for (const auto& [index, lists] : batches) {
      for (const List& ops : lists) {
        SAKIA_TRY(
            DeleteAll(*session, ParameterCollection(index), Document("_id", Document("$in", ops))).status());
      }
    }
    return {};
  }

  Result<uint64_t> DeleteParameters(StreamId stream, std::span<const ParameterHistory> histories) override {
    for (uint64_t deleted = 0;;) {
      SAKIA_ASSIGN(const SessionPtr session, Start());
      std::vector<ParameterId> entries;
      SAKIA_TRY(
          MongoSnapshot(session, /*bulk=*/false).FindParameters(histories, [&](const ParameterId& entry) {
            entries.push_back(entry);
            return entries.size() < 10 * kDeleteBatch;
          }));
      SAKIA_TRY(DeleteParameters(stream, entries));
      deleted += entries.size();
      if (entries.size() < 10 * kDeleteBatch) return deleted;
    }
  }

  Result<bool> PurgeDefinition(StreamId stream, DefinitionId definition) override {
    const BucketId first = FirstBucket(definition);
    const BucketId last = LastBucket(definition);
    const Document buckets = IdBetween(first, last);
    const Document chunks = IdBetween(ChunkKey(first, false, kNoOp), ChunkKey(last, true, kLastOp));
    SAKIA_ASSIGN(const SessionPtr session, Start());
    // Heads go first, which ends all compaction of their buckets.
    for (const auto& [collection, range] :
         {std::pair{kHeads, &buckets}, std::pair{kBucketUpkeep, &buckets}, std::pair{kChunks, &chunks}}) {
      SAKIA_ASSIGN(const bool deleted, DeleteSome(*session, collection, *range));
      if (deleted) return false;
    }
    SAKIA_TRY(UpdateOne(*session, kStreams, Document("_id", stream),
                        Document("$unset", Document(PartitionField(definition).c_str(), 1)))
                  .status());
    SAKIA_TRY(session->Write(Document("drop", Text{ParameterCollection(definition)})).status());
    return true;
  }

  Result<bool> PurgeTable(StreamId stream, TableId table) override {
    SAKIA_ASSIGN(const SessionPtr session, Start());
    const std::string prefix = RowKey(stream, {table});
    SAKIA_ASSIGN(const bool deleted, DeleteSome(*session, kRows, RowKeyRange(prefix, prefix)));
    if (deleted) return false;
    SAKIA_TRY(DeleteAll(*session, kTables, Document("_id", Joined(stream, table))).status());
    return true;
  }

  Status DeleteConfig(StreamId stream, ConfigId config) override {
    SAKIA_ASSIGN(const SessionPtr session, Start());
    return DeleteAll(*session, kConfigs, Document("_id", Joined(stream, config))).status();
  }

  Status DeleteStream(StreamId stream) override {
    SAKIA_ASSIGN(const SessionPtr session, Start());
    SAKIA_TRY(session->Transact([&]() -> Status {
      for (const char* collection : {kStreams, kLeases, kStreamUpkeep})
        SAKIA_TRY(DeleteAll(*session, collection, Document("_id", stream)).status());
      return {};
    }));
    const std::scoped_lock lock(holders_mutex_);
    holders_.erase(stream);
    return {};
  }

  Result<uint64_t> ExpireWriteCheckpoints(Time time, size_t limit) override {
    SAKIA_ASSIGN(const SessionPtr session, Start());
    Document expired("expires_from", Document("$lt", time));
    Document command = Find(kWriteCheckpoints, expired);
    command.Add("limit", AtMost(limit));
    List clients;
    SAKIA_TRY(session->Find(std::move(command), [&](Fields stored) {
      clients.Add(stored.Bytes("_id"));
      return true;
    }));
    if (clients.size() == 0) return uint64_t{0};
    return DeleteAll(*session, kWriteCheckpoints, expired.Add("_id", Document("$in", clients)));
  }

  Result<std::vector<uint64_t>> SaveWriteCheckpoints(std::span<const WriteCheckpointRequest> requests,
                                                     const Position& position) override {
    SAKIA_ASSIGN(const Time now, Now());
    std::vector<Digest> clients;
    for (const WriteCheckpointRequest& request : requests) clients.push_back(request.client.digest);
    std::vector<uint64_t> numbers(requests.size());
    SAKIA_ASSIGN(const SessionPtr session, Start());
    SAKIA_TRY(session->Transact([&]() -> Status {
      SAKIA_ASSIGN(const auto stored,
                   MongoSnapshot(session, /*bulk=*/false)
                       .RecordsOf<StoredWriteCheckpoint, Digest>(kWriteCheckpoints, clients));
      std::map<Digest, StoredWriteCheckpoint> records;
      for (size_t i = 0; i < requests.size(); ++i) {
        StoredWriteCheckpoint& record = records.try_emplace(clients[i], stored[i]).first->second;
        record.Apply(requests[i], position, now);
        numbers[i] = record.checkpoint.number;
      }
      Writes writes(*session, Verb::kUpdate, kWriteCheckpoints);
      for (const auto& [client, record] : records) {
        Document fields("record", EncodeRecord(record), "stamp", signals_.NewStamp());
        if (record.expires_from) fields.Add("expires_from", *record.expires_from);
        SAKIA_TRY(writes.Add(Replace(client, fields)));
      }
      return writes.Send();
    }));
    signals_.Saved(requests);
    return numbers;
  }

 private:
  // A lease that this process took. All its commits go through the session that the lease's document names.
  struct Holder {
    uint64_t epoch = 0;
    std::mutex mutex;
    SessionPtr session;
    std::set<DefinitionId> collections;  // Of parameter indexes, known to exist.
  };

  Result<SessionPtr> Start() {
    SAKIA_ASSIGN(SessionPtr session, Session::Start(*database_));
    return session;
  }

  Result<std::unique_ptr<Snapshot>> Open(bool bulk) {
    SAKIA_ASSIGN(SessionPtr session, Start());
    return std::make_unique<MongoSnapshot>(std::move(session), bulk);
  }

  // A change stream makes the server take apart each large commit, which would slow the first copy for
  // nobody.
  bool MayBeServing() {
    const auto snapshot = Read();
    const auto streams = snapshot.ok() ? (*snapshot)->Streams() : snapshot.status();
    return !streams.ok() || ServingStream(*streams) != nullptr;
  }

  // Apart from the commit, because the server takes apart every transaction that touches a watched
  // collection, at a good part of the cost of writing it. Should this fail, other processes find the commit
  // when they poll.
  void Announce(StreamId stream) {
    const Result<SessionPtr> session = Start();
    if (!session.ok()) return;
    std::ignore = UpdateOne(**session, kLeases, Document("_id", stream),
                            Document("$set", Document("stamp", signals_.NewStamp())));
  }

  std::shared_ptr<Holder> HolderOf(const Fence& fence) {
    const std::scoped_lock lock(holders_mutex_);
    const auto found = holders_.find(fence.stream);
    return found != holders_.end() && found->second->epoch == fence.epoch ? found->second : nullptr;
  }

  static Status CheckFence(Session& session, const Fence& fence) {
    SAKIA_ASSIGN(const Document reply,
                 session.Run(Find(kStreams, Document("_id", fence.stream, "epoch", fence.epoch))));
    return reply.fields().Children("cursor.firstBatch").empty() ? LeaseLost(fence.stream) : Status();
  }

  Status WriteAs(Holder& holder, const Fence& fence, const Commit& commit) {
    const std::scoped_lock lock(holder.mutex);
    Session& session = *holder.session;
    std::map<DefinitionId, OpId> last_entries;
    for (const ParameterEntry& entry : commit.parameters) {
      OpId& last = last_entries[entry.id.lookup.definition];
      last = std::max(last, entry.id.op);
    }
    // An update that changed nothing would not be a write.
    Document fields("resume", EncodeRecord(commit.stream.resume), "record", EncodeRecord(commit.stream),
                    "stamp", signals_.NewStamp());
    for (const auto& [index, last] : last_entries) {
      if (!holder.collections.contains(index)) SAKIA_TRY(CreateParameterCollection(session, index));
      holder.collections.insert(index);
      fields.Add(PartitionField(index).c_str(), last);
    }

    const Document expected("_id", fence.stream, "epoch", fence.epoch, "resume",
                            EncodeRecord(commit.previous_resume));

    return session.Transact([&]() -> Status {
      SAKIA_ASSIGN(const uint64_t matched, UpdateOne(session, kStreams, expected, Document("$set", fields)));
      if (matched != 0) return WriteCommit(session, commit);
      SAKIA_TRY(CheckFence(session, fence));
      return ResumePointMoved(fence.stream);
    });
  }

  const std::unique_ptr<Database> database_;
  const Clock* const clock_;
  std::mutex holders_mutex_;
  std::map<StreamId, std::shared_ptr<Holder>> holders_;
  Signals signals_;
};

}  // namespace
}  // namespace mongodb

Result<std::unique_ptr<Store>> OpenMongoStore(const MongoOptions& address,
                                              const SharedStoreOptions& options) {
  SAKIA_ASSIGN(auto database, mongodb::Database::Make(address));
  {
    SAKIA_ASSIGN(const auto session, mongodb::Session::Start(*database));
    SAKIA_TRY(mongodb::EnsureSchema(*session, options.set_up));
  }
  return std::make_unique<mongodb::MongoStore>(std::move(database), options.clock);
}

Status DeleteMongoStore(const MongoOptions& address) {
  SAKIA_ASSIGN(const auto database, mongodb::Database::Make(address));
  SAKIA_ASSIGN(const auto session, mongodb::Session::Start(*database));
  return mongodb::DropSchema(*session);
}

}  // namespace sakia
