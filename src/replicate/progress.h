// How a stream's job is getting on, for operators.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "base/clock.h"
#include "base/position.h"
#include "base/table.h"
#include "store/ids.h"

namespace sakia {

// Of one run of backfills, over any number of tables.
struct CopyReport {
  std::string table;  // The one at hand, as `schema.table`.
  uint64_t rows = 0;
  double fraction_done = 0;
  std::optional<double> seconds_left;

  friend bool operator==(const CopyReport&, const CopyReport&) = default;
};

// Keeps that report, and logs it every few seconds.
class BackfillProgress {
 public:
  explicit BackfillProgress(Time now) : started_(now), logged_(now) {}

  // `rows` more have been copied, and about `bytes_left` of all tables remain.
  void Advance(Time now, const TableName& table, uint64_t rows, uint64_t bytes_left);
  void LogSummary(Time now) const;
  const CopyReport& report() const { return report_; }

 private:
  Time started_;
  Time logged_;
  CopyReport report_;
  uint64_t bytes_done_ = 0;
  std::optional<uint64_t> bytes_left_;
};

// What a running job knows, and the store does not.
struct Standing {
  // Every change before this is served. The store has it only now and then, unless the changes were to our
  // tables.
  Position followed;
  std::optional<CopyReport> copy;

  friend bool operator==(const Standing&, const Standing&) = default;
};

// Those of the jobs that run in this process. Safe to share between threads.
class Standings {
 public:
  void Post(StreamId stream, Standing standing) {
    const std::scoped_lock lock(mutex_);
    by_stream_[stream] = std::move(standing);
  }
  void Withdraw(StreamId stream) {
    const std::scoped_lock lock(mutex_);
    by_stream_.erase(stream);
  }
  std::map<StreamId, Standing> All() const {
    const std::scoped_lock lock(mutex_);
    return by_stream_;
  }

 private:
  mutable std::mutex mutex_;
  std::map<StreamId, Standing> by_stream_;
};

}  // namespace sakia
