#include "source/mongodb/change_feed.h"

#include <algorithm>

#include "source/mongodb/catalog.h"
#include "source/mongodb/preparation.h"

namespace sakia::mongodb {
namespace {

constexpr uint32_t kResumeTokenNotFound = 280;
constexpr uint32_t kHistoryLost = 286;
constexpr int kEventsPerBatch = 2000;
constexpr int kMostDoublings = 8;

// A token is hex digits: a byte for its type, and then its cluster time.
uint64_t TimeOfToken(std::string_view token) {
  const std::string start = FromHex(token.substr(0, 18)).value_or("");
  ByteReader in(start);
  in.Bytes(1);
  return in.Fixed<uint64_t>();
}

// With no first batch, so that it does not scan yet.
Document Watch(const List& pipeline) {
  return {"aggregate", 1, "pipeline", pipeline, "cursor", Document("batchSize", 0)};
}

// It names what is not wanted, since a collection that does not exist yet may be. A regular expression here
// would double the server's time for each event.
Document Filter(std::span<const Listed> collections, const Selection& selection) {
  std::map<std::string, List> unwanted;
  for (const Listed& collection : collections) {
    const TableName& name = collection.name;
    if (name.name != kMarks && (IsInternal(name.name) || !selection.WantsTable(name)))
      unwanted[name.schema].Add(Text{name.name});
  }
  if (unwanted.empty()) return {};
  List refused;
  for (const auto& [database, names] : unwanted)
    refused.Add(Document("ns.db", Text{database}, "ns.coll", Document("$in", names)));
  return {"$or", List::Of(Document("operationType", "rename"), Document("$nor", refused))};
}

}  // namespace

Result<std::unique_ptr<ChangeFeed>> ChangeFeed::Open(const MongoSourceOptions& options,
                                                     const Selection& selection, const Position& position,
                                                     std::atomic<int>& timeouts) {
  MongoOptions address = AsSource(options.address);
  address.reply_timeout *= 1 << std::min<int>(timeouts, kMostDoublings);
  SAKIA_ASSIGN(auto database, Database::Make(address));
  std::unique_ptr<ChangeFeed> feed(new ChangeFeed(std::move(database), TimeOf(position), timeouts));
  feed->patience_ = address.reply_timeout;
  SAKIA_ASSIGN(feed->session_, Session::Start(*feed->database_));
  if (!TokenOf(position).empty()) SAKIA_TRY(feed->CheckHistory(TokenOf(position)));

  const bool only_default = selection.WantsOnlySchema(feed->database_->name());
  SAKIA_ASSIGN(const std::vector<Listed> collections, ListCollections(*feed->database_, only_default));
  Document stream("startAtOperationTime", ClusterTime{TimeOf(position)});
  if (options.post_images != MongoSourceOptions::PostImages::kOff)
    stream.Add("fullDocument", "whenAvailable");
  if (!only_default) {
    stream.Add("allChangesForCluster", true);
    feed->session_->Use("admin");
  }
  // Without its list of changed fields, an event is hardly larger than its document, and so fits a reply.
  Result<Cursor> cursor = feed->session_->Open(
      Watch(List::Of(Document("$changeStream", stream), Document("$match", Filter(collections, selection)),
                     Document("$project", Document("updateDescription", 0)))));
  SAKIA_TRY(feed->Explain(cursor.status()));
  feed->cursor_ = *std::move(cursor);
  return feed;
}

ChangeFeed::~ChangeFeed() {
  if (session_) session_->Close(cursor_);
}

// A server that was restored from a copy of its files takes any time, but not the token of an event that it
// never had. Any other failure proves nothing, as the event may be older than the log.
Status ChangeFeed::CheckHistory(std::string_view token) {
  constexpr int kTries = 20;
  SAKIA_TRY(WriteMark(*session_));  // The server gives its verdict at the next event.
  Result<Cursor> probe = session_->Open(
      Watch(List::Of(Document("$changeStream", Document("resumeAfter", Document("_data", Text{token}))),
                     Document("$project", Document("_id", 1)))));
  Status status = probe.status();
  for (int tries = 0; tries < kTries && status.ok() && probe->batch.empty(); ++tries)
    status = session_->Continue(*probe, Duration(50), 1);
  if (session_->error_code() == kResumeTokenNotFound)
    return Error(Code::kLost, "a restore has undone changes that were replicated");
  if (status.ok()) session_->Close(*probe);
  return {};
}

Status ChangeFeed::Receive(Duration wait) {
  if (cursor_.id == 0) return Error(Code::kLost, "the MongoDB source's database was dropped");
  const auto started = std::chrono::steady_clock::now();
  // After a timeout, the first event is progress enough.
  const Status status =
      session_->Continue(cursor_, wait, timeouts_ > 0 && last_event_ == 0 ? 1 : kEventsPerBatch);
  if (!status.ok()) {
    cursor_.id = 0;
    if (std::chrono::steady_clock::now() - started >= patience_) ++timeouts_;
    return Explain(status);
  }
  for (const Fields event : cursor_.batch) {
    last_event_ = TimeOf(event);
    if (last_event_ > complete_through_) events.push_back(event);
  }
  const uint64_t reached =
      std::max(last_event_, TimeOfToken(cursor_.reply.fields().Bytes("cursor.postBatchResumeToken._data")));
  complete_through_ = std::max(complete_through_, cursor_.batch.empty() ? reached : reached - 1);
  if (cursor_.batch.empty()) timeouts_ = 0;
  return {};
}

Status ChangeFeed::Explain(const Status& failure) const {
  if (failure.ok() || session_->error_code() != kHistoryLost) return failure;
  return Error(Code::kLost,
               "the MongoDB source's oplog no longer holds the changes that come next. To keep more, run "
               "db.adminCommand({{replSetResizeOplog: 1, minRetentionHours: 24}})");
}

}  // namespace sakia::mongodb
