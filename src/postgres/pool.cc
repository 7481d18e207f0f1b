#include "postgres/pool.h"

namespace sakia::postgres {

void Pool::GiveBack::operator()(Connection* connection) const {
  std::unique_ptr<Connection> owned(connection);
  if (!owned->Reusable()) return;
  const std::lock_guard lock(pool->mutex_);
  if (pool->idle_.size() < pool->options_.max_idle_connections) pool->idle_.push_back(std::move(owned));
}

Result<Pool::Lease> Pool::Take(const std::stop_token& stop, Duration patience) {
  std::unique_ptr<Connection> connection = TakeIdle();
  if (!connection) {
    SAKIA_ASSIGN(connection, Connection::Open(options_, purpose_, stop));
  }
  connection->Watch(stop, patience);
  return Lease(connection.release(), GiveBack{this});
}

void Pool::CloseIdle() {
  const std::lock_guard lock(mutex_);
  idle_.clear();
}

std::unique_ptr<Connection> Pool::TakeIdle() {
  const std::lock_guard lock(mutex_);
  while (!idle_.empty()) {
    std::unique_ptr<Connection> connection = std::move(idle_.back());
    idle_.pop_back();
    if (connection->Reusable()) return connection;
  }
  return nullptr;
}

}  // namespace sakia::postgres
