// Replication slots, which keep the log for us.
#pragma once

#include <stop_token>
#include <string>
#include <string_view>

#include "postgres/pool.h"
#include "source/console.h"
#include "source/postgres/wal.h"

namespace sakia::postgres {

// `prefix`, made valid and cut to fit, then "sakia_", the number and a random part.
std::string NewSlotName(std::string_view prefix, uint64_t stream_number);

// Replaces any slot of that name, and returns where the new one starts. Waits, saying so in our log, for the
// transactions that are running.
Result<Lsn> CreateSlot(Pool& pool, std::string_view name, const std::stop_token& stop);

// Ends whatever session holds the slot first. A missing slot is not an error.
Status DropSlot(Connection& connection, std::string_view name, const std::stop_token& stop);

// Takes the slot from any earlier reader and starts its stream on the replication connection `stream`.
// Returns how far the slot has been confirmed. kLost if it cannot supply all that follows `start`.
Result<Lsn> StartStream(Connection& stream, Pool& pool, std::string_view name, Lsn start,
                        const std::stop_token& stop);

// `error`, which starting or reading `stream` has just given, as kLost if it would come back every time.
Status StreamError(const Connection& stream, const Status& error);

// As SourceConsole::SurveyLogs.
Result<LogSurvey> SurveySlots(Connection& connection, std::span<const std::string> ours);

// Whether a sender holds the slot and is at work, rather than waiting for the log or for us.
Result<bool> SenderIsBusy(Connection& connection, std::string_view name);

}  // namespace sakia::postgres
