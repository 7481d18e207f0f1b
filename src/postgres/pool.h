// Connections to one database, kept for reuse.
#pragma once

#include <memory>
#include <mutex>
#include <stop_token>
#include <vector>

#include "postgres/connection.h"

namespace sakia::postgres {

// Safe to share between threads. Outlives its leases.
class Pool {
 public:
  struct GiveBack {
    Pool* pool;
    void operator()(Connection* connection) const;
  };
  // A connection that is given back broken, busy or inside a transaction is closed.
  using Lease = std::unique_ptr<Connection, GiveBack>;

  explicit Pool(PostgresOptions options, Purpose purpose = Purpose::kQueries)
      : options_(std::move(options)), purpose_(purpose) {}

  const PostgresOptions& options() const { return options_; }

  // Connects if none is idle. The arguments are Connection::Watch's.
  Result<Lease> Take(const std::stop_token& stop, Duration patience = Connection::kUsualPatience);

  void CloseIdle();

 private:
  std::unique_ptr<Connection> TakeIdle();

  const PostgresOptions options_;
  const Purpose purpose_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_;
};

}  // namespace sakia::postgres
