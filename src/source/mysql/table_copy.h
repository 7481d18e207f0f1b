// Reads a table with no lock: in pages along its key or, if it has none, in one snapshot whose place in the
// log is known exactly.
#pragma once

#include "source/mysql/mysql_source.h"

namespace sakia::mysql {

// As SourceSession::OpenCopy. Any of `stops` cancels it.
Result<std::unique_ptr<TableCopy>> OpenTableCopy(const MysqlOptions& options, const SourceTablePtr& table,
                                                 std::string_view cursor,
                                                 const std::vector<std::stop_token>& stops);

}  // namespace sakia::mysql
