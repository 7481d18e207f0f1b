#include "source/postgres/slots.h"

#include "base/human.h"
#include "base/log.h"
#include "base/random.h"
#include "postgres/errors.h"
#include "postgres/sql.h"

namespace sakia::postgres {
namespace {

using std::chrono::seconds;

constexpr size_t kLongestName = 63;
constexpr seconds kFirstReport{3};
constexpr seconds kReportInterval{30};

// Runs `statement`, which needs the slot to itself, and ends the sessions that stand in its way.
Status Seize(Connection& connection, std::string_view name, const std::string& statement,
             const std::stop_token& stop) {
  const Instant deadline = Now() + seconds(10);
  for (Backoff backoff;; backoff.Pause(stop)) {
    Status status = connection.Execute(statement);
    if (connection.sqlstate() != sqlstate::kInUse || Now() > deadline) return status;
    SAKIA_TRY(connection.Execute(
        fmt::format("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = {}",
                    QuoteText(name))));
  }
}

Status ReportBlockers(Pool& pool, std::string_view name, const std::stop_token& stop) {
  SAKIA_ASSIGN(const Pool::Lease connection, pool.Take(stop));
  SAKIA_ASSIGN(const Rows oldest, connection->Query(R"(
    SELECT concat('process ', pid) AS who, age(backend_xid) FROM pg_stat_activity WHERE backend_xid IS NOT NULL
    UNION ALL SELECT concat('prepared transaction ', quote_literal(gid)), age(transaction) FROM pg_prepared_xacts
    ORDER BY age DESC LIMIT 1)"));
  if (oldest.empty()) return {};
  LogWarning(
      "Replication slot {} cannot be created until the transactions now writing in Postgres have ended. The "
      "oldest is {}: let it finish, or end it.",
      name, oldest.front().Text("who"));
  return {};
}

// How far the slot has been confirmed.
Result<Lsn> CheckSlot(Connection& connection, std::string_view name, Lsn start) {
  SAKIA_ASSIGN(const Rows rows,
               connection.Query(fmt::format(
                   "SELECT database = current_database() AND plugin = 'pgoutput' AS ours, wal_status,"
                   " confirmed_flush_lsn, pg_current_wal_insert_lsn() AS head"
                   " FROM pg_replication_slots WHERE slot_name = {}",
                   QuoteText(name))));
  const auto lost = [&](std::string_view why) {
    return Error(Code::kLost, "replication slot {} {}", name, why);
  };
  if (rows.empty()) return lost("no longer exists: it was dropped, or left behind in a failover");
  const Rows::Record& slot = rows.front();
  if (!slot.Flag("ours")) return lost("belongs to another database or plugin");
  if (slot.Text("wal_status") == "lost") {
    return lost(
        "was invalidated by Postgres. Raise max_slot_wal_keep_size (or idle_replication_slot_timeout) so "
        "that it keeps the log until Sakia has read it.");
  }
  const Lsn confirmed = ParseLsn(slot.Text("confirmed_flush_lsn"));
  if (confirmed > start) {
    return lost(
        "has dropped changes that were never stored here: another reader used it, or storage was restored");
  }
  if (start > ParseLsn(slot.Text("head"))) {
    return lost("ends before the changes that are stored here: the database was restored to an earlier time");
  }
  return confirmed;
}

}  // namespace

std::string NewSlotName(std::string_view prefix, uint64_t stream_number) {
  const std::string own = fmt::format("sakia_{}_{:012x}", stream_number, RandomNumber() >> 16);
  std::string name(prefix.substr(0, kLongestName - own.size()));
  for (char& c : name) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
    if ((c < 'a' || c > 'z') && (c < '0' || c > '9')) c = '_';
  }
  return name + own;
}

Result<Lsn> CreateSlot(Pool& pool, std::string_view name, const std::stop_token& stop) {
  SAKIA_ASSIGN(const Pool::Lease connection, pool.Take(stop));
  SAKIA_TRY(DropSlot(*connection, name, stop));
  // Lets standbys keep a copy of the slot, where they are set up to.
  const char* const failover = connection->version() >= 170000 ? ", failover => true" : "";
  SAKIA_TRY(connection->Send(fmt::format(
      "SELECT lsn FROM pg_create_logical_replication_slot({}, 'pgoutput'{})", QuoteText(name), failover)));
  for (Duration wait = kFirstReport; connection->busy(); wait = kReportInterval) {
    SAKIA_ASSIGN(const bool received, connection->Receive(wait));
    if (!received) SAKIA_TRY(ReportBlockers(pool, name, stop));
  }
  const Result<std::vector<Rows>> created = connection->Finish();
  if (!created.ok()) return created.status().WithContext("cannot create a replication slot");
  return ParseLsn(created->front().front().Text("lsn"));
}

Status DropSlot(Connection& connection, std::string_view name, const std::stop_token& stop) {
  const Status status = Seize(
      connection, name,
      fmt::format("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = {}",
                  QuoteText(name)),
      stop);
  return connection.sqlstate() == sqlstate::kUndefinedObject ? Status() : status;
}

Result<Lsn> StartStream(Connection& stream, Pool& pool, std::string_view name, Lsn start,
                        const std::stop_token& stop) {
  SAKIA_TRY(CheckSlot(stream, name, start).status());
  const Status started =
      Seize(stream, name,
            fmt::format("START_REPLICATION SLOT {} LOGICAL {} (proto_version '1', publication_names '{}', "
                        "messages 'true')",
                        QuoteName(name), FormatLsn(start), kPublication),
            stop);
  if (!started.ok()) return StreamError(stream, started);
  // An earlier reader may have confirmed more meanwhile, and Postgres would skip that without a word.
  SAKIA_ASSIGN(const Pool::Lease connection, pool.Take(stop));
  return CheckSlot(*connection, name, start);
}

Status StreamError(const Connection& stream, const Status& error) {
  // The slot, the publication at that point or a file of the log is missing, or a change cannot be decoded.
  for (const std::string_view state :
       {sqlstate::kUndefinedObject, sqlstate::kWrongState, sqlstate::kUndefinedFile, sqlstate::kProgramLimit,
        sqlstate::kInternalError, sqlstate::kUntranslatable}) {
    if (stream.sqlstate() == state) {
      return Error(Code::kLost, "the log cannot be read any further: {}", error.message());
    }
  }
  return error;
}

Result<LogSurvey> SurveySlots(Connection& connection, std::span<const std::string> ours) {
  // What is not flushed yet is not sent, and on an idle server it may stay so.
  SAKIA_ASSIGN(const std::vector<Rows> results, connection.QueryAll(R"(
    SELECT pg_current_wal_flush_lsn() AS head, pg_size_bytes(current_setting('max_slot_wal_keep_size')) AS budget;
    SELECT slot_name, active, wal_status, restart_lsn, confirmed_flush_lsn, safe_wal_size FROM pg_replication_slots
    WHERE plugin = 'pgoutput' AND (database = current_database() OR slot_name LIKE '%sakia\_%') ORDER BY slot_name)"));
  const Lsn head = ParseLsn(results[0].front().Text("head"));
  const auto budget = results[0].front().Number<int64_t>("budget");
  LogSurvey survey{ToPosition(head)};
  for (const Rows::Record& slot : results[1]) {
    const auto behind = [&](const char* column) {
      const Lsn at = ParseLsn(slot.Text(column));
      return at == 0 ? 0 : head - std::min(at, head);
    };
    LogHealth log{std::string(slot.Text("slot_name")), std::string(slot.Text("wal_status")),
                  behind("restart_lsn"), behind("confirmed_flush_lsn")};
    if (std::ranges::find(ours, log.name) == ours.end()) {
      if (slot.Flag("active") || log.status == "lost") continue;
      survey.warnings.push_back(
          fmt::format("nobody is reading replication slot {0}, which is not this instance's, so Postgres "
                      "keeps ever more WAL for it. If its owner is gone for good, run "
                      "SELECT pg_drop_replication_slot('{0}').",
                      log.name));
      continue;
    }
    if (budget >= 0) {
      log.budget_bytes = budget;
      log.spare_bytes = std::max<int64_t>(0, slot.Number<int64_t>("safe_wal_size"));
    }
    if (log.budget_bytes && log.status != "lost" && *log.spare_bytes < *log.budget_bytes / 2) {
      survey.warnings.push_back(fmt::format(
          "replication slot {} has used over half of max_slot_wal_keep_size ({}). If it uses all, Postgres "
          "drops it and everything is copied again. Raise that setting, and see why replication is behind.",
          log.name, HumanSize(budget)));
    }
    survey.logs.push_back(std::move(log));
  }
  return survey;
}

Result<bool> SenderIsBusy(Connection& connection, std::string_view name) {
  SAKIA_ASSIGN(const Rows busy,
               connection.Query(fmt::format(
                   "SELECT FROM pg_replication_slots JOIN pg_stat_activity ON pid = active_pid"
                   " WHERE slot_name = {} AND coalesce(wait_event_type, '') NOT IN ('Client', 'Activity')",
                   QuoteText(name))));
  return !busy.empty();
}

}  // namespace sakia::postgres
