#include "source/mongodb/change_log.h"

#include <algorithm>
#include <map>

#include "base/metrics.h"
#include "source/log_support.h"
#include "source/mongodb/catalog.h"
#include "source/mongodb/values.h"

namespace sakia::mongodb {
namespace {

using Kind = LogEvent::Kind;

// Changes that the filter drops do not end a wait, though a copy may be waiting for their position.
constexpr Duration kLongestWait{100};
constexpr Duration kShortestWait{1};

constexpr uint32_t kSnapshotTooOld = 239;
constexpr uint32_t kSnapshotUnavailable = 246;

SourceTableId IdOf(Fields place) { return IdOfName(place.Bytes("db"), place.Bytes("coll")); }

class ChangeLog final : public LogReader {
 public:
  ChangeLog(std::unique_ptr<ChangeFeed> feed, const Position& position, const Selection& selection,
            std::stop_token stop)
      : feed_(std::move(feed)),
        selection_(selection),
        stop_(std::move(stop)),
        reported_(TimeOf(position)),
        token_(TokenOf(position)) {}

  void Describe(std::span<const SourceTablePtr> tables) override { descriptions_.Set(tables); }
  bool may_repeat() const override { return true; }

  Status Read(LogBatch& batch, size_t max_bytes, Duration timeout) override {
    if (stop_.stop_requested()) return Error(Code::kCancelled, "stopped");
    std::deque<Fields>& events = feed_->events;
    if (events.empty() && updated_.empty())
      SAKIA_TRY(feed_->Receive(open_ ? kShortestWait : std::clamp(timeout, kShortestWait, kLongestWait)));
    if (const auto tables = descriptions_.Take()) Adopt(*tables);

    while (batch.bytes() < max_bytes) {
      if (open_ && !events.empty() && TimeOf(events.front()) <= *open_) {
        SAKIA_TRY(Decode(events.front(), batch));
        events.pop_front();
      } else if (!updated_.empty()) {
        SAKIA_TRY(LookUpSome(batch));
      } else if (open_ && *open_ <= feed_->complete_through()) {
        Report(Kind::kCommit, *std::exchange(open_, std::nullopt), batch);
      } else if (!events.empty()) {
        open_ = std::max(TimeOf(events.front()), feed_->complete_through());
        batch.events.push_back(
            {.kind = Kind::kBegin, .position = PositionBefore(*open_), .transaction = *open_});
        committed_at_ = Time(Duration(events.front().Integer("wallTime")));
      } else {
        if (!open_ && feed_->complete_through() > reported_)
          Report(Kind::kIdle, feed_->complete_through(), batch);
        break;
      }
    }
    return {};
  }

 private:
  struct Collection {
    SourceTablePtr table;
    DocumentDecoder decoder;
  };
  using CollectionPtr = std::shared_ptr<Collection>;
  // By row key, a document that holds each `_id`. They point into the feed's batch.
  using Ids = std::map<std::string, Fields, std::less<>>;

  void Adopt(std::span<const SourceTablePtr> tables) {
    collections_.clear();
    for (const SourceTablePtr& table : tables)
      collections_[table->id] = std::make_shared<Collection>(Collection{table, {selection_, table->name}});
  }

  void Report(Kind kind, uint64_t time, LogBatch& batch) {
    reported_ = time;
    batch.events.push_back(
        {.kind = kind, .position = PositionAfter(time, token_), .committed_at = committed_at_});
  }

  Status Decode(Fields event, LogBatch& batch) {
    Count(Counter::kBytesReplicated, event.bson().size());
    const std::string_view operation = event.Bytes("operationType");
    const Fields place = event.Child("ns");
    const bool is_default = place.Bytes("db") == feed_->database().name();
    if (is_default) token_ = event.Bytes("_id._data");

    const Fields id = event.Child("documentKey");
    if (id.empty()) {
      if (operation == "invalidate" || (is_default && place.Bytes("coll") == kMarks))
        return Error(Code::kLost, "the MongoDB source's database, or its {}, was dropped", kMarks);
      const std::array changed = {IdOf(place), IdOf(event.Child("to"))};
      batch.events.push_back(
          {.kind = Kind::kIgnored, .after_ddl = true, .invalidated = CopyIds(changed, batch.arena)});
    } else if (place.Bytes("coll") == kMarks) {
      if (is_default && id.Bytes("_id") == kMarkId) batch.events.push_back({.kind = Kind::kMark});
    } else if (const auto found = collections_.find(IdOf(place)); found == collections_.end()) {
      const TableName name{std::string(place.Bytes("db")), std::string(place.Bytes("coll"))};
      if (!IsInternal(name.name) && selection_.WantsTable(name))
        batch.events.push_back({.kind = Kind::kUndescribed, .table_id = IdOf(place)});
    } else if (const Fields document = event.Child("fullDocument"); !document.empty()) {
      Put(*found->second, document, {}, batch);
    } else if (operation == "delete") {
      Remove(*found->second, KeyOf(id, batch.arena), {}, batch);
    } else {
      updated_[found->second].emplace(KeyOf(id, batch.arena), id);
    }
    return {};
  }

  // One reply's worth, so that large documents are not all held at once.
  Status LookUpSome(LogBatch& batch) {
    auto& [collection, ids] = *updated_.begin();
    const TableName& name = collection->table->name;
    SAKIA_ASSIGN(const auto session, Session::Start(feed_->database()));
    session->Use(name.schema);
    List wanted;
    for (const auto& [key, id] : ids) wanted.Add(id.Get("_id"));
    const auto find = [&](const char* level, const char* when) {
      Document command = Find(name.name, Document("_id", Document("$in", wanted)));
      return session->Open(command.Add("batchSize", INT32_MAX, "readConcern",
                                       Document("level", Text{level}, when, ClusterTime{*open_})));
    };
    Result<Cursor> cursor = find("snapshot", "atClusterTime");
    // The server keeps old versions for some minutes. Further behind than that, checkpoints have to wait.
    const bool too_late =
        session->error_code() == kSnapshotTooOld || session->error_code() == kSnapshotUnavailable;
    if (too_late) cursor = find("majority", "afterClusterTime");
    SAKIA_TRY(cursor.status());
    const Position read_at =
        too_late ? PositionAfter(cursor->reply.fields().Integer("operationTime")) : Position();

    for (const Fields document : cursor->batch) {
      Put(*collection, document, read_at, batch);
      const std::string_view key = batch.events.back().row.key;
      if (const auto found = ids.find(key); found != ids.end()) ids.erase(found);
    }
    session->Close(*cursor);
    if (cursor->id != 0 && ids.size() < wanted.size() && !ids.empty()) return {};
    for (const auto& [key, id] : ids) Remove(*collection, batch.arena.Copy(key), read_at, batch);
    updated_.erase(updated_.begin());
    return {};
  }

  static void Put(Collection& collection, Fields document, const Position& read_at, LogBatch& batch) {
    batch.events.push_back(
        {.kind = Kind::kInsert,
         .position = read_at,
         .table_id = collection.table->id,
         .table = collection.table,
         .row = collection.decoder.Decode(Fields(batch.arena.Copy(document.bson())), batch.arena)});
  }

  static void Remove(const Collection& collection, std::string_view key, const Position& read_at,
                     LogBatch& batch) {
    batch.events.push_back({.kind = Kind::kDelete,
                            .position = read_at,
                            .table_id = collection.table->id,
                            .table = collection.table,
                            .old_key = key});
  }

  const std::unique_ptr<ChangeFeed> feed_;
  const Selection& selection_;
  const std::stop_token stop_;
  PendingDescriptions descriptions_;
  std::map<SourceTableId, CollectionPtr> collections_;

  uint64_t reported_;
  std::string token_;             // Of the default database's last event.
  std::optional<uint64_t> open_;  // The time at which the transaction that is being given ends.
  PreciseTime committed_at_;
  std::map<CollectionPtr, Ids> updated_;  // In that transaction, and not looked up yet.
};

}  // namespace

std::unique_ptr<LogReader> ReadChanges(std::unique_ptr<ChangeFeed> feed, const Position& position,
                                       const Selection& selection, std::stop_token stop) {
  return std::make_unique<ChangeLog>(std::move(feed), position, selection, std::move(stop));
}

}  // namespace sakia::mongodb
