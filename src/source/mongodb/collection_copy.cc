#include "source/mongodb/collection_copy.h"

#include <algorithm>

#include "base/metrics.h"
#include "source/mongodb/oplog.h"
#include "source/mongodb/values.h"

namespace sakia::mongodb {
namespace {

constexpr int kDocumentsPerBatch = 2000;
constexpr uint32_t kQueryPlanKilled = 175;  // The collection was dropped or renamed.

// A cursor is the number of bytes read so far, and then a document with the last `_id`.
class CollectionCopy final : public TableCopy {
 public:
  CollectionCopy(std::unique_ptr<Session> session, const Selection& selection, SourceTablePtr table,
                 std::string_view cursor, std::array<std::stop_token, 2> stops)
      : session_(std::move(session)),
        table_(std::move(table)),
        stops_(std::move(stops)),
        decoder_(selection, table_->name) {
    ByteReader in(cursor);
    bytes_read_ = in.Varint();
    last_id_ = in.rest();
  }

  Status Run(CopySink& sink) override {
    SAKIA_ASSIGN(const uint64_t head, LatestTime(*session_));
    session_->Use(table_->name.schema);
    Document command = Find(table_->name.name, {});
    command.Add("hint", Document("_id", 1), "batchSize", kDocumentsPerBatch, "readConcern",
                Document("level", "majority", "afterClusterTime", ClusterTime{head}));
    // A filter would match only ids of the same type.
    if (!last_id_.empty()) command.Add("min", Fields(last_id_));
    Result<Cursor> cursor = session_->Open(command);
    Status status = cursor.ok() ? Deliver(*cursor, sink) : cursor.status();
    if (session_->error_code() == kQueryPlanKilled) return Error(Code::kStale, "the collection is gone");
    if (cursor.ok() && status.code() != Code::kUnavailable) session_->Close(*cursor);
    return status;
  }

 private:
  Status Deliver(Cursor& cursor, CopySink& sink) {
    if (!cursor.batch.empty() && !last_id_.empty() &&
        KeyOf(cursor.batch.front(), arena_) == KeyOf(Fields(last_id_), arena_))
      cursor.batch.erase(cursor.batch.begin());
    while (true) {
      SAKIA_TRY(sink.OnSnapshot(PositionAfter(cursor.reply.fields().Integer("operationTime"))));
      for (const Fields document : cursor.batch) {
        arena_.Reset();
        bytes_read_ += document.bson().size();
        SAKIA_TRY(sink.OnRow(decoder_.Decode(document, arena_)));
      }
      Count(Counter::kBytesReplicated, cursor.reply.fields().bson().size());
      if (cursor.id == 0) return {};
      if (!cursor.batch.empty()) SAKIA_TRY(ReportPlace(cursor.batch.back(), sink));
      if (std::ranges::any_of(stops_, &std::stop_token::stop_requested))
        return Error(Code::kCancelled, "stopped");
      SAKIA_TRY(session_->Continue(cursor, {}, kDocumentsPerBatch));
    }
  }

  Status ReportPlace(Fields last, CopySink& sink) const {
    std::string cursor;
    AppendVarint(cursor, bytes_read_);
    cursor += Document("_id", last.Get("_id")).fields().bson();
    return sink.OnCursor(cursor, static_cast<double>(bytes_read_) /
                                     static_cast<double>(std::max(bytes_read_, table_->estimated_bytes)));
  }

  const std::unique_ptr<Session> session_;
  const SourceTablePtr table_;
  const std::array<std::stop_token, 2> stops_;
  DocumentDecoder decoder_;
  Arena arena_;
  uint64_t bytes_read_ = 0;
  std::string last_id_;  // Of an earlier copy.
};

}  // namespace

Result<std::unique_ptr<TableCopy>> OpenCollectionCopy(Database& database, const Selection& selection,
                                                      const SourceTablePtr& table, std::string_view cursor,
                                                      std::array<std::stop_token, 2> stops) {
  SAKIA_ASSIGN(auto session, Session::Start(database));
  return std::make_unique<CollectionCopy>(std::move(session), selection, table, cursor, std::move(stops));
}

}  // namespace sakia::mongodb
