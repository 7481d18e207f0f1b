// Which tables there are, from information_schema.
#pragma once

#include "source/mysql/connection.h"

namespace sakia::mysql {

Result<Catalog> ReadCatalog(Connection& connection, const Selection& selection);

// The tables that we may read, in order of name. With `only`, those of that database.
Result<std::vector<TableSchema>> ReadSchema(Connection& connection, const std::optional<std::string>& only);

}  // namespace sakia::mysql
