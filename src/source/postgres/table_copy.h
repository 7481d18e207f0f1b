// Copies of whole tables.
#pragma once

#include <memory>
#include <stop_token>
#include <string_view>

#include "source/postgres/snapshot.h"
#include "source/source.h"

namespace sakia::postgres {

// How much of a keyed table one snapshot reads: 32 MB, at the usual page size.
inline constexpr uint32_t kPagesPerSnapshot = 4096;

// As SourceSession::OpenCopy. Either access.stop or `stop` cancels the copy.
Result<std::unique_ptr<TableCopy>> OpenTableCopy(const TableAccess& access, std::string_view cursor,
                                                 const std::stop_token& stop);

}  // namespace sakia::postgres
