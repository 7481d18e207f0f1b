// Reads a slot's stream, tells the server how far we are, and notices a link that has died in silence.
#pragma once

#include <memory>
#include <stop_token>
#include <string_view>

#include "postgres/pool.h"
#include "source/postgres/wal.h"
#include "source/source.h"

namespace sakia::postgres {

struct LogPace {
  // The least time between reports of progress.
  Duration confirm{250};
  // The most time between reports. After this much silence, they ask for an answer.
  Duration heartbeat{10'000};
  // How long that answer may take, unless another connection shows the sender to be at work.
  Duration answer{20'000};
};

// As SourceSession::OpenLog, on the replication connection `stream`. `pool` and `selection` outlive the
// reader.
Result<std::unique_ptr<LogReader>> OpenLogReader(std::unique_ptr<Connection> stream, Pool& pool,
                                                 const Selection& selection, std::string_view slot, Lsn start,
                                                 const std::stop_token& stop, const LogPace& pace = {});

}  // namespace sakia::postgres
