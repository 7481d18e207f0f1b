#include "source/postgres/snapshot.h"

#include <algorithm>
#include <thread>

#include "base/log.h"
#include "base/metrics.h"
#include "postgres/errors.h"
#include "postgres/sql.h"
#include "source/postgres/catalog.h"
#include "source/postgres/row_decoder.h"

namespace sakia::postgres {
namespace {

// A lock can be long in coming, and a filter can pass over many rows.
constexpr Duration kCopyPatience = std::chrono::minutes(10);

// Whatever the statistics say, a range of pages or a list of keys must not cost a pass over the table.
constexpr std::string_view kNoFullScans =
    "SET LOCAL enable_tidscan = on; SET LOCAL enable_seqscan = off;"
    "SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off;";

// The server writes 8 kB at a time. Once a copy has proved long, we let more gather and save both sides the
// wake-ups.
constexpr size_t kLongCopyBytes = size_t{256} << 10;
constexpr std::chrono::microseconds kGatherTime{500};

}  // namespace

Status AwaitWriters(const TableAccess& access) {
  SAKIA_ASSIGN(const Pool::Lease connection, access.pool.Take(access.stop));
  const std::string writers = fmt::format(
      "SELECT array_agg(virtualtransaction) AS transactions, string_agg(DISTINCT pid::text, ', ') AS "
      "processes"
      " FROM pg_locks WHERE locktype = 'relation' AND relation = {} AND granted"
      " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
      " AND mode IN ('RowExclusiveLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')",
      access.table().oid());

  Instant report_at = Now() + std::chrono::seconds(3);
  std::string of_those;
  for (Backoff backoff;; backoff.Pause(access.stop)) {
    SAKIA_ASSIGN(const Rows rows, connection->Query(writers + of_those));
    const std::string_view transactions = rows.front().Text("transactions");
    if (transactions.empty()) return {};
    of_those = fmt::format(" AND virtualtransaction = ANY({})", QuoteText(transactions));
    if (Now() >= report_at) {
      const std::string_view processes = rows.front().Text("processes");
      LogWarning("Table {} cannot be copied until the transactions now writing to it have ended ({}).",
                 QuoteName(access.table().name),
                 processes.empty() ? "see pg_prepared_xacts" : fmt::format("Postgres process {}", processes));
      report_at = Now() + std::chrono::seconds(30);
    }
  }
}

Status AwaitCommits(Pool& pool, std::span<const uint64_t> transactions, const std::stop_token& stop) {
  SAKIA_ASSIGN(const Pool::Lease connection, pool.Take(stop));
  for (Backoff backoff;; backoff.Pause(stop)) {
    SAKIA_ASSIGN(const Rows rows, connection->Query("SELECT pg_current_snapshot() AS visibility"));
    const Visibility now(rows.front().Text("visibility"));
    if (std::ranges::all_of(transactions, [&](uint64_t id) { return id == 0 || now.Sees(id); })) return {};
  }
}

Result<Snapshot> Snapshot::Take(const TableAccess& access) {
  SAKIA_ASSIGN(Pool::Lease connection, access.pool.Take(access.stop, kCopyPatience));
  Snapshot snapshot(access, std::move(connection));
  SAKIA_TRY(snapshot.Begin());
  return snapshot;
}

Status Snapshot::Begin() {
  const Table& table = access_.table();
  SAKIA_TRY(PrepareCatalogFacts(*connection_));

  // The lock comes first: to a snapshot older than a rewrite or TRUNCATE, the table looks empty.
  const Status locked = connection_->Execute(
      fmt::format("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; LOCK TABLE ONLY {} IN ACCESS SHARE MODE",
                  QuoteName(table.name)));
  for (const std::string_view gone :
       {sqlstate::kUndefinedTable, sqlstate::kUndefinedSchema, sqlstate::kWrongObjectType}) {
    if (connection_->sqlstate() == gone) return TableChanged(table);
  }
  SAKIA_TRY(locked);
  SAKIA_ASSIGN(const SourceTablePtr fresh, Redescribe(*connection_, access_.selection, table));

  SAKIA_ASSIGN(const Rows rows,
               connection_->Query(fmt::format(
                   "SET LOCAL row_security = {0}; {1}"
                   "SELECT pg_current_snapshot() AS visibility, pg_current_wal_insert_lsn() AS position,"
                   " pg_relation_filenode({2}) AS file,"
                   " pg_relation_size({2}) / current_setting('block_size')::int8 AS pages, {3} AS filter",
                   AsTable(*fresh).open_by_policy, table.keyed ? kNoFullScans : "", table.oid(),
                   RowFilterExpression(*connection_, table.oid()))));
  const Rows::Record& row = rows.front();
  visibility_ = Visibility(row.Text("visibility"));
  position_ = ParseLsn(row.Text("position"));
  file_ = row.Number("file");
  pages_ = row.Number("pages");
  filter_ = row.Text("filter").empty() ? "true" : row.Text("filter");
  return {};
}

Status Snapshot::Announce(CopySink& sink) const {
  {
    SAKIA_ASSIGN(const Pool::Lease other, access_.pool.Take(access_.stop));
    SAKIA_TRY(other->Execute(EmitStatement(kNudgeMessage)));
  }
  return sink.OnSnapshot(ToPosition(position_));
}

Status Snapshot::Deliver(std::string_view condition, const std::function<Status(const Row&)>& on_row) {
  const Table& table = access_.table();
  std::string columns;
  for (const Table::Column& field : table.fields) {
    columns.append(columns.empty() ? "" : ", ").append(QuoteName(field.name));
  }
  SAKIA_TRY(connection_->Execute(fmt::format("COPY (SELECT {} FROM ONLY {} t WHERE ({}) AND ({})) TO STDOUT",
                                             columns, QuoteName(table.name), filter_, condition)));

  RowDecoder decoder(access_.selection.value_options());
  Arena arena;
  Row row;
  size_t bytes = 0;
  while (true) {
    for (auto line = connection_->NextMessage(); !line.empty(); line = connection_->NextMessage()) {
      if (access_.stop.stop_requested()) return Error(Code::kCancelled, "stopped");
      bytes += line.size();
      Count(Counter::kBytesReplicated, line.size());
      arena.Reset();
      // The lock does not hold off changes to a composite type.
      if (!decoder.DecodeLine(table, line, arena, row)) return TableChanged(table);
      SAKIA_TRY(on_row(row));
    }
    if (!connection_->copying()) return connection_->Finish().status();

    SAKIA_ASSIGN(const bool received, connection_->Receive(Duration(0)));
    if (received) continue;
    if (bytes > kLongCopyBytes) std::this_thread::sleep_for(kGatherTime);
    SAKIA_TRY(connection_->Await());
  }
}

Status Snapshot::Release() {
  const Pool::Lease connection = std::move(connection_);
  return connection->Execute("COMMIT");
}

}  // namespace sakia::postgres
