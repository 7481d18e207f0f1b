// The text of the files that `sakia init` writes.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "source/console.h"

namespace sakia {

// It reads PS_SOURCE_URI, PS_JWT_SECRET and PS_ADMIN_TOKEN. An empty `sslmode` leaves that to the default.
std::string StarterServiceConfig(std::string_view source_type, std::string_view sslmode);

// A stream for each table, all of them commented out.
std::string StarterSyncConfig(std::span<const TableSchema> tables, std::string_view default_schema);

}  // namespace sakia
