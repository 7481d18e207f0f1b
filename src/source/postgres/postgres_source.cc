#include "source/postgres/postgres_source.h"

#include <mutex>

#include "postgres/errors.h"
#include "postgres/pool.h"
#include "source/postgres/catalog.h"
#include "source/postgres/fetch.h"
#include "source/postgres/log_reader.h"
#include "source/postgres/slots.h"
#include "source/postgres/table_copy.h"

namespace sakia::postgres {
namespace {

Status CheckServer(Connection& connection) {
  SAKIA_ASSIGN(const Rows rows, connection.Query("SELECT current_setting('wal_level') AS wal_level,"
                                                 " current_setting('max_wal_senders') AS senders,"
                                                 " current_setting('max_replication_slots') AS slots,"
                                                 " pg_is_in_recovery() AS standby"));
  const Rows::Record& server = rows.front();
  if (server.Flag("standby")) {
    return Error(Code::kMisconfigured, "the server is a standby. Connect to the primary.");
  }
  if (server.Text("wal_level") != "logical") {
    return Error(Code::kMisconfigured,
                 "wal_level is '{}', and row changes are only available at 'logical'. Run ALTER SYSTEM SET "
                 "wal_level = 'logical' (or set it in your provider's console), then restart Postgres.",
                 server.Text("wal_level"));
  }
  if (server.Number("senders") == 0 || server.Number("slots") == 0) {
    return Error(
        Code::kMisconfigured,
        "replication is turned off. Set max_wal_senders and max_replication_slots to 10, then restart "
        "Postgres.");
  }
  return CheckPublication(connection);
}

// A replication connection that is not streaming yet.
struct Sender {
  std::unique_ptr<Connection> connection;
  std::string database;
  std::string timeline;  // Each promotion of a standby starts a new one.

  std::string identity() const { return database + '@' + timeline; }

  // kLost unless this server's history holds that of `earlier`, an identity, up to `position`.
  Status CheckContinues(std::string_view earlier, Lsn position) const {
    if (earlier == identity()) return {};
    if (!earlier.starts_with(database + '@'))
      return Error(Code::kLost, "it is now another database than the one that was replicated");
    if (timeline != "1") {
      // Each line is a timeline, where it was left, and why, between tabs.
      SAKIA_ASSIGN(const Rows history, connection->Query("TIMELINE_HISTORY " + timeline));
      const std::string lines = fmt::format("\n{}", history.front().Text("content"));
      const std::string start = fmt::format("\n{}\t", earlier.substr(database.size() + 1));
      const size_t at = lines.find(start);
      if (at != std::string::npos && position <= ParseLsn(std::string_view(lines).substr(at + start.size())))
        return {};
    }
    return Error(Code::kLost, "a failover or restore has undone changes that were replicated");
  }

  static Result<Sender> Open(const PostgresOptions& options, const std::stop_token& stop) {
    SAKIA_ASSIGN(auto connection, Connection::Open(options, Purpose::kReplication, stop));
    const Result<Rows> system = connection->Query("IDENTIFY_SYSTEM");
    if (connection->sqlstate() == sqlstate::kSyntaxError)
      return PoolerError("replication commands are refused");
    SAKIA_TRY(system.status());
    SAKIA_ASSIGN(const Rows database,
                 connection->Query("SELECT oid FROM pg_database WHERE datname = current_database()"));
    return Sender{std::move(connection),
                  fmt::format("{}/{}", system->front().Text("systemid"), database.front().Text("oid")),
                  std::string(system->front().Text("timeline"))};
  }
};

class PostgresSession final : public SourceSession {
 public:
  PostgresSession(std::shared_ptr<Pool> pool, Sender sender, const Selection& selection, std::stop_token stop)
      : pool_(std::move(pool)),
        sender_(std::move(sender)),
        selection_(selection),
        stop_(std::move(stop)),
        catalog_(selection) {}

  Result<Position> CreateLog(std::string_view name) override {
    SAKIA_ASSIGN(const Lsn start, CreateSlot(*pool_, name, stop_));
    return ToPosition(start);
  }

  Result<std::unique_ptr<LogReader>> OpenLog(std::string_view name, std::string_view identity,
                                             const Position& position) override {
    if (!sender_.connection || !sender_.connection->Reusable()) {
      SAKIA_ASSIGN(sender_, Sender::Open(pool_->options(), stop_));
    }
    SAKIA_TRY(sender_.CheckContinues(identity, ToLsn(position))
                  .WithContext(fmt::format("source \"{}\"", pool_->options().name)));
    return OpenLogReader(std::move(sender_.connection), *pool_, selection_, name, ToLsn(position), stop_);
  }

  Result<std::string> Identity() override { return sender_.identity(); }

  Result<Catalog> ReadCatalog() override {
    SAKIA_ASSIGN(const Pool::Lease connection, pool_->Take(stop_));
    SAKIA_ASSIGN(Catalog catalog, catalog_.Read(*connection));
    SAKIA_TRY(catalog.Check(/*for_copying=*/false));
    return catalog;
  }

  Result<std::unique_ptr<TableCopy>> OpenCopy(const SourceTablePtr& table, std::string_view cursor,
                                              std::stop_token stop) override {
    return OpenTableCopy({*pool_, selection_, table, stop_}, cursor, stop);
  }

  Status AwaitVisible(std::span<const uint64_t> transactions) override {
    return AwaitCommits(*pool_, transactions, stop_);
  }

  Status Fetch(const SourceTablePtr& table, std::span<const std::string_view> keys, CopySink& sink) override {
    return FetchRows({*pool_, selection_, table, stop_}, keys, sink);
  }

 private:
  const std::shared_ptr<Pool> pool_;
  Sender sender_;
  const Selection& selection_;
  const std::stop_token stop_;
  CatalogReader catalog_;
};

class PostgresSource final : public Source {
 public:
  explicit PostgresSource(PostgresOptions options) : pool_(std::make_shared<Pool>(std::move(options))) {}

  std::string default_schema() const override { return "public"; }

  std::string NewLogName(uint64_t stream_number) const override {
    return NewSlotName(pool_->options().slot_name_prefix, stream_number);
  }

  Result<std::unique_ptr<SourceSession>> Connect(const Selection& selection, std::stop_token stop) override {
    // A session follows an outage, which may have left the idle connections dead without a sign.
    pool_->CloseIdle();
    SAKIA_ASSIGN(const Pool::Lease connection, pool_->Take(stop));
    if (const Status status = CheckServer(*connection); !status.ok()) {
      return status.WithContext(fmt::format("cannot replicate from \"{}\"", pool_->options().name));
    }
    // Providers grant the right to replicate in their own ways, so the only sure test is to try.
    SAKIA_ASSIGN(Sender sender, Sender::Open(pool_->options(), stop));
    return std::make_unique<PostgresSession>(pool_, std::move(sender), selection, std::move(stop));
  }

  Result<Catalog> Inspect(const Selection& selection) override {
    SAKIA_ASSIGN(const Pool::Lease connection, Take());
    SAKIA_TRY(CheckServer(*connection));
    return CatalogReader(selection).Read(*connection);
  }

  Result<Position> Head() override {
    SAKIA_ASSIGN(const Rows rows, Query("SELECT pg_current_wal_insert_lsn() AS head"));
    return ToPosition(ParseLsn(rows.front().Text("head")));
  }

  Status Mark() override { return Query(EmitStatement(kMarkMessage)).status(); }

  Status DropLog(std::string_view name) override {
    SAKIA_ASSIGN(const Pool::Lease connection, Take());
    return DropSlot(*connection, name, {});
  }

 private:
  // These calls cannot be stopped, so they wait no longer than a connection would.
  Result<Pool::Lease> Take() { return pool_->Take({}, pool_->options().connect_timeout); }

  Result<Rows> Query(const std::string& sql) {
    const std::lock_guard lock(mutex_);  // A burst of callers must not become a burst of connections.
    SAKIA_ASSIGN(const Pool::Lease connection, Take());
    return connection->Query(sql);
  }

  const std::shared_ptr<Pool> pool_;
  std::mutex mutex_;
};

}  // namespace
}  // namespace sakia::postgres

namespace sakia {

std::unique_ptr<Source> MakePostgresSource(PostgresOptions options) {
  return std::make_unique<postgres::PostgresSource>(std::move(options));
}

}  // namespace sakia
