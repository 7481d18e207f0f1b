// One table at one moment.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <stop_token>
#include <string>

#include "postgres/pool.h"
#include "source/postgres/table.h"
#include "source/postgres/visibility.h"
#include "source/postgres/wal.h"

namespace sakia::postgres {

// What reading a table takes. The pool and selection outlive all that is given this.
struct TableAccess {
  Pool& pool;
  const Selection& selection;
  SourceTablePtr description;
  std::stop_token stop;

  const Table& table() const { return AsTable(*description); }
};

// A commit reaches the log before snapshots see it: briefly, or for as long as it waits for a standby. After
// these two, no snapshot lacks a change that the log has already delivered.

// Waits for the transactions that may have written to the table by now.
Status AwaitWriters(const TableAccess& access);
// Waits for transactions that the log has shown to be committed.
Status AwaitCommits(Pool& pool, std::span<const uint64_t> transactions, const std::stop_token& stop);

// An open transaction that holds off DDL on the table. One thread at a time.
class Snapshot {
 public:
  // kStale if the table no longer fits its description.
  static Result<Snapshot> Take(const TableAccess& access);

  const Visibility& visibility() const { return visibility_; }
  // At or past the end of every commit that it sees.
  Lsn position() const { return position_; }
  // Rows keep their places for as long as the table keeps its file.
  Oid file() const { return file_; }
  uint32_t pages() const { return pages_; }
  Connection& connection() { return *connection_; }

  // Sends the log past position(), and tells `sink`.
  Status Announce(CopySink& sink) const;

  // Delivers the published rows that meet the SQL `condition`, in which the table is called `t`.
  Status Deliver(std::string_view condition, const std::function<Status(const Row&)>& on_row);

  // Frees the connection for reuse. Without this, it is closed.
  Status Release();

 private:
  Snapshot(TableAccess access, Pool::Lease connection)
      : access_(std::move(access)), connection_(std::move(connection)) {}

  Status Begin();

  TableAccess access_;
  Pool::Lease connection_;
  Visibility visibility_;
  Lsn position_ = 0;
  Oid file_ = 0;
  uint32_t pages_ = 0;
  std::string filter_;
};

}  // namespace sakia::postgres
