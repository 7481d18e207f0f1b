// One change stream, and how far it is known to be complete.
//
// Events mark no end of a transaction, but all of one have the same cluster time. That time is complete once
// a later one shows, in an event or in the batch's resume token, or once the server has nothing more to give.
#pragma once

#include <atomic>
#include <deque>

#include "source/mongodb/mongodb_source.h"
#include "source/mongodb/oplog.h"

namespace sakia::mongodb {

// One thread at a time.
class ChangeFeed {
 public:
  // Gives the events after `position`. It resumes by time, since a token would stop working if the filter
  // changed. `timeouts` counts the feeds that have timed out since one last caught up: each doubles the
  // patience of the next, for a server that has much to scan. It must outlive the feed.
  // kLost if the server's history no longer holds the position.
  static Result<std::unique_ptr<ChangeFeed>> Open(const MongoSourceOptions& options,
                                                  const Selection& selection, const Position& position,
                                                  std::atomic<int>& timeouts);
  ~ChangeFeed();

  // Requires: `events` is empty. Waits up to `wait` for more, which last until the next call.
  Status Receive(Duration wait);
  // Every event at or before this time has been received.
  uint64_t complete_through() const { return complete_through_; }
  Database& database() const { return *database_; }

  std::deque<Fields> events;

 private:
  ChangeFeed(std::unique_ptr<Database> database, uint64_t start, std::atomic<int>& timeouts)
      : database_(std::move(database)), timeouts_(timeouts), complete_through_(start) {}

  Status CheckHistory(std::string_view token);
  Status Explain(const Status& failure) const;

  const std::unique_ptr<Database> database_;
  std::unique_ptr<Session> session_;
  std::atomic<int>& timeouts_;
  Duration patience_{};
  Cursor cursor_;
  uint64_t complete_through_;
  uint64_t last_event_ = 0;
};

inline uint64_t TimeOf(Fields event) { return event.Integer("clusterTime"); }

}  // namespace sakia::mongodb
