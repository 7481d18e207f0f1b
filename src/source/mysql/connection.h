// One connection to MySQL. The doorway to MariaDB Connector/C.
#pragma once

#include <functional>
#include <mutex>

#include "base/descriptor.h"
#include "source/mysql/mysql_source.h"
#include "source/mysql/table.h"

struct st_mysql;

namespace sakia::mysql {

// A NULL reads as empty.
using Rows = std::vector<std::vector<std::string>>;

std::string QuoteName(std::string_view name);
std::string QuoteName(const TableName& table);
// UTF-8 text, as an expression that is right under any sql_mode.
std::string QuoteText(std::string_view text);

// One thread at a time. Errors are as in source.h.
class Connection {
 public:
  struct Column {
    std::string name;
    bool is_number = false;
  };
  using Visit = std::function<Status(std::span<const Cell>)>;

  // A server that sends nothing for `patience` counts as gone. Any of `stops` cancels its calls.
  static Result<std::unique_ptr<Connection>> Open(const MysqlOptions& options, std::chrono::seconds patience,
                                                  const std::vector<std::stop_token>& stops = {});
  ~Connection();

  Result<Rows> Query(const std::string& sql);
  // Streams the rows. If `visit` fails, the connection is finished.
  Status Each(const std::string& sql, const Visit& visit, std::vector<Column>* columns = nullptr);
  // The server's number for the last error.
  unsigned error_number() const;

  // From here on it serves only NextEvent.
  Status RequestBinlog(std::string_view request);
  // Waits for one, which lasts until the next call.
  Result<std::string_view> NextEvent();
  // Whether the socket has bytes that have not been read.
  bool has_input() const;

 private:
  using OnStop = std::stop_callback<std::function<void()>>;

  Connection();
  Status Connect(const MysqlOptions& options, std::chrono::seconds patience);
  Status SetUpTls(const MysqlOptions& options);
  void Cut();
  Status Failure() const;

  st_mysql* const handle_;
  MemoryFiles files_;
  std::optional<Descriptor> socket_;  // A duplicate, since the library closes its own after an error.
  std::atomic<bool> stopped_ = false;
  std::vector<std::unique_ptr<OnStop>> on_stop_;
};

// A connection that threads take turns with, and that is opened again after an error.
class SharedConnection {
 public:
  explicit SharedConnection(MysqlOptions options, std::stop_token stop = {})
      : options_(std::move(options)), stop_(std::move(stop)) {}

  const MysqlOptions& options() const { return options_; }

  // `work` only reads. It may be called twice, since the server closes connections that are idle.
  template <typename Work>
  std::invoke_result_t<Work, Connection&> With(const Work& work) {
    const std::scoped_lock lock(mutex_);
    for (bool is_new = false;;) {
      if (!connection_) {
        SAKIA_ASSIGN(connection_, Connection::Open(options_, kPatience, {stop_}));
        is_new = true;
      }
      auto result = work(*connection_);
      if (!result.ok()) connection_.reset();
      if (result.ok() || is_new) return result;
    }
  }

 private:
  static constexpr std::chrono::seconds kPatience{20};

  const MysqlOptions options_;
  const std::stop_token stop_;
  std::mutex mutex_;
  std::unique_ptr<Connection> connection_;
};

}  // namespace sakia::mysql
