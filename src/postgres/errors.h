// Turns what Postgres and libpq report into a Status that names the cure.
#pragma once

#include <string_view>

#include "base/status.h"

namespace sakia::postgres {

// The SQLSTATEs that callers act on.
namespace sqlstate {
inline constexpr std::string_view kUntranslatable = "22P05";
inline constexpr std::string_view kUndefinedSchema = "3F000";
inline constexpr std::string_view kSyntaxError = "42601";
inline constexpr std::string_view kUndefinedTable = "42P01";
inline constexpr std::string_view kUndefinedObject = "42704";
inline constexpr std::string_view kWrongObjectType = "42809";
inline constexpr std::string_view kProgramLimit = "54000";
inline constexpr std::string_view kWrongState = "55000";
inline constexpr std::string_view kInUse = "55006";
inline constexpr std::string_view kUndefinedFile = "58P01";
inline constexpr std::string_view kInternalError = "XX000";
}  // namespace sqlstate

// These give kMisconfigured if trying again cannot help, else kUnavailable.

// A statement failed. `state` is empty if the failure is libpq's own.
Status StatementError(std::string_view state, std::string_view message);

// `report` is libpq's verbose message about a connection that it could not make.
Status ConnectError(std::string_view report, bool replication);

Status PoolerError(std::string_view symptom);

}  // namespace sakia::postgres
