#include "store/mongodb/change_stream.h"

#include "store/mongodb/schema.h"

namespace sakia::mongodb {
namespace {

class ChangeStream final : public SignalFeed {
 public:
  ChangeStream(std::unique_ptr<Session> session, Cursor cursor)
      : session_(std::move(session)), cursor_(std::move(cursor)) {}

  Result<std::vector<Signal>> Next(const std::stop_token& /*stop*/) override {
    if (cursor_.id == 0) return Error(Code::kUnavailable, "MongoDB has ended the change stream");
    // A wait cannot be interrupted, so this is how long a stop may take.
    constexpr Duration kWait{250};
    if (cursor_.batch.empty()) SAKIA_TRY(session_->Continue(cursor_, kWait));
    std::vector<Signal> signals;
    for (const Fields event : std::exchange(cursor_.batch, {})) {
      Signal signal{event.Integer("updateDescription.updatedFields.stamp") |
                    event.Integer("fullDocument.stamp")};
      if (event.Bytes("ns.coll") == kWriteCheckpoints)
        signal.client = {ReadId<Digest>(event.Bytes("documentKey._id"))};
      if (signal.stamp != 0) signals.push_back(signal);
    }
    return signals;
  }

 private:
  const std::unique_ptr<Session> session_;
  Cursor cursor_;
};

}  // namespace

Result<std::unique_ptr<SignalFeed>> WatchStamps(Database& database) {
  const List pipeline = List::Of(
      Document("$changeStream", Document()),
      Document("$match",
               Document("ns.coll", Document("$in", List::Of(Text{kLeases}, Text{kWriteCheckpoints})))),
      Document("$project", Document("ns", 1, "documentKey", 1, "updateDescription.updatedFields.stamp", 1,
                                    "fullDocument.stamp", 1)));
  SAKIA_ASSIGN(auto session, Session::Start(database));
  SAKIA_ASSIGN(Cursor cursor,
               session->Open(Document("aggregate", 1, "pipeline", pipeline, "cursor", Document())));
  return std::make_unique<ChangeStream>(std::move(session), std::move(cursor));
}

}  // namespace sakia::mongodb
