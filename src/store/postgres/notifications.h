// The Postgres store's change signal: NOTIFY, which is delivered when its transaction commits.
#pragma once

#include "postgres/connection.h"
#include "store/signals.h"

namespace sakia::postgres {

Statement Notify(const SignalFeed::Signal& signal);

// On a connection of its own.
Result<std::unique_ptr<SignalFeed>> ListenForNotifications(const PostgresOptions& options,
                                                           const std::stop_token& stop);

}  // namespace sakia::postgres
