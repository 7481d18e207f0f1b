// Reads rows by key, for values that the log left out.
#pragma once

#include <span>
#include <string_view>

#include "source/postgres/snapshot.h"
#include "source/source.h"

namespace sakia::postgres {

// As SourceSession::Fetch. Each row is delivered once, however often its key is given.
Status FetchRows(const TableAccess& access, std::span<const std::string_view> keys, CopySink& sink);

}  // namespace sakia::postgres
