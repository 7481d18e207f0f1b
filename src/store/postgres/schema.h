// The tables of the Postgres store. docs/storage.md describes them.
#pragma once

#include <string>
#include <string_view>

#include "postgres/connection.h"
#include "store/records.h"

namespace sakia::postgres {

inline constexpr int64_t kStoreFormat = 1;

// The SQLSTATE that the function sakia_require raises.
inline constexpr std::string_view kRequirementFailed = "SK001";

// Checks the format, and with `create` makes the tables if there are none. Safe in many processes at once.
Status EnsureSchema(Connection& connection, bool create);
Status DropSchema(Connection& connection);

// One short column makes a smaller and faster index than three. A table's rows sort by their keys.
std::string RowKey(StreamId stream, const RowId& row);
// Above the keys of all the table's rows.
std::string RowKeyEnd(StreamId stream, TableId table);

}  // namespace sakia::postgres
