// A database in SQL_ASCII, or a damaged one, can hold text that is not UTF-8.
#pragma once

#include <string_view>

#include "base/arena.h"

namespace sakia::postgres {

bool IsUtf8(std::string_view text);

// `text` if it is UTF-8, else a copy with U+FFFD for each broken sequence.
std::string_view RepairUtf8(std::string_view text, Arena& arena);

}  // namespace sakia::postgres
