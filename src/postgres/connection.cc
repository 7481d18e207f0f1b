#include "postgres/connection.h"

#include <libpq-fe.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <limits>
#include <system_error>

#include "base/log.h"
#include "postgres/errors.h"

namespace sakia::postgres {
namespace {

constexpr int kOldestVersion = 140000;
constexpr Duration kCancelWait{200};

std::string_view OrEmpty(const char* text) { return text ? text : ""; }

Status SystemError() { return Error(Code::kUnavailable, "{}", std::generic_category().message(errno)); }

}  // namespace

Rows::Rows(pg_result* result) : result_(result, PQclear) {
  const int count = PQntuples(result);
  records_.reserve(count);
  for (int row = 0; row < count; ++row) records_.emplace_back(result, row);
}

std::string_view Rows::Record::Text(const char* column) const {
  const int index = PQfnumber(result_, column);
  SAKIA_CHECK(index >= 0);
  return PQgetvalue(result_, row_, index);
}

std::string_view Rows::Record::Bytes(int column) const {
  return {PQgetvalue(result_, row_, column), static_cast<size_t>(PQgetlength(result_, row_, column))};
}

bool Rows::Record::IsNull(int column) const { return PQgetisnull(result_, row_, column) != 0; }

std::vector<Rows::Column> Rows::columns() const {
  std::vector<Column> columns(PQnfields(result_.get()));
  for (int i = 0; Column & column : columns) {
    column = {PQfname(result_.get(), i), PQftype(result_.get(), i)};
    ++i;
  }
  return columns;
}

uint64_t Rows::affected() const { return std::strtoull(PQcmdTuples(result_.get()), nullptr, 10); }

Connection::Connection(pg_conn* connection)
    : connection_(connection, PQfinish),
      message_(nullptr, PQfreemem),
      wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  SAKIA_CHECK(connection != nullptr);
}

Connection::~Connection() {
  // The server notices a closed socket only when it next uses it, which a waiting statement does not.
  if (streaming_ || rolling_back_ || PQtransactionStatus(connection_.get()) != PQTRANS_ACTIVE) return;
  const std::shared_ptr<PGcancel> cancel(PQgetCancel(connection_.get()), PQfreeCancel);
  RunAside(
      [cancel] {
        std::array<char, 256> error{};
        return PQcancel(cancel.get(), error.data(), error.size());
      },
      kCancelWait, {});
}

Result<std::unique_ptr<Connection>> Connection::Open(const PostgresOptions& options, Purpose purpose,
                                                     const std::stop_token& stop) {
  const auto failure = [&](const Status& status) {
    return status.WithContext(purpose == Purpose::kStorage
                                  ? "cannot connect to the Postgres storage"
                                  : fmt::format("cannot connect to Postgres source \"{}\"", options.name));
  };
  const bool replication = purpose == Purpose::kReplication;
  const Result<Endpoint> endpoint = Endpoint::Resolve(options, purpose, stop);
  if (!endpoint.ok()) return failure(endpoint.status());

  Status status;
  for (const std::string& target : endpoint->connection_strings()) {
    std::unique_ptr<Connection> connection(new Connection(PQconnectStart(target.c_str())));
    connection->Watch(stop, options.connect_timeout);
    status = connection->Handshake(options.connect_timeout, replication);
    if (status.ok()) status = connection->Configure();
    if (status.ok()) {
      connection->Watch(stop, kUsualPatience);
      return connection;
    }
    if (status.code() != Code::kUnavailable) break;
  }
  return failure(status.WithContext(fmt::format("{} port {}", options.host, options.port)));
}

Status Connection::Handshake(Duration timeout, bool replication) {
  if (wake_.number() < 0) return SystemError();
  PGconn* const connection = connection_.get();
  PQsetErrorVerbosity(connection, PQERRORS_VERBOSE);  // The only way to learn a refusal's SQLSTATE.
  PQsetNoticeProcessor(connection, [](void*, const char* text) { LogDebug("Postgres: {}", text); }, nullptr);

  const Instant deadline = Now() + timeout;
  for (auto step = PGRES_POLLING_WRITING; step != PGRES_POLLING_OK; step = PQconnectPoll(connection)) {
    if (PQstatus(connection) == CONNECTION_BAD) return ConnectError(PQerrorMessage(connection), replication);
    SAKIA_ASSIGN(const bool ready, Poll(step == PGRES_POLLING_READING ? POLLIN : POLLOUT, Until(deadline)));
    if (!ready) return ConnectError("timed out", replication);
  }
  PQsetErrorVerbosity(connection, PQERRORS_TERSE);
  return PQsetnonblocking(connection, 1) == 0 ? Status() : Broken();
}

Status Connection::Configure() {
  if (version() < kOldestVersion) {
    return Error(Code::kMisconfigured, "this is Postgres {}. Upgrade it to 14 or later.",
                 OrEmpty(PQparameterStatus(connection_.get(), "server_version")));
  }
  // Checked before any SET, which behind a pooler would land on other programs' sessions.
  SAKIA_ASSIGN(const Rows shown, Query("SHOW row_security"));
  if (shown.front().Text("row_security") != "off") return PoolerError("the session's settings were ignored");

  // libpq sends PGTZ and PGDATESTYLE regardless, and they beat the settings that we start with.
  std::string sql = "SET TimeZone = UTC; SET DateStyle = ISO; SET idle_session_timeout = 0;";
  if (version() >= 170000) sql += "SET transaction_timeout = 0;";
  // Such a database holds any bytes, and would refuse for ever to send a row that is not UTF-8.
  if (OrEmpty(PQparameterStatus(connection_.get(), "server_encoding")) == "SQL_ASCII") {
    sql += "SET client_encoding = SQL_ASCII;";
  }
  return Execute(sql);
}

void Connection::Watch(std::stop_token stop, Duration patience) {
  stop_ = std::move(stop);
  patience_ = patience;
}

int Connection::version() const { return PQserverVersion(connection_.get()); }

bool Connection::Reusable() {
  // All that a server tells an idle session is that it is over. But a rollback's answer may be on its way.
  pollfd socket{.fd = PQsocket(connection_.get()), .events = POLLIN};
  while (rolling_back_ && !failed_ && poll(&socket, 1, 0) > 0)
    failed_ = PQconsumeInput(connection_.get()) == 0;
  if (failed_ || rolling_back_) return !failed_;
  return PQtransactionStatus(connection_.get()) == PQTRANS_IDLE && poll(&socket, 1, 0) == 0;
}

Result<std::vector<Rows>> Connection::QueryAll(const std::string& sql) {
  SAKIA_TRY(Send(sql));
  return Finish();
}

Result<Rows> Connection::Query(const std::string& sql) {
  SAKIA_ASSIGN(std::vector<Rows> all, QueryAll(sql));
  SAKIA_CHECK(!all.empty());
  return std::move(all.back());
}

Status Connection::Prepare(const std::map<std::string, std::string>& sql_by_name) {
  for (const auto& [name, sql] : sql_by_name) {
    if (HasPrepared(name)) continue;
    SAKIA_TRY(Execute(fmt::format("PREPARE {} AS {}", name, sql)));
    prepared_.insert(name);
  }
  return {};
}

Status Connection::Send(const std::string& sql) {
  sqlstate_.clear();
  if (stop_.stop_requested()) return Error(Code::kCancelled, "stopped");
  return PQsendQuery(connection_.get(), sql.c_str()) == 0 ? Broken() : Flush();
}

Status Connection::Send(const std::string& sql, std::span<const std::optional<std::string>> parameters) {
  sqlstate_.clear();
  std::vector<const char*> values;
  for (const std::optional<std::string>& text : parameters) values.push_back(text ? text->c_str() : nullptr);
  const int sent = PQsendQueryParams(connection_.get(), sql.c_str(), static_cast<int>(values.size()), nullptr,
                                     values.data(), nullptr, nullptr, /*resultFormat=*/0);
  return sent == 0 ? Broken() : Flush();
}

Status Connection::Flush() {
  while (const int unsent = PQflush(connection_.get())) {
    if (unsent < 0) return Broken();
    SAKIA_ASSIGN(const bool ready, Poll(POLLIN | POLLOUT, patience_));
    if (!ready) return Silent();
    if (PQconsumeInput(connection_.get()) == 0) return Broken();
  }
  return {};
}

bool Connection::busy() const { return PQisBusy(connection_.get()) != 0; }

Result<std::vector<Rows>> Connection::Finish() {
  std::vector<Rows> all;
  Status error;
  while (true) {
    while (busy()) {
      // A server that ends the session says why first.
      if (const Status status = Await(); !status.ok()) return error.ok() ? status : error;
    }
    PGresult* const result = PQgetResult(connection_.get());
    if (!result) break;
    Rows rows(result);
    const ExecStatusType kind = PQresultStatus(result);
    if (kind == PGRES_TUPLES_OK) {
      all.push_back(std::move(rows));
    } else if (kind == PGRES_COPY_OUT || kind == PGRES_COPY_BOTH) {
      copying_ = true;
      streaming_ = kind == PGRES_COPY_BOTH;
      break;
    } else if (kind == PGRES_COPY_IN) {  // The server has ended its half of a stream.
      break;
    } else if (kind != PGRES_COMMAND_OK && error.ok()) {
      error = ErrorOf(result);
    }
  }
  SAKIA_TRY(error);
  return all;
}

Status Connection::ErrorOf(const pg_result* result) {
  sqlstate_ = OrEmpty(PQresultErrorField(result, PG_DIAG_SQLSTATE));
  if (sqlstate_.empty()) return Broken();
  return StatementError(sqlstate_, OrEmpty(PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY)));
}

std::vector<std::string> Connection::TakeNotifications() {
  std::vector<std::string> payloads;
  while (PGnotify* const notification = PQnotifies(connection_.get())) {
    payloads.emplace_back(notification->extra);
    PQfreemem(notification);
  }
  return payloads;
}

Result<bool> Connection::Receive(Duration timeout) {
  // libpq may have taken only part of a TLS record. The rest would not wake a poll.
  const auto* tls = static_cast<const SSL*>(PQsslStruct(connection_.get(), "OpenSSL"));
  if (!tls || SSL_pending(tls) == 0) {
    SAKIA_ASSIGN(const bool ready, Poll(POLLIN, timeout));
    if (!ready) return false;
  }
  if (PQconsumeInput(connection_.get()) == 0) return Broken();
  return true;
}

Status Connection::Await() {
  SAKIA_ASSIGN(const bool received, Receive(patience_));
  return received ? Status() : Silent();
}

std::span<char> Connection::NextMessage() {
  message_.reset();
  char* bytes = nullptr;
  const int size = PQgetCopyData(connection_.get(), &bytes, /*async=*/1);
  message_.reset(bytes);
  if (size < 0) copying_ = false;
  return {bytes, static_cast<size_t>(std::max(size, 0))};
}

Status Connection::SendMessage(std::string_view message) {
  if (PQputCopyData(connection_.get(), message.data(), static_cast<int>(message.size())) < 0 ||
      PQflush(connection_.get()) < 0) {
    return Broken();
  }
  return {};
}

Result<bool> Connection::Poll(int events, Duration timeout) {
  const int socket = PQsocket(connection_.get());
  if (socket < 0) return Broken();
  const Instant deadline = Now() + timeout;
  const std::stop_callback on_stop(stop_, [this] { eventfd_write(wake_.number(), 1); });
  while (!stop_.stop_requested()) {
    std::array<pollfd, 2> watched{
        {{.fd = socket, .events = static_cast<int16_t>(events)}, {.fd = wake_.number(), .events = POLLIN}}};
    const int64_t left = std::clamp<int64_t>(Until(deadline).count(), 0, std::numeric_limits<int>::max());
    const int ready = poll(watched.data(), watched.size(), static_cast<int>(left));
    if (ready < 0 && errno != EINTR) return SystemError();
    if (ready == 0 || watched[0].revents != 0) return ready != 0;
    eventfd_t count = 0;
    eventfd_read(wake_.number(), &count);  // It may be left over from an earlier token.
  }
  return Error(Code::kCancelled, "stopped");
}

Status Connection::Broken() const {
  return StatementError("", PQerrorMessage(connection_.get())).WithContext("lost the connection to Postgres");
}

Status Connection::Silent() const {
  return Error(Code::kUnavailable, "Postgres has not answered for {} s", patience_.count() / 1000);
}

}  // namespace sakia::postgres
