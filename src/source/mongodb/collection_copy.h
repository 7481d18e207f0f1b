// Reads a collection along its `_id` index, which orders ids of every type.
#pragma once

#include "mongodb/driver.h"
#include "source/source.h"

namespace sakia::mongodb {

// As SourceSession::OpenCopy. The references must outlive the copy, which either token stops.
Result<std::unique_ptr<TableCopy>> OpenCollectionCopy(Database& database, const Selection& selection,
                                                      const SourceTablePtr& table, std::string_view cursor,
                                                      std::array<std::stop_token, 2> stops);

}  // namespace sakia::mongodb
