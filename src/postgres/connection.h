// The doorway to libpq. No call blocks past a stop request, or for ever on a server that has gone silent.
#pragma once

#include <charconv>
#include <concepts>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/status.h"
#include "postgres/endpoint.h"
#include "postgres/system.h"

struct pg_conn;
struct pg_result;

namespace sakia::postgres {

// What one statement returned.
class Rows {
 public:
  // Borrows from its Rows. NULL reads as empty, zero or false.
  class Record {
   public:
    Record(const pg_result* result, int row) : result_(result), row_(row) {}

    std::string_view Text(const char* column) const;
    bool Flag(const char* column) const { return Text(column) == "t"; }
    char Letter(const char* column) const { return *Text(column).data(); }

    template <std::integral T = uint32_t>
    T Number(const char* column) const {
      const std::string_view text = Text(column);
      T number = 0;
      std::from_chars(text.data(), text.data() + text.size(), number);
      return number;
    }

    bool IsNull(int column) const;

    // For the results of a Statement, which are binary.
    std::string_view Bytes(int column) const;
    uint64_t Bigint(int column) const { return ByteReader(Bytes(column)).Fixed<uint64_t>(); }
    bool Boolean(int column) const { return ByteReader(Bytes(column)).Fixed<uint8_t>() != 0; }

   private:
    const pg_result* result_;
    int row_;
  };

  explicit Rows(pg_result* result);

  bool empty() const { return records_.empty(); }
  size_t size() const { return records_.size(); }
  struct Column {
    std::string_view name;
    uint32_t type;
  };
  std::vector<Column> columns() const;
  // How many rows it inserted, updated or deleted.
  uint64_t affected() const;
  auto begin() const { return records_.begin(); }
  auto end() const { return records_.end(); }
  const Record& front() const {
    SAKIA_CHECK(!empty());
    return records_.front();
  }

 private:
  std::unique_ptr<pg_result, void (*)(pg_result*)> result_;
  std::vector<Record> records_;
};

// Prepared on its first use on each connection.
struct Statement {
  const char* sql;                      // A constant: its address names it. It casts each parameter.
  std::vector<std::string> parameters;  // In binary form, and not NULL.
};

// One thread at a time. Errors are kUnavailable, kMisconfigured or kCancelled.
class Connection {
 public:
  static constexpr Duration kUsualPatience = std::chrono::seconds(60);

  // The session has the settings that endpoint.cc lists, whatever the database's defaults.
  static Result<std::unique_ptr<Connection>> Open(const PostgresOptions& options, Purpose purpose,
                                                  const std::stop_token& stop);

  // Cancels a statement that is still running.
  ~Connection();

  // From now on `stop` cancels calls, and they fail if the server is silent for longer than `patience`.
  void Watch(std::stop_token stop, Duration patience);

  // As 150004 for 15.4.
  int version() const;
  // Whether it is outside any transaction and, as far as is known, still open.
  bool Reusable();
  // Of the last statement's error, if the server reported one.
  std::string_view sqlstate() const { return sqlstate_; }

  // Runs statements, in one round trip and one transaction, and returns the rows of those that select.
  Result<std::vector<Rows>> QueryAll(const std::string& sql);
  // The rows of the last statement that selects. Requires one.
  Result<Rows> Query(const std::string& sql);
  Status Execute(const std::string& sql) { return QueryAll(sql).status(); }

  // Makes each statement available as `EXECUTE name`, for the life of the connection.
  Status Prepare(const std::map<std::string, std::string>& sql_by_name);
  bool HasPrepared(const std::string& name) const { return prepared_.contains(name); }

  // QueryAll in steps. Finish also returns when a COPY or a replication stream begins; call it again once
  // copying() has turned false.
  Status Send(const std::string& sql);
  // One statement, whose $1, $2 and so on are these texts or NULLs.
  Status Send(const std::string& sql, std::span<const std::optional<std::string>> parameters);
  // Whether Finish would have to wait.
  bool busy() const;
  Result<std::vector<Rows>> Finish();

  // Takes in what has arrived, waiting up to `timeout` for something. False if nothing came.
  Result<bool> Receive(Duration timeout);
  // The same, with the connection's patience; silence is an error.
  Status Await();

  bool copying() const { return copying_; }
  // The next message of a COPY or stream, or nothing until more is received. It is the caller's to change,
  // and valid until the next call.
  std::span<char> NextMessage();
  // Sends a message up a replication stream, without waiting.
  Status SendMessage(std::string_view message);

  // ---- Pipelines. Do not mix these with Send or the calls built on it, but for the very first statements.
  // ----

  // Runs them in one round trip and, unless they begin one of their own, in one transaction. Gives the rows
  // of each. After an error the connection is not Reusable.
  Result<std::vector<Rows>> Run(std::span<const Statement> statements);
  // Ends the open transaction without waiting.
  void Rollback();
  // Runs `sql`, a COPY FROM STDIN, on what `next` gives until that is empty.
  Status CopyIn(const std::string& sql, const std::function<std::string_view()>& next);

  // The payloads of the notifications that have been received.
  std::vector<std::string> TakeNotifications();

 private:
  explicit Connection(pg_conn* connection);

  Status Flush();
  Status ErrorOf(const pg_result* result);
  Status Enqueue(const Statement& statement, std::vector<bool>& wanted);
  Result<Rows> NextResult();
  Status FinishRollback();

  Status Handshake(Duration timeout, bool replication);
  Status Configure();
  // Whether the socket became ready for one of poll's `events`.
  Result<bool> Poll(int events, Duration timeout);
  Status Broken() const;
  Status Silent() const;

  std::unique_ptr<pg_conn, void (*)(pg_conn*)> connection_;
  std::unique_ptr<char, void (*)(void*)> message_;
  Descriptor wake_;
  std::stop_token stop_;
  Duration patience_ = kUsualPatience;
  std::set<std::string> prepared_;
  std::string sqlstate_;
  bool copying_ = false;
  bool streaming_ = false;

  std::map<const char*, std::string> statement_names_;
  bool rolling_back_ = false;
  bool failed_ = false;
};

}  // namespace sakia::postgres
